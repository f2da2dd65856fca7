//! `lazy_kernel!` with indices: range inference, stated ranges, windows and guarded reads.

use petal::prelude::*;

use crate::support::{check, elements, refused, squares};

#[test]
fn a_stencil_runs_on_the_interior() {
    let u = lazy_kernel!(i j in shape!(~ 4 ~ 5) => (i * i + 10 * j) as f64);
    let mean = lazy_kernel!(i j => 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]));
    check(mean, shape!(~ 1 3 ~ 1 4), &[11.5, 21.5, 31.5, 14.5, 24.5, 34.5]);
}

#[test]
fn an_index_that_stands_alone_needs_one_range() {
    let a = lazy([[1, 2, 3], [4, 5, 6]]);
    check(lazy_kernel!(i, j => a[j, i]), shape!(~ 3 ~ 2), &[1, 4, 2, 5, 3, 6]);
    refused(
        lazy_kernel!(i => a[i, i]),
        &["`i`", "axis 0 of `a` is ~ 2", "axis 1 of `a` is ~ 3", file!()],
    );
    let (x, y) = (squares(shape!(~ 3)), squares(shape!(~ 1 4)));
    refused(lazy_kernel!(i => x[i] + y[i]), &["`x` is ~ 3", "`y` is ~ 1 4"]);
    let one = lazy([7i64]);
    refused(lazy_kernel!(i => x[i] + one[i]), &["`one` is ~ 1"]);
}

#[test]
fn other_arrays_must_fit_the_shifted_range() {
    let u = squares(shape!(~ 9));
    let with = |f: LazyArray<i64>| lazy_kernel!(i => f[i] + u[i - 1] + u[i + 1]);
    assert_eq!(with(squares(shape!(~ 9))).shape(), &shape!(~ 1 8));
    assert_eq!(with(squares(shape!(~ 1 8))).shape(), &shape!(~ 1 8));
    refused(with(squares(shape!(~ 5))), &["`u` is ~ 9", "~ 1 8", "`f` is ~ 5", "does not cover"]);
    refused(with(squares(shape!(~ 10))), &["`f` is ~ 10", "overhangs"]);
    check(lazy_kernel!(i => u[i + 7] - u[i]), shape!(~ 2), &[49, 63]);
}

#[test]
fn an_array_too_small_for_a_stencil_gives_an_empty_one() {
    let (u, f) = (squares(shape!(~ 2)), squares(shape!(~ 2)));
    check(lazy_kernel!(i => f[i] + u[i - 1] + u[i + 1]), shape!(~ 0), &[]);
    let empty = squares(shape!(~ 0));
    check(lazy_kernel!(i => empty[wrap(i + 1)] + empty[empty[i]]), shape!(~ 0), &[]);
}

#[test]
fn subscripts_address_indices_not_positions() {
    let u = squares(shape!(~ -3 8 2));
    check(lazy_kernel!(i => u[i + 1] - u[i - 1]), shape!(~ -2 7 2), &[-8, 0, 8, 16, 24]);
    check(lazy_kernel!(i => u[3 * i]), shape!(~ -1 2 2), &[9, 9]);
    check(lazy_kernel!(u[-3] + u[7]), shape!(), &[58]);
    refused(lazy_kernel!(u[2]), &["`2` leaves axis 0 of `u`"]);
}

#[test]
fn subscripts_scale_and_reflect_with_integers_of_any_type() {
    let (u, n, step) = (squares(shape!(~ 5)), 5usize, 2u8);
    check(lazy_kernel!(i => u[step * i]), shape!(~ 3), &[0, 4, 16]);
    check(lazy_kernel!(i => u[n - 1 - i]), shape!(~ 5), &[16, 9, 4, 1, 0]);
    check(lazy_kernel!(i => u[i + n / 2]), shape!(~ -2 3), &[0, 1, 4, 9, 16]);
    check(lazy_kernel!(i => { let gap = n - 2; u[i + gap] - u[i] }), shape!(~ 2), &[9, 15]);
    let longer = squares(shape!(~ 7));
    refused(lazy_kernel!(i => u[n - 1 - i] + longer[i]), &["overhangs"]);
    refused(lazy_kernel!(i => u[2 * i] + u[2 * i + 1] + longer[i]), &["overhangs"]);
}

