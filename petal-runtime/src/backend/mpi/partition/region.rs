//! Who holds which positions: an array's dims in, each rank's box of it out.
//!
//! A *region* is a [`Shape`] whose members are positions, not indices.

use std::ops;

use crate::{
    graph::ArrayType,
    index::{Range, Shape},
    lower::volume,
};

/// An axis is long enough to split if it gives each rank this many positions.
const LEAST_ROWS: usize = 8;
/// Two regions become one if their hull is at most this much larger than they and a few elements are.
const SLACK: f64 = 1.1;
const FEW: f64 = 16.0;
/// The most regions of one array that a rank computes apart.
const MAX_REGIONS: usize = 8;

/// One rank among several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub rank: usize,
    pub ranks: usize,
}

impl Seat {
    /// The seat of every rank, in order.
    pub fn all(self) -> impl Iterator<Item = Self> {
        (0..self.ranks).map(move |rank| Self { rank, ..self })
    }

    /// Its even share of `len` positions. Where there are too few, the last ranks get none.
    pub fn share(self, len: usize) -> ops::Range<usize> {
        let parts = self.ranks.min(len).max(1);
        let seam = |rank: usize| (rank.min(parts) as u128 * len as u128 / parts as u128) as usize;
        seam(self.rank)..seam(self.rank + 1)
    }
}

/// Where the elements of a stored array are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spread {
    /// Every rank has them all.
    Whole,
    /// Each rank has a row-major *slab*: its share of this axis, and all of the others.
    Along(usize),
}

impl Spread {
    /// The spread of an array that has no reason to follow another. Outer axes keep rows long.
    pub fn natural(array: &ArrayType, ranks: usize, small: usize) -> Self {
        Self::by_dims(&array.dims(), ranks, small).if_it_travels(array)
    }

    /// Only Rust code may copy an opaque element, so an array of them is never split.
    pub(super) fn if_it_travels(self, array: &ArrayType) -> Self {
        array.dtype.prim().map_or(Self::Whole, |_| self)
    }

    /// As [`Self::natural`], for numbers.
    pub(super) fn by_dims(dims: &[usize], ranks: usize, small: usize) -> Self {
        let axis = (0..dims.len()).find(|&axis| Self::suits(dims, axis, ranks));
        axis.filter(|_| volume(dims) >= small.max(1) as f64).map_or(Self::Whole, Self::Along)
    }

    /// Whether an axis gives every rank enough, or no other would do better.
    pub(super) fn suits(dims: &[usize], axis: usize, ranks: usize) -> bool {
        dims[axis] >= LEAST_ROWS * ranks || dims.iter().all(|&len| len <= dims[axis])
    }

    /// The spread of such arrays, stacked along a new axis 0.
    pub fn stacked(self) -> Self {
        match self {
            Self::Whole => Self::Whole,
            Self::Along(axis) => Self::Along(axis + 1),
        }
    }

    /// The row-major numbers of the elements that one rank holds, in runs without gaps.
    pub fn runs(
        self,
        dims: &[usize],
        seat: Seat,
    ) -> impl ExactSizeIterator<Item = ops::Range<usize>> + use<> {
        let count = |dims: &[usize]| dims.iter().product::<usize>();
        let (runs, len, share, row) = match self {
            Self::Whole => (1, 1, 0..1, count(dims)),
            Self::Along(axis) => {
                (count(&dims[..axis]), dims[axis], seat.share(dims[axis]), count(&dims[axis + 1..]))
            }
        };
        (0..runs).map(move |run| (run * len + share.start) * row..(run * len + share.end) * row)
    }

    /// The positions that one rank holds.
    pub fn region(self, dims: &[usize], seat: Seat) -> Shape {
        let whole = Shape::from_dimensions(dims);
        match self {
            Self::Whole => whole,
            Self::Along(axis) => with_span(&whole, axis, seat.share(dims[axis])),
        }
    }
}

/// `region`, with these positions on one axis.
pub(super) fn with_span(region: &Shape, axis: usize, span: ops::Range<usize>) -> Shape {
    let range = Range::upto(span.end).select(span, 1);
    region.with_range(axis, range).expect("the region has this axis")
}

pub(super) fn size(region: &Shape) -> f64 {
    region.ranges().iter().map(|range| range.len() as f64).product()
}

/// The positions that two regions of one array share, if there are any.
pub(super) fn common(a: &Shape, b: &Shape) -> Option<Shape> {
    a.intersection(b).ok().filter(|common| !common.is_empty())
}

pub(super) fn covers(outer: &Shape, inner: &Shape) -> bool {
    matches!(inner.is_subshape_of(outer), Ok(true))
}

/// A region that covers both. Two single rows do not make a lattice, which nothing else would fit.
pub(super) fn hull(a: &Shape, b: &Shape) -> Shape {
    let fuse = |(a, b): (&Range, &Range)| match a.fuse(b) {
        both if a.len() > 1 || b.len() > 1 => both,
        both => {
            Range::upto(both.greatest() as usize + 1).select(both.first() as usize..usize::MAX, 1)
        }
    };
    a.ranges().iter().zip(b.ranges()).map(fuse).collect()
}

/// A few regions such that each of `regions` lies within one. The far side of a periodic grid stays
/// apart from the near side.
pub(super) fn merged(mut regions: Vec<Shape>) -> Vec<Shape> {
    // Ties are broken too, so that the order in which regions were wanted does not matter.
    fn key(region: &Shape) -> impl Iterator<Item = (i64, i64, usize)> {
        region.ranges().iter().map(|it| (it.first(), it.stride(), it.len()))
    }
    regions.sort_by(|a, b| size(b).total_cmp(&size(a)).then_with(|| key(a).cmp(key(b))));
    let mut kept: Vec<Shape> = Vec::new();
    for mut region in regions {
        loop {
            let growth = |other: &Shape| {
                let shared = common(other, &region).map_or(0.0, |it| size(&it));
                size(&hull(other, &region)) / (size(other) + size(&region) - shared + FEW)
            };
            let nearest = kept.iter().map(growth).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            match nearest {
                Some((at, growth)) if growth <= SLACK || kept.len() == MAX_REGIONS => {
                    region = hull(&kept.remove(at), &region);
                }
                _ => break kept.push(region),
            }
        }
    }
    kept
}
