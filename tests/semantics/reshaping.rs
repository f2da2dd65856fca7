//! `reshape`, its reshapers, and the other moves.

use petal::prelude::*;

use crate::{A, check, fails};

const B: [[i32; 3]; 3] = [[1, 2, 3], [4, 5, 6], [7, 8, 9]];
const C: [[[i32; 3]; 2]; 2] = [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]];
const V: [i32; 6] = [1, 2, 3, 4, 5, 6];

#[test]
fn a_shape_selects_or_rearranges_or_broadcasts() {
    let v = lazy(V);
    check(v.reshape(shape!(~ 1 5)), [2, 3, 4, 5]);
    check(v.reshape(shape!(~ 2 ~ 3)), [[1, 2, 3], [4, 5, 6]]);
    check(v.reshape(shape!(~ 6 ~ 2)), V.map(|element| [element; 2]));
    check(v.reshape(shape!(~ 3 9)).slice(0, 3), 1);
    check(lazy(0).reshape(shape!(~ 0)), Vec::new());
    check(v.reshape(([2, 3], [3, 2])), [[1, 2], [3, 4], [5, 6]]);
    fails(v.reshape(shape!(~ 7)), &["cannot reshape ~ 6 to ~ 7"]);
}

#[test]
fn each_shape_rule_has_a_method_of_its_own() {
    let v = lazy(V);
    check(v.crop(shape!(~ 1 6 2)), [2, 4, 6]);
    check(v.crop(&v), V);
    check(v.rearrange([3, 2]), [[1, 2], [3, 4], [5, 6]]);
    check(lazy([1, 2]).broadcast_to([2, 2]), [[1, 1], [2, 2]]);
    fails(v.crop(shape!(~ 1 7)), &["cannot crop ~ 6 to ~ 1 7"]);
    fails(v.rearrange([5]), &["6 elements", "has 5"]);
    fails(v.broadcast_to([2, 6]), &["cannot broadcast ~ 6 to ~ 2 ~ 6"]);
}

#[test]
fn a_transformation_moves_elements() {
    let x = lazy([1, 2, 3, 4]);
    check(x.reshape(transform!(i => -i)), [4, 3, 2, 1]);
    check(x.reshape((transform!(i => -i), shape!(~ -2 0))), [3, 2]);
    check(lazy(A).reshape(transform!(i j => j i)), [[1, 3], [2, 4]]);
    let moved = lazy([1, 2, 3, 4, 5]).reshape(transform!(i => 8 - 2 * i));
    assert_eq!(*moved.shape(), shape!(~ 0 9 2));
    check(moved, [5, 4, 3, 2, 1]);
    fails(lazy(A).reshape(transform!(i j => i)), &["cannot invert"]);
    fails(x.reshape(transform!(i j => j i)), &["input rank 2"]);
    fails(x.reshape(transform!(i => i / 2)), &["not a whole number"]);
}

#[test]
fn modifiers_see_only_the_active_axes() {
    check(lazy(A).reshape((1, shape!(~ 2 ~ 2))), [[[1, 2], [1, 2]], [[3, 4], [3, 4]]]);
    check(lazy([1, 2, 3]).reshape((0, 1)), [[1, 2, 3]]);
    check(lazy(A).reshape(|s: &Shape| shape!(~ s.size().unwrap())), [1, 2, 3, 4]);
    check(lazy(A).reshape((1, |s: Shape| (s.rank() + 1, peel(0)))), [A]);
    // The transformation leaves one axis active, so only that one is peeled.
    check(lazy(B).reshape((transform!(i => i + 1), peel(1))), [[4, 5, 6]]);
}

#[test]
fn flatten_permute_and_collapse() {
    check(lazy(A).reshape(flatten()), [1, 2, 3, 4]);
    check(lazy(C).reshape(flatten()), Vec::from_iter(1..=12));
    check(lazy(C).reshape((2, flatten())), [[1, 2, 3], [4, 5, 6], [7, 8, 9], [10, 11, 12]]);
    check(lazy(A).reshape(permute([1, 0])), [[1, 3], [2, 4]]);
    check(
        lazy(C).reshape(permute([0, 2, 1])),
        [[[1, 4], [2, 5], [3, 6]], [[7, 10], [8, 11], [9, 12]]],
    );
    check(
        lazy(C).reshape(permute(vec![2, 0, 1])),
        [[[1, 4], [7, 10]], [[2, 5], [8, 11]], [[3, 6], [9, 12]]],
    );
    fails(lazy(A).reshape(permute([1, 1])), &["cannot permute"]);
    assert_eq!(*full(shape!(~ 3 9 2), 0).reshape(collapse()).shape(), shape!(~ 3));
}

