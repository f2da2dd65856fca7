//! Boundary modes, divided subscripts and gathers, against plain index arithmetic.

use petal::prelude::*;
use proptest::prelude::*;

use crate::support::{check, elements, refused, squares};

#[test]
fn boundary_modes_take_the_range_of_their_axis() {
    let u = lazy([10, 20, 30, 40]);
    check(lazy_kernel!(i => u[wrap(i - 1)]), shape!(~ 4), &[40, 10, 20, 30]);
    check(lazy_kernel!(i => u[clamp(i + 2)]), shape!(~ 4), &[30, 40, 40, 40]);
    check(lazy_kernel!(i => u[mirror(i - 2)]), shape!(~ 4), &[30, 20, 10, 20]);
    check(
        lazy_kernel!(i => u[wrap(i + 1)] + u[clamp(i - 1)] - u[i]),
        shape!(~ 4),
        &[20, 20, 30, 0],
    );
    let c = lazy([[1, 2, 3], [4, 5, 6]]);
    let mixed = lazy_kernel!(i j => 10 * c[wrap(i - 1), j] + c[i, clamp(j + 1)]);
    check(mixed, shape!(~ 2 ~ 3), &[42, 53, 63, 15, 26, 36]);
    let short = lazy([1, 2, 3]);
    refused(lazy_kernel!(i => u[wrap(i + 1)] + short[i]), &["`u` is ~ 4", "`short` is ~ 3"]);
}

#[test]
fn a_window_index_keeps_its_range_inside_a_boundary_mode() {
    let (u, w) = (lazy([1, 2, 3, 4]), lazy([1, 10, 100]));
    check(
        lazy_kernel!(i => sum(p => w[p] * u[clamp(i + p - 1)])),
        shape!(~ 4),
        &[211, 321, 432, 443],
    );
    check(lazy_kernel!(i => sum(p => w[p] * u[wrap(i - p)])), shape!(~ 4), &[341, 412, 123, 234]);
}

#[test]
fn a_divided_subscript_rounds_down() {
    let coarse = squares(shape!(~ -2 3));
    check(
        lazy_kernel!(i in shape!(~ -3 4) => coarse[i / 2]),
        shape!(~ -3 4),
        &[4, 1, 1, 0, 0, 1, 1],
    );
    check(lazy_kernel!(i in shape!(~ 0 4) => coarse[i / 2 + 1]), shape!(~ 4), &[1, 1, 4, 4]);
    check(lazy_kernel!(i in shape!(~ 0 4) => coarse[2 * (i / 2)]), shape!(~ 4), &[0, 0, 4, 4]);
    check(lazy_kernel!(i in shape!(~ 0 4) => coarse[i / -2]), shape!(~ 4), &[0, 1, 1, 4]);
    refused(
        lazy_kernel!(i in shape!(~ 7) => coarse[i / 2]),
        &["`i / 2` leaves axis 0 of `coarse`"],
    );
    let c = lazy([[1, 2], [3, 4]]);
    let fine = lazy_kernel!(i j in shape!(~ 3 ~ 3) => c[i / 2, (j + 1) / 2]);
    check(fine, shape!(~ 3 ~ 3), &[1, 2, 2, 1, 2, 2, 3, 4, 4]);
}

#[test]
fn gathers_take_keys_of_any_integer_type() {
    let (table, key) = (squares(shape!(~ 1 6)), lazy([5u8, 1, 2]));
    check(lazy_kernel!(i => table[key[i]]), shape!(~ 3), &[25, 1, 4]);
    check(lazy_kernel!(i => table[wrap(key[i] + i + 1)]), shape!(~ 3), &[1, 9, 25]);
    let (x, rows) = (lazy([0.3, 0.9]), lazy([[1, 2], [3, 4], [5, 6]]));
    check(lazy_kernel!(i => table[(x[i] * 5.0) as i32]), shape!(~ 2), &[1, 16]);
    let picks = lazy([2usize, 0]);
    check(lazy_kernel!(i j => rows[picks[i], wrap(j + 1)]), shape!(~ 2 ~ 2), &[6, 5, 2, 1]);
    let paired = lazy_kernel!(i in shape!(~ 2 6) => { let other = i ^ 1; table[other] });
    assert_eq!(elements(&paired), [9, 4, 25, 16]);
}