#[test]
fn a_stated_range_is_checked_against_every_read() {
    let (u, n, h) = (squares(shape!(~ 6)), 2usize, 0.5);
    check(
        lazy_kernel!(i j in shape!(~ n ~ n) => (i + j) as f64 * h),
        shape!(~ 2 ~ 2),
        &[0.0, 0.5, 0.5, 1.0],
    );
    check(lazy_kernel!(i in shape!(~ 1 5 2) => u[i + 1]), shape!(~ 1 5 2), &[4, 16]);
    check(lazy_kernel!(i in u => i), shape!(~ 6), &[0, 1, 2, 3, 4, 5]);
    refused(
        lazy_kernel!(i in u.shape() => u[i + 1]),
        &["`i` in ~ 6", "`i + 1` leaves axis 0 of `u`"],
    );
    refused(lazy_kernel!(i j in u => u[i] + j), &["`i j` cannot run over ~ 6"]);
    refused(lazy_kernel!(i in shape!(~ u64::MAX) => i), &["overflow"]);
    refused(lazy_kernel!(i j in shape!(~ 1 << 32 ~ 1 << 32) => i + j), &["overflow"]);
}

#[test]
fn in_a_window_the_lone_index_keeps_its_range() {
    let (w, u) = (lazy([1i64, -2, 1]), squares(shape!(~ 6)));
    check(lazy_kernel!(i => sum(p => w[p] * u[i + p])), shape!(~ 4), &[2, 2, 2, 2]);
    let centred = w.reshape(transform!(p => p - 1));
    check(
        lazy_kernel!(i => u[i] + sum(p => centred[p] * u[i - p])),
        shape!(~ 1 5),
        &[3, 6, 11, 18],
    );
    check(lazy_kernel!(i => max(p in shape!(~ 2) => u[2 * i + p])), shape!(~ 3), &[1, 9, 25]);
    let (image, filter) = (lazy([[1, 2, 3], [4, 5, 6], [7, 8, 9]]), lazy([[1, 0], [0, -2]]));
    let filtered = lazy_kernel!(i j => sum(p q => filter[p, q] * image[i + p, j + q]));
    check(filtered, shape!(~ 2 ~ 2), &[-9, -10, -12, -13]);
    let bias = squares(shape!(~ 6));
    refused(lazy_kernel!(i => bias[i] + sum(p => w[p] * u[i + p])), &["`i + p` leaves"]);
}

#[test]
fn a_guarded_read_is_checked_only_where_its_branch_is_taken() {
    let u = squares(shape!(~ 4));
    check(lazy_kernel!(i in u => if i > 0 { u[i - 1] } else { -1 }), shape!(~ 4), &[-1, 0, 1, 4]);
    let rising = lazy_kernel!(i in u => { let inside = i < 3; inside && u[i + 1] > u[i] });
    check(rising, shape!(~ 4), &[true, true, true, false]);
    let odd = squares(shape!(~ 1 4 2));
    check(lazy_kernel!(i in u => if i % 2 == 1 { odd[i] } else { 0 }), shape!(~ 4), &[0, 1, 0, 9]);
    let w = lazy([1i64, 10]);
    let padded = lazy_kernel!(i in u => sum(p => if i + p < 4 { w[p] * u[i + p] } else { 0 }));
    assert_eq!(elements(&padded), [10, 41, 94, 9]);
    let none = squares(shape!(~ 0));
    check(
        lazy_kernel!(i in shape!(~ 2) => if i > 5 { none[i - 1] } else { i }),
        shape!(~ 2),
        &[0, 1],
    );
    let wrong = lazy_kernel!(i in u => if i > 0 { u[i - 2] } else { 0 }).compute();
    assert!(matches!(wrong, Err(Error::OutOfRange { index: -1, .. })), "{wrong:?}");
}

#[test]
fn indexed_kernels_never_broadcast() {
    let (x, matrix, scale) = (lazy([1, 2]), lazy([[1, 2], [3, 4]]), lazy(10));
    check(lazy_kernel!(i => scale * x[i]), shape!(~ 2), &[10, 20]);
    refused(lazy_kernel!(i => x[i] + matrix), &["`matrix`", "needs subscripts"]);
    refused(lazy_kernel!(i => matrix[i]), &["`matrix`", "takes 2 subscripts, not 1"]);
}

#[test]
fn a_failed_input_fails_every_result_in_the_same_way() {
    let bad = lazy([1, 2]) + lazy([1, 2, 3]);
    let (a, b) = lazy_kernel!(i => (bad[i], i));
    let message = bad.check().unwrap_err().to_string();
    refused(a, &[&message]);
    refused(b, &[&message]);
}
