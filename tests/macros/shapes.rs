//! Shapes and `shape!`: worked examples, edge rules, and agreement with plain sets.

use std::collections::{BTreeMap, HashSet};

use petal::{Range, Shape, ShapeError, shape};
use proptest::prelude::*;

use crate::ranges::{range, small_ranges};

fn points<'a>(shapes: impl IntoIterator<Item = &'a Shape>) -> Vec<Vec<i64>> {
    let mut points: Vec<_> = shapes.into_iter().flatten().map(|point| point.to_vec()).collect();
    points.sort();
    points
}

fn subdivide(shapes: &[Shape]) -> HashSet<(Shape, u64)> {
    let pieces = Shape::subdivide(shapes).unwrap().into_iter();
    pieces.map(|(piece, mask)| (piece, mask.to_u64().unwrap())).collect()
}

#[test]
fn shapes_print_the_macro_syntax() {
    assert_eq!(shape!().to_string(), "~*");
    assert_eq!(shape!(~*), shape!());
    assert_eq!(shape!(~ 8).to_string(), "~ 8");
    assert_eq!(shape!(~ 1 10).to_string(), "~ 1 10");
    assert_eq!(shape!(~ 0 10 2 ~ 0 10 2).to_string(), "~ 0 9 2 ~ 0 9 2");
    assert_eq!(shape!(~ -3 (-1)).to_string(), "~ (-3) (-1)");
    let ranges = vec![range(1, 10, 1), range(2, 9, 1)];
    assert_eq!(shape!(~* ranges ~ 42).to_string(), "~ 1 10 ~ 2 9 ~ 42");
    assert_eq!(shape!(~* ranges[0] ranges[1] ~ 42), shape!(~* &ranges[..] ~ 42));
    let thrice = shape!(~ 1 10 ~* [range(2, 6, 1); 3]);
    assert_eq!(thrice.to_string(), "~ 1 10 ~ 2 6 ~ 2 6 ~ 2 6");
}

#[test]
fn items_are_rust_expressions_of_any_integer_type() {
    struct Grid {
        n: u8,
    }
    let (n, m, grid, dims) = (9usize, &-4i16, Grid { n: 5 }, [3u64, 7]);
    let twice = |x: usize| 2 * x;
    assert_eq!(shape!(~ 0 n 2 ~ 1 (n - 1)).to_string(), "~ 0 9 2 ~ 1 8");
    assert_eq!(shape!(~ 1, n - 1 ~ n - 1 ~ 2 * n,), shape!(~ 1 8 ~ 8 ~ 18));
    assert_eq!(shape!(~ 7 1 (-2)), shape!(~ 3 8 2));
    assert_eq!(shape!(~ m n ~ *m 0 ~ grid.n (n + 1)), shape!(~ -4 9 ~ -4 0 ~ 5 10));
    assert_eq!(shape!(~ dims[0] dims[1] ~ dims.len() ~ twice(n)), shape!(~ 3 7 ~ 2 ~ 18));
    assert_eq!(shape!(~ 1 n.min(4) ~ u8::MAX ~ size_of::<u32>()), shape!(~ 1 4 ~ 255 ~ 4));
    assert_eq!(shape!(~ 1 << 40).size(), Ok(1 << 40));
    macro_rules! forwarded {
        ($start:expr, $end:expr) => {
            shape!(~ $start $end)
        };
    }
    assert_eq!(forwarded!(1 + 1, n - 1), shape!(~ 2 8));
}