#[test]
fn a_rank_zero_array_may_be_a_subscript() {
    let (rows, t) = (lazy([[1, 2], [3, 4], [5, 6]]), lazy(1i64));
    check(lazy_kernel!(j => rows[t, j] * rows[t + 1, j]), shape!(~ 2), &[15, 24]);
    refused(lazy_kernel!(i => rows[i + t, 0]), &["no read gives the index `i` a range"]);
}

#[test]
fn a_key_out_of_range_is_an_error_unless_its_branch_is_not_taken() {
    let (table, key) = (lazy([5, 6]), lazy([1, 2, -1]));
    let error = lazy_kernel!(i => table[key[i]]).compute().unwrap_err().to_string();
    assert!(error.contains("is outside the range ~ 2") && error.contains(file!()), "{error}");
    let safe = lazy_kernel!(i => if key[i] == 1 { table[key[i]] } else { 0 });
    assert_eq!(elements(&safe), [6, 0, 0]);
    let (signed, huge) = (squares(shape!(~ -2 2)), lazy([u64::MAX]));
    assert!(lazy_kernel!(i => signed[huge[i]]).compute().is_err());
}

#[test]
fn rust_lists_can_be_subscripted() {
    const WEIGHTS: [f64; 3] = [0.5, 0.25, 2.0];
    let fields = vec![lazy([1.0, 2.0, 4.0]), lazy([8.0, 8.0, 8.0])];
    let mixed = lazy_kernel!(i => WEIGHTS[0] * fields[1][i] + WEIGHTS[i] * fields[0][i]);
    check(mixed, shape!(~ 3), &[4.5, 4.5, 12.0]);
    check(lazy_kernel!(fields[1] - fields[0]), shape!(~ 3), &[7.0, 6.0, 4.0]);
    refused(lazy_kernel!(WEIGHTS[3]), &["`3` leaves axis 0 of `WEIGHTS`"]);
    refused(lazy_kernel!(i => fields[i]), &["`fields` is a list of arrays"]);
    let computed = fields[0].compute().unwrap();
    check(lazy_kernel!(i => computed[i + 1] / computed[i]), shape!(~ 2), &[2.0, 2.0]);
}

proptest! {
    /// Long and far-shifted reads take too many pieces, so this covers the gathers too.
    #[test]
    fn every_mode_matches_index_arithmetic(
        (first, len) in (-4..4i64, 1..6i64),
        (start, count, step) in (-9..9i64, 0..70usize, 1..4i64),
        (scale, shift, divisor) in (-3..4i64, -20..20i64, 1..5i64),
    ) {
        let u = indices(shape!(~ first (first + len)), 0);
        let range = Range::from_parts(start, step, count).unwrap();
        let results = lazy_kernel!(i in range => (
            u[wrap((scale * i + shift) / divisor)],
            u[clamp((scale * i + shift) / divisor)],
            u[mirror((scale * i + shift) / divisor)],
            100 * u[wrap(i)] + u[wrap(i + shift)],
        ));
        let expect = |model: &dyn Fn(i64) -> i64| -> Vec<i64> {
            range.iter().map(|i| first + model((scale * i + shift).div_euclid(divisor) - first)).collect()
        };
        let reflect = |mut position: i64| {
            while len > 1 && !(0..len).contains(&position) {
                position = if position < 0 { -position } else { 2 * (len - 1) - position };
            }
            position.clamp(0, len - 1)
        };
        prop_assert_eq!(elements(&results.0), expect(&|position| position.rem_euclid(len)));
        prop_assert_eq!(elements(&results.1), expect(&|position| position.clamp(0, len - 1)));
        prop_assert_eq!(elements(&results.2), expect(&reflect));
        let wrap = |i: i64| first + (i - first).rem_euclid(len);
        let both: Vec<i64> = range.iter().map(|i| 100 * wrap(i) + wrap(i + shift)).collect();
        prop_assert_eq!(elements(&results.3), both);
    }
}
