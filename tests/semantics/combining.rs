//! Fusing, overwriting and stacking.

use petal::prelude::*;

use crate::{A, check, fails};

#[test]
fn fuse_joins_disjoint_arrays() {
    check(fuse([full(shape!(~ 0 2), 1), full(shape!(~ 2 4), 2)]), [1, 1, 2, 2]);
    check(fuse([full(shape!(~ 0 7 2), 1), full(shape!(~ 1 7 2), 2)]), [1, 2, 1, 2, 1, 2, 1]);
    let corners = [(0, 0, 1), (0, 2, 2), (2, 0, 3), (2, 2, 4)];
    let quadrants = corners.map(|(i, j, value)| full(shape!(~ i (i + 2) ~ j (j + 2)), value));
    check(fuse(&quadrants), [[1, 1, 2, 2], [1, 1, 2, 2], [3, 3, 4, 4], [3, 3, 4, 4]]);
    fails(fuse(&quadrants[..3]), &["do not form a shape", "lack 4"]);
    fails(fuse([lazy([1, 2]), lazy([3])]), &["both have the indices ~ 1"]);
    fails(fuse([lazy([1]), lazy(1)]), &["ranks differ"]);
    fails(fuse(Vec::<LazyArray<i32>>::new()), &["no shapes"]);
}

#[test]
fn the_last_array_wins_an_overwrite() {
    let (base, patch) = (full(shape!(~ 0 4), 1), full(shape!(~ 2 4), 2));
    check(base.overwrite(&patch), [1, 1, 2, 2]);
    check(base.update(&patch), [1, 1, 2, 2]);
    check(overwrite([&patch, &base]), [1, 1, 1, 1]);
    let centre = full(shape!(~ 1 2 ~ 1 2), 2);
    check(full([3, 3], 1).overwrite(centre), [[1, 1, 1], [1, 2, 1], [1, 1, 1]]);
}

#[test]
fn only_an_overwrite_may_grow() {
    let (base, patch) = (lazy([1, 2]), full(shape!(~ 1 3), 9));
    check(base.overwrite(&patch), [1, 9, 9]);
    fails(base.update(&patch), &["cannot update ~ 2 with ~ 1 3"]);
    fails(base.overwrite(full(shape!(~ 3 4), 9)), &["do not form a shape"]);
}

#[test]
fn empty_arguments_are_ignored() {
    let (wide, tall) = (zeros::<i32>([0, 5]), zeros::<i32>([5, 0]));
    check(fuse([&wide, &lazy(A), &tall]), A);
    check(lazy(A).overwrite(&wide), A);
    assert_eq!(fuse([&wide, &tall]).dimensions()[..], [0, 5]);
    assert_eq!(tall.overwrite(&wide).dimensions()[..], [5, 0]);
}

#[test]
fn stack_lays_arrays_end_to_end() {
    let other = [[5, 6], [7, 8]];
    check(stack(0, [[1], [2], [3]]), [1, 2, 3]);
    check(stack(0, [[1, 2], [3, 4], [5, 6]]), [1, 2, 3, 4, 5, 6]);
    check(stack(0, [A, other]), [[1, 2], [3, 4], [5, 6], [7, 8]]);
    check(stack(1, vec![lazy(A), lazy(other)]), [[1, 2, 5, 6], [3, 4, 7, 8]]);
    check(stack_new_axis(1, [[1, 2], [3, 4]]), [[1, 3], [2, 4]]);
    fails(stack(0, [lazy(A), lazy([[1]])]), &["other ranges must be equal"]);
    fails(stack_new_axis(0, [lazy([1]), lazy([1, 2])]), &["shapes must be equal"]);
}

#[test]
fn a_stack_has_the_first_start_and_the_common_step() {
    let stacked = |shapes: &[Shape]| stack(0, shapes.iter().map(zeros::<i32>));
    assert_eq!(*stacked(&[shape!(~ 0), shape!(~ 5 6), shape!(~ 0 4 3)]).shape(), shape!(~ 5 12 3));
    fails(stacked(&[shape!(~ 2), shape!(~ 0 4 2)]), &["steps differ"]);
}

#[test]
fn a_long_list_of_patches_overwrites_in_order() {
    let (mut expected, mut patches) = ([[0; 40]; 40], vec![full(shape!(~ 40 ~ 40), 0)]);
    for number in 1..90 {
        let (i, j, step) = (number * 7 % 31, number * 13 % 29, 1 + number % 5 / 4);
        patches.push(full(shape!(~ i (i + 9) ~ j (j + 11) step), number));
        for row in &mut expected[i..i + 9] {
            row[j..j + 11].iter_mut().step_by(step).for_each(|it| *it = number);
        }
    }
    check(overwrite(patches), expected);
    let tile = |at: i64| full(shape!(~ (at / 150) (at / 150 + 1) ~ (at % 150) (at % 150 + 1)), at);
    assert_eq!(overwrite((0..150 * 150).map(tile)).shape(), &shape!(~ 150 ~ 150));
}
