//! Reductions inside `lazy_kernel!`.

use petal::prelude::*;

use crate::support::{check, elements, refused, squares};

#[test]
fn contractions() {
    let (a, b) = (lazy([[1, 2, 3], [4, 5, 6]]), lazy([[1, 0], [0, 1], [2, 2]]));
    check(lazy_kernel!(i j => sum(k => a[i, k] * b[k, j])), shape!(~ 2 ~ 2), &[7, 8, 16, 17]);
    check(lazy_kernel!(j i => 1 + sum(k => a[i, k] * b[k, j])), shape!(~ 2 ~ 2), &[8, 17, 9, 18]);
    check(lazy_kernel!(sum(i j => a[i, j] * b[j, i])), shape!(), &[24]);
    refused(lazy_kernel!(i j => sum(k => a[i, k] * a[k, j])), &["`k`", "~ 3", "~ 2"]);
}

#[test]
fn each_reduction() {
    let x = lazy([3, -1, 4, 4]);
    let (total, product, most, least) =
        lazy_kernel!((sum(i => x[i]), product(i => x[i]), max(i => x[i]), min(i => x[i])));
    assert_eq!([total, product, most, least].map(|it| it.item().unwrap()), [10, -48, 4, -1]);
    let (all, any) = lazy_kernel!((all(i => x[i] > 0), any(i => x[i] > 3)));
    assert_eq!((all.item().unwrap(), any.item().unwrap()), (false, true));
    check(lazy_kernel!(sum(i in shape!(~ 1 3) => x[i])), shape!(), &[3]);
    check(lazy_kernel!(sum(k in shape!(~ 5) => 1.5)), shape!(), &[7.5]);
}

#[test]
fn argmax_gives_the_first_member_that_wins() {
    let x = lazy([4.0, 9.0, 9.0]).reshape(transform!(i => 10 * i + 5));
    check(lazy_kernel!(argmax(i => x[i])), shape!(), &[15]);
    check(lazy_kernel!(x[argmin(i => x[i])]), shape!(), &[4.0]);
    let a = lazy([[1, 2, 3], [4, 0, 6]]);
    let (row, column) = lazy_kernel!(argmin(i j => a[i, j]));
    assert_eq!((row.item().unwrap(), column.item().unwrap()), (1, 1));
    check(lazy_kernel!(argmax(i j => a[i, j]).1), shape!(), &[2]);
}

#[test]
fn reductions_nest() {
    let (x, m) = (lazy([[0.0, 0.1], [5.0, 5.0], [4.0, 6.0]]), lazy([[5.0, 5.0], [0.0, 0.0]]));
    let nearest = lazy_kernel!(i => argmin(c => sum(d => (x[i, d] - m[c, d]).powi(2))));
    check(nearest, shape!(~ 3), &[1, 0, 0]);
    let shares = lazy_kernel!(i j => {
        let top = max(k => m[i, k]) + 1.0;
        (m[i, j] + top) / sum(k => m[i, k] + top)
    });
    assert_eq!(elements(&shares), [0.5; 4]);
}

#[test]
fn a_reduction_broadcasts_in_an_element_wise_kernel() {
    let x = lazy([1.0, 3.0]);
    let y = x.clone();
    check(lazy_kernel!(y / sum(i => x[i])), shape!(~ 2), &[0.25, 0.75]);
    check(lazy_kernel!(x / sum(i => x[i])), shape!(~ 2), &[0.25, 0.75]);
    check(lazy_kernel!({ let y = 2.0 * x; sum(i => y[i] * y[i]) }), shape!(), &[40.0]);
}

#[test]
fn empty_reductions_give_the_identity_or_fail() {
    let none = squares(shape!(~ 0));
    check(lazy_kernel!(sum(i => none[i]) + product(i => none[i])), shape!(), &[1]);
    refused(lazy_kernel!(max(i => none[i])), &["empty"]);
}