#[test]
fn peeling_keeps_indices() {
    let b = lazy(B);
    assert_eq!(*b.reshape(peel(1)).shape(), shape!(~ 1 2 ~ 1 2));
    check(b.reshape(peel(1)), [[5]]);
    check(b.reshape(peel(0).lower(1)), [[5, 6], [8, 9]]);
    check(b.reshape(peel(0).upper(1)), [[1, 2], [4, 5]]);
    check(b.reshape(peel(0).lower([0, 2])), [[3], [6], [9]]);
    check(b.reshape(peel([1]).strides([1, 2, 0])), [[4, 6]]);
    check(b.reshape(peel(0).strides([2])), [[1, 2, 3], [7, 8, 9]]);
    assert!(b.reshape(peel(1).lower(2)).shape().is_empty());
    fails(b.reshape(peel(2)), &["cannot peel 2 lower and 2 upper"]);
    fails(b.reshape(peel(0).strides(0)), &["stride of 0"]);
}

#[test]
fn slices_address_indices() {
    let (a, identity) = (lazy(A), lazy([[1, 0, 0], [0, 1, 0], [0, 0, 1]]));
    let even = Range::new(0, 3, 2).unwrap();
    check(lazy([1, 2, 3, 4]).slice(0, 2), 3);
    check(a.slice(0, 0), [1, 2]);
    check(a.slice(0, 1usize), [3, 4]);
    check(a.slice(1, 0), [1, 3]);
    check(a.slice(1, 1), [2, 4]);
    check(lazy([1, 2, 3, 4]).slices(0, even), [1, 3]);
    check(identity.slices(0, 0..2), [[1, 0, 0], [0, 1, 0]]);
    check(identity.slices(0, even), [[1, 0, 0], [0, 0, 1]]);
    check(identity.slices(1, even), [[1, 0], [0, 0], [0, 1]]);
    check(lazy(V).slices(0, 2..=4).slice(0, 2), 3);
    fails(a.slice(1, 2), &["index 2 of axis 1"]);
    fails(a.slices(0, 1..3), &["~ 1 3", "not within"]);
}

#[test]
fn unit_axes_come_and_go() {
    let one = full(shape!(~ 1 2 ~ 2 3), 1);
    assert_eq!(*one.drop_axes([1]).shape(), shape!(~ 1 2));
    check(one.drop_axes([1]), [1]);
    check(one.drop_axes(vec![0, 1]), 1);
    check(full(shape!(~ 1 2 ~ 2 5), 1).drop_axes([0]), [1, 1, 1]);
    check(lazy(A).insert_axis(1), [[[1, 2]], [[3, 4]]]);
    fails(lazy(A).drop_axes([0]), &["size is 2"]);
    fails(lazy(A).insert_axis(3), &["rank 2"]);
}

#[test]
fn reverse_and_roll_keep_the_ranges_and_pad_the_indices() {
    let x = lazy([1, 2, 3]).rearrange(shape!(~ 4 9 2));
    assert_eq!([x.reverse(0).shape(), x.roll(0, 1).shape()], [x.shape(); 2]);
    assert_eq!(*x.pad(0, 2, 1, 0).shape(), shape!(~ 0 11 2));
    check(x.reverse(0), [3, 2, 1]);
    check(x.roll(0, 1), [3, 1, 2]);
    check(x.roll(0, -7), [2, 3, 1]);
    check(x.roll(0, 3), [1, 2, 3]);
    check(x.pad(0, 2, 1, 9), [9, 9, 1, 2, 3, 9]);
    check(lazy(A).transpose().roll(1, 1).pad(1, 0, 1, 0), [[3, 1, 0], [4, 2, 0]]);
    check(lazy([2.0, 4.0]).recip().pad(0, 1, 1, 0.0), [0.0, 0.5, 0.25, 0.0]);
    check(zeros::<i32>([0]).roll(0, 1).pad(0, 1, 1, 7), [7, 7]);
}