#[test]
fn bad_values_give_failed_shapes() {
    let (zero, huge) = (0, u64::MAX);
    assert_eq!(shape!(~ 1 5 zero).check(), Err(ShapeError::ZeroStep { start: 1, end: 5 }));
    let failed = shape!(~ 2 ~ huge);
    assert!(failed.check().unwrap_err().to_string().contains("18446744073709551614"));
    assert_eq!(shape!(~* failed ~ 3).check(), failed.check());
    assert!(failed.size().is_err() && failed.intersection(&failed).is_err());
    assert_ne!(failed, shape!(~ 0));
    assert!(matches!(shape!(~ 1 << 32 ~ 1 << 32).size(), Err(ShapeError::SizeOverflow { .. })));
    assert_eq!(shape!(~ 1 << 32 ~ 1 << 32 ~ 0).size(), Ok(0));
    assert_eq!(shape!().inflate(33).check(), Err(ShapeError::RankLimit { rank: 33 }));
}

#[test]
fn ranks_sizes_and_dimensions() {
    assert_eq!([shape!(), shape!(~ 1 ~ 2 ~ 3), shape!(~ 0 9 ~ 0 9)].map(|s| s.rank()), [0, 3, 2]);
    let sizes = [shape!(), shape!(~ 2 9), shape!(~ 1 9 ~ 1 8)].map(|s| s.size().unwrap());
    assert_eq!(sizes, [1, 7, 56]);
    assert_eq!(shape!().ranges(), []);
    assert_eq!(shape!(~ 1 ~ 2 ~ 3).ranges(), [1, 2, 3].map(Range::upto));
    assert_eq!(shape!(~ 0 9 ~ 0 9).ranges(), [9, 9].map(Range::upto));
    assert_eq!(shape!(~ 1 ~ 2 ~ 3).range(0), Ok(Range::upto(1)));
    assert_eq!(shape!(~ 1 ~ 2 ~ 3).range(2), Ok(Range::upto(3)));
    assert!(shape!(~ 1 ~ 2 ~ 3).range(3).is_err());
    assert!(shape!().dimensions().is_empty());
    assert_eq!(shape!(~ 0 9 ~ 1 9 ~ 0 2 9).dimensions()[..], [9, 8, 1]);
    assert_eq!(shape!(~ 0 4 ~ 0 5 ~ 0 6).dimensions()[..], [4, 5, 6]);
    let shapes = [shape!(~ 1), shape!(~ 0), shape!(~ 1 ~ 2 ~ 3 3)];
    assert_eq!(shapes.map(|s| s.is_empty()), [false, true, true]);
    assert!(shape!(~ 1 9).contains(&[4]) && !shape!(~ 1 2 9).contains(&[4]));
}

#[test]
fn shapes_compare_as_sets() {
    assert_eq!(shape!(~ 1 42), shape!(~ 1 42));
    assert_ne!(shape!(~ 1 42), shape!(~ 2 42));
    assert_ne!(shape!(~ 0), shape!(~ 0 ~ 0));
    assert_eq!(HashSet::from([shape!(~ 0 ~ 2), shape!(~ 5 ~ 0), shape!(~ 1 ~ 2)]).len(), 2);
    assert_eq!(shape!(~ 0 ~ 2).range(1), Ok(Range::upto(2)));
    let ascending = [
        (shape!(~ 2), shape!(~ 3)),
        (shape!(~ 2 ~ 4), shape!(~ 2 ~ 2 ~ 2)),
        (shape!(~ 2 ~ 2 ~ 4), shape!(~ 2 ~ 4 ~ 2)),
    ];
    for (a, b) in ascending {
        assert_eq!((a.is_less_than(&b), b.is_less_than(&a)), (Ok(true), Ok(false)));
    }
    assert_eq!(shape!(~ 2).is_less_than(&shape!(~ 1 3)), Ok(false));
    assert_eq!(shape!().is_subshape_of(&shape!()), Ok(true));
    assert_eq!(shape!(~ 0 9).is_subshape_of(&shape!(~ 0 9)), Ok(true));
    assert_eq!(shape!(~ 0 3).is_subshape_of(&shape!(~ 1 9)), Ok(false));
    assert_eq!(shape!(~ 0 3 ~ 0 3).is_subshape_of(&shape!(~ 0 9 ~ 0 9)), Ok(true));
    assert_eq!(shape!(~ 0 ~ 50).is_subshape_of(&shape!(~ 1 ~ 1)), Ok(true));
}

