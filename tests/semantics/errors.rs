//! Failed arrays, and what their messages say.

use petal::prelude::*;

use crate::{A, check, compared, fails, mentions, panic_message};

/// The place of the caller, as a message begins.
#[track_caller]
fn here() -> String {
    let place = std::panic::Location::caller();
    format!("{}:{}:", place.file(), place.line())
}

#[test]
fn a_mismatch_gives_both_shapes_and_the_callers_line() {
    let (a, b) = (zeros::<f64>([3, 4]), zeros::<f64>([3, 5]));
    fails(&a + &b, &[&here(), "~ 3 ~ 4", "~ 3 ~ 5", "axis 1"]);
    fails(a.maximum(&b), &[&here()]);
    fails(select(true, &a, &b), &[&here()]);
    fails(zip((&a, &b)).map(|(a, _)| a), &[&here()]);
    fails(broadcast((&a, &b)).0, &[&here()]);
    fails(a.reshape((2, &b)), &[&here()]);
    fails(a.update(&b), &[&here()]);
    fails(a.var_axis(2, 0), &[&here()]);
    fails(a.argmax_axis(2), &[&here()]);
    fails(a.slice(0, 0).slice(0, 0).reduce(f64::max), &[&here()]);
}

#[test]
fn a_broadcast_that_numpy_allows_says_so() {
    fails(zeros::<f64>([3, 4]) + zeros::<f64>([4]), &["trailing", "insert_axis(0)"]);
    let message = (zeros::<f64>([3, 4]) + zeros::<f64>([5])).check().unwrap_err().to_string();
    assert!(!message.contains("trailing"), "{message}");
    check(lazy(A) + lazy([10, 20]).insert_axis(0), [[11, 22], [13, 24]]);
}

#[test]
fn the_first_error_survives_whatever_is_built_on_it() {
    let (bad, line) = (lazy(A).slice(0, 9), here());
    let later = fuse([(2i32 * &bad).transpose().sum().map(|x| x), lazy(A).slice(7, 0)]);
    mentions(compute((lazy(1), &later)), &[&line, "index 9"]);
    mentions(later.try_shape(), &[&line]);
    fails(zeros::<u8>(&later), &[&line]);
    assert!(panic_message(|| later.shape().rank()).starts_with(&line));
    assert!(format!("{later:?}").contains("failed"));
}

#[test]
fn a_bad_shape_fails_the_array_that_uses_it() {
    let step = 0;
    check(zeros::<u8>(shape!(~ 0)), Vec::new());
    fails(zeros::<u8>(shape!(~ 0 9 step)), &[&here(), "step 0"]);
    fails(unknown::<u8>(shape!(~ 0 9 step)), &["step 0"]);
    fails(lazy([1]).reshape(transform!(i => i / step)), &["divides by zero"]);
    fails(lazy([1]).reshape(usize::MAX), &["beyond the limit"]);
    fails(lazy([1]).pad(0, usize::MAX, 0, 0), &["overflow"]);
}

#[test]
fn an_array_that_is_too_large_is_an_error() {
    fails(zeros::<u8>([1 << 32, 1 << 32]), &["overflow"]);
    fails(zeros::<u8>([1 << 32]) + zeros::<u8>([1, 1 << 32]), &["overflow"]);
    assert!(matches!(zeros::<f64>([1 << 61]).compute(), Err(Error::Memory(_))));
}

#[test]
fn a_division_by_zero_names_its_line() {
    let divisor = lazy([0, 2]);
    let (quotient, line) = (lazy([7, 8]) / &divisor, here());
    mentions(compared(|| (&quotient + 1).compute()), &[&line, "division by zero"]);
    check(select(divisor.ne(0), quotient, -1), [-1, 4]);
}

#[test]
fn item_needs_rank_zero() {
    mentions(lazy([1]).item(), &[&here(), "rank 0", "~ 1"]);
}

#[test]
fn a_back_end_that_cannot_run_is_an_error() {
    #[cfg(not(feature = "cuda"))]
    mentions(Backend::named("cuda"), &["`cuda`", "not part of this build", "reference, portable"]);
    mentions(Backend::named("avx3"), &["`avx3` does not exist"]);
}
