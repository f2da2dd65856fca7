//! The macros, called by path and with no imports, give the same results under any crate name.

macro_rules! differences_of_squares {
    ($facade:ident) => {{
        let squares = $facade::lazy_kernel!(i in $facade::shape!(~ 1 5) => i * i);
        let shifted = squares.reshape($facade::transform!(i => i - 1));
        let differences = $facade::lazy_kernel!(i => shifted[wrap(i + 1)] - shifted[i]);
        differences.compute().unwrap().iter().copied().collect::<Vec<i64>>()
    }};
}

#[test]
fn the_dependency_may_be_renamed() {
    assert_eq!(differences_of_squares!(flower), [3, 5, 7, -15]);
}

#[test]
fn the_macros_may_be_re_exported() {
    assert_eq!(differences_of_squares!(petal_renamed), [3, 5, 7, -15]);
}
