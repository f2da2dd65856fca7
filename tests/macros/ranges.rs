//! Ranges: worked examples, edge rules, and agreement with plain sets.

use std::collections::BTreeSet;

use petal::{MAX_INDEX, Range, ShapeError};
use proptest::prelude::*;

pub fn range(start: i64, end: i64, step: i64) -> Range {
    Range::new(start, end, step).unwrap()
}

pub fn small_ranges() -> impl Strategy<Value = Range> {
    (-9..9i64, 1..5i64, 0..7usize)
        .prop_map(|(start, step, len)| Range::from_parts(start, step, len).unwrap())
}

fn members(range: Range) -> Vec<i64> {
    range.iter().collect()
}

fn halves((low, high): (Range, Range)) -> (Vec<i64>, Vec<i64>) {
    (members(low), members(high))
}

#[test]
fn members_stay_strictly_before_the_end() {
    assert_eq!(members(Range::upto(5)), [0, 1, 2, 3, 4]);
    assert_eq!(members(range(5, 9, 1)), [5, 6, 7, 8]);
    assert_eq!(members(range(5, 13, 2)), [5, 7, 9, 11]);
    assert_eq!(members(range(5, 14, 2)), [5, 7, 9, 11, 13]);
    assert_eq!(members(range(7, 1, -2)), [3, 5, 7]);
    assert_eq!(members(range(1, 9, 2)), [1, 3, 5, 7]);
    for empty in [range(1, 7, -2), range(5, 5, 2), range(2, 5, -5), Range::upto(0)] {
        assert_eq!(empty, Range::EMPTY);
    }
    assert_eq!(Range::new(1, 5, 0), Err(ShapeError::ZeroStep { start: 1, end: 5 }));
}

#[test]
fn ranges_are_in_normal_form() {
    let parts = |r: Range| (r.start(), r.step(), r.last(), r.end());
    assert_eq!(parts(range(7, 1, -2)), (Ok(3), Ok(2), Ok(7), Ok(8)));
    assert_eq!(parts(range(5, 7, 3)), (Ok(5), Ok(1), Ok(5), Ok(6)));
    assert!(matches!(parts(Range::EMPTY), (Err(_), Err(_), Err(_), Err(_))));
    assert_ne!(Range::upto(1), Range::upto(2));
    assert_eq!(Range::upto(2), range(0, 2, 1));
    assert_ne!(range(0, 8, 2), range(0, 9, 2));
    assert_eq!(range(0, 8, 3), range(0, 9, 3));
    assert_eq!([Range::upto(5), range(5, 7, 2), range(5, 7, 3)].map(|r| r.len()), [5, 1, 1]);
}

#[test]
fn membership_and_intersection() {
    assert!(range(1, 10, 1).contains(5) && !range(1, 10, 1).contains(-5));
    assert!(range(1, 10, 3).contains(4));
    assert_eq!(range(1, 10, 1).intersection(&range(2, 20, 1)), range(2, 10, 1));
    assert_eq!(members(range(3, 14, 2).intersection(&range(1, 14, 3))), [7, 13]);
    assert!(range(1, 10, 1).intersects(&range(2, 20, 1)));
    assert!(!range(0, 7, 2).intersects(&range(1, 8, 2)));
}

#[test]
fn splitting() {
    assert_eq!(halves(Range::upto(0).split()), (vec![], vec![]));
    assert_eq!(halves(Range::upto(1).split()), (vec![0], vec![]));
    assert_eq!(range(1, 10, 1).split(), (range(1, 6, 1), range(6, 10, 1)));
    assert_eq!(range(1, 9, 1).split(), (range(1, 5, 1), range(5, 9, 1)));
    assert_eq!(halves(range(2, 9, 2).split()), (vec![2, 4], vec![6, 8]));
    let nine = range(1, 10, 1);
    assert_eq!(nine.split_at(3), Ok((range(1, 3, 1), range(3, 10, 1))));
    assert_eq!(nine.split_at(1), Ok((Range::EMPTY, nine)));
    assert_eq!(nine.split_at(10), Ok((nine, Range::EMPTY)));
    assert_eq!(halves(range(2, 9, 2).split_at(3).unwrap()), (vec![2], vec![4, 6, 8]));
    assert!(nine.split_at(0).is_err() && nine.split_at(11).is_err());
    assert_eq!(Range::EMPTY.split_at(42), Ok((Range::EMPTY, Range::EMPTY)));
}

#[test]
fn fusing_gives_the_smallest_range_that_includes_all() {
    assert_eq!(Range::fuse_all([range(0, 1, 1), Range::EMPTY, range(6, 11, 4)]), range(0, 11, 2));
    assert_eq!(Range::fuse_all([Range::EMPTY, Range::EMPTY]), Range::EMPTY);
}

#[test]
fn differences_take_few_pieces() {
    let million = Range::upto(1_000_000);
    assert_eq!(million.difference(&range(0, 1_000_000, 2)), Ok(vec![range(1, 1_000_000, 2)]));
    assert_eq!(million.difference(&range(0, 1_000_000, 500_000)).unwrap().len(), 2);
    let too_many = Range::upto(1 << 60).difference(&range(0, 1 << 60, 1 << 30));
    assert!(matches!(too_many, Err(ShapeError::PieceLimit { .. })));
}

#[test]
fn the_extremes_are_exact_or_refused() {
    let all = range(-MAX_INDEX, MAX_INDEX + 1, 1);
    let ends = range(-MAX_INDEX, i64::MAX, 2 * MAX_INDEX);
    assert_eq!(members(ends), [-MAX_INDEX, MAX_INDEX]);
    assert_eq!(all.intersection(&ends), ends);
    assert_eq!(all.difference(&ends), Ok(vec![range(1 - MAX_INDEX, MAX_INDEX, 1)]));
    assert_eq!(ends.fuse(&Range::upto(2)), all);
    assert!(!all.contains(i64::MIN) && !ends.contains(i64::MAX));
    assert_eq!(range(0, i64::MIN, i64::MIN), Range::upto(1));
    assert!(Range::new(0, i64::MAX, 1).is_err() && Range::new(i64::MIN, 0, 1).is_err());
    assert!(Range::from_parts(0, i64::MIN, usize::MAX).is_err());
}

proptest! {
    #[test]
    fn ranges_behave_as_sets(a in small_ranges(), b in small_ranges()) {
        let (left, right): (BTreeSet<_>, BTreeSet<_>) = (a.iter().collect(), b.iter().collect());
        prop_assert_eq!(members(a.intersection(&b)), Vec::from_iter(&left & &right));
        prop_assert_eq!(a.is_subrange_of(&b), left.is_subset(&right));
        let mut rest: Vec<i64> = a.difference(&b).unwrap().into_iter().flatten().collect();
        rest.sort_unstable();
        prop_assert_eq!(rest, Vec::from_iter(&left - &right));
        let hull = a.fuse(&b);
        prop_assert!(a.is_subrange_of(&hull) && b.is_subrange_of(&hull));
        let points = (&left | &right).into_iter().map(|point| Range::single(point).unwrap());
        prop_assert_eq!(hull, Range::fuse_all(points));
    }
}