#[test]
fn intersections_differences_and_hulls() {
    let common = shape!(~ 1 11 ~ 3 14 2).intersection(&shape!(~ 1 6 ~ 1 14 3));
    assert_eq!(common, Ok(shape!(~ 1 6 ~ 7 14 6)));
    assert_eq!(shape!(~ 1 6).intersection(&shape!(~ 6 11)), Ok(shape!(~ 0)));
    assert_eq!(shape!(~ 1 6).intersects(&shape!(~ 6 10)), Ok(false));
    assert_eq!(shape!(~ 1 5).intersects(&shape!(~ 6 10)), Ok(false));
    let without = |hole: Shape| shape!(~ 1 11).difference(&hole).unwrap();
    assert_eq!(without(shape!(~ 2 10)), [shape!(~ 1 2), shape!(~ 10 11)]);
    assert_eq!(without(shape!(~ 4 8)), [shape!(~ 1 4), shape!(~ 8 11)]);
    assert_eq!(without(shape!(~ 2 9 2)), [shape!(~ 1 10 2), shape!(~ 10 11)]);
    assert_eq!(without(shape!(~ 2 21)), [shape!(~ 1 2)]);
    let strided = shape!(~ 1 21 2).difference(&shape!(~ 1 21 3)).unwrap();
    assert_eq!(strided, [shape!(~ 3 16 6), shape!(~ 5 18 6)]);
    let hull = Shape::fuse_all(&[shape!(~ 0 ~ 90), shape!(~ 1 ~ 2), shape!(~ 4 5 ~ 3)]);
    assert_eq!(hull, Ok(shape!(~ 0 5 4 ~ 3)));
    let empty = Shape::fuse_all(&[shape!(~ 0 ~ 2), shape!(~ 3 ~ 0)]).unwrap();
    assert_eq!(empty.ranges(), shape!(~ 0 ~ 2).ranges());
}

#[test]
fn unequal_ranks_are_errors() {
    let (a, b) = (shape!(~ 0), shape!(~ 2 ~ 2));
    let message = "the ranks differ: ~ 0 has rank 1 and ~ 2 ~ 2 has rank 2";
    assert_eq!(a.intersection(&b).unwrap_err().to_string(), message);
    assert!(a.intersects(&b).is_err() && a.is_subshape_of(&b).is_err());
    assert!(a.difference(&b).is_err() && a.fuse(&b).is_err());
    assert!(Shape::subdivide([&a, &b]).is_err());
}

#[test]
fn adding_and_removing_axes() {
    assert_eq!(shape!().enlarge(range(1, 10, 1)), shape!(~ 1 10));
    assert_eq!(shape!(~ 1 3).enlarge(range(1, 4, 1)), shape!(~ 1 4 ~ 1 3));
    assert_eq!(shape!(~ 1 10).shrink(), Ok((shape!(), range(1, 10, 1))));
    assert_eq!(shape!(~ 1 10 ~ 0 2).shrink(), Ok((shape!(~ 2), range(1, 10, 1))));
    assert_eq!(shape!(~ 3).inflate(2), shape!(~ 3 ~ 1 ~ 1));
    let s = shape!(~ 1 ~ 2 ~ 3);
    assert_eq!([0, 1, 2].map(|n| s.prefix(n).unwrap()), [shape!(), shape!(~ 1), shape!(~ 1 ~ 2)]);
    assert_eq!([0, 1, 2].map(|n| s.suffix(n).unwrap()), [shape!(), shape!(~ 3), shape!(~ 2 ~ 3)]);
    assert!(s.prefix(4).is_err() && s.suffix(4).is_err() && shape!().shrink().is_err());
    let s = shape!(~ 2 ~ 3 ~ 4);
    assert_eq!(s.subseq(0..), Ok(s.clone()));
    assert_eq!(s.subseq(2..), Ok(shape!(~ 4)));
    assert_eq!(s.subseq(1..2), Ok(shape!(~ 3)));
    assert!(s.subseq(4..).is_err());
}

#[test]
fn splitting() {
    let s = shape!(~ 10 ~ 10);
    assert_eq!(s.split(0), Ok((shape!(~ 5 ~ 10), shape!(~ 5 10 ~ 10))));
    assert_eq!(s.split(1), Ok((shape!(~ 10 ~ 5), shape!(~ 10 ~ 5 10))));
    assert_eq!(s.split_at(0, 3), Ok((shape!(~ 3 ~ 10), shape!(~ 3 10 ~ 10))));
    assert!(s.split(2).is_err());
    let s = shape!(~ 2 9 2 ~ 2 9 2);
    assert_eq!(s.split_at(0, 3), Ok((shape!(~ 2 3 ~ 2 9 2), shape!(~ 4 9 2 ~ 2 9 2))));
    assert_eq!(s.split_at(1, 3), Ok((shape!(~ 2 9 2 ~ 2 3), shape!(~ 2 9 2 ~ 4 9 2))));
}

#[test]
fn subdividing() {
    assert_eq!(
        subdivide(&[shape!(~ 1 10), shape!(~ 2 20)]),
        [(shape!(~ 2 10), 3), (shape!(~ 1 2), 1), (shape!(~ 10 20), 2)].into()
    );
    assert_eq!(
        subdivide(&[shape!(~ 1 3 ~ 1 3), shape!(~ 1 2 ~ 1 2)]),
        [(shape!(~ 1 2 ~ 1 2), 3), (shape!(~ 1 2 ~ 2 3), 1), (shape!(~ 2 3 ~ 1 3), 1)].into()
    );
    assert_eq!(
        subdivide(&[shape!(~ 4), shape!(~ 2)]),
        [(shape!(~ 2), 3), (shape!(~ 2 4), 1)].into()
    );
    assert!(subdivide(&[]).is_empty() && subdivide(&[shape!(~ 0), shape!(~ 0)]).is_empty());
    let many: Vec<Shape> = (1..=100).map(|n| shape!(~ n)).collect();
    let pieces = Shape::subdivide(&many).unwrap();
    assert!(pieces.iter().all(|(piece, mask)| piece.size() == Ok(1) && mask.contains(99)));
}

#[test]
fn iteration_is_row_major() {
    let visited: Vec<_> = shape!(~ 1 3 ~ 3 5).iter().map(|point| point.to_vec()).collect();
    assert_eq!(visited, [[1, 3], [1, 4], [2, 3], [2, 4]]);
    assert_eq!((shape!().iter().count(), shape!(~ 2 ~ 0).iter().count()), (1, 0));
}

fn small_shapes() -> impl Strategy<Value = Shape> {
    [small_ranges(), small_ranges()].prop_map(Shape::from_iter)
}

proptest! {
    #[test]
    fn a_difference_holds_each_remaining_index_once(a in small_shapes(), b in small_shapes()) {
        let mut expected = points([&a]);
        expected.retain(|point| !b.contains(point));
        prop_assert_eq!(points(&a.difference(&b).unwrap()), expected);
    }

    #[test]
    fn a_subdivision_labels_each_index_once(shapes in prop::collection::vec(small_shapes(), 0..5)) {
        let mut expected: BTreeMap<Vec<i64>, u64> = BTreeMap::new();
        for (input, shape) in shapes.iter().enumerate() {
            shape.iter().for_each(|point| *expected.entry(point.to_vec()).or_default() |= 1 << input);
        }
        for (piece, mask) in subdivide(&shapes) {
            for point in &piece {
                prop_assert_eq!(expected.remove(&point[..]), Some(mask));
            }
        }
        prop_assert!(expected.is_empty());
    }
}
