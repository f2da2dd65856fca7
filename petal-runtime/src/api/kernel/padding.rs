//! Boundary modes and divided subscripts without index arithmetic: the extents that reads cover
//! in, one fuse out.
//!
//! The fuse is the array continued beyond its ends by shifted, reflected or repeated pieces, and
//! stretched by interleaving for a subscript such as `i / 2`. Reads of it are affine, and lowering
//! cuts the kernel at its seams, so the interior is an ordinary stencil.

use std::sync::Arc;

use super::tape::Boundary;
use crate::{
    graph::{ArrayType, Form, Kind, Piece, Read, build::check_count},
    index::{Affine, Point, Range, Shape},
};

/// Beyond this many segments along one axis, or pieces in all, a gather is cheaper.
const MAX_SEGMENTS: usize = 24;
const MAX_PIECES: usize = 256;

/// A padded axis may be stored, so it is at most this many times as long, plus a margin.
const MAX_GROWTH: i64 = 16;
const MARGIN: i64 = 1024;

/// The numbers `low..=high`, which are positions of an axis once they are divided by `divisor`
/// and brought back within its ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub low: i64,
    pub high: i64,
    pub divisor: i64,
    /// `None` if the positions stay within the ends.
    pub boundary: Option<Boundary>,
}

/// Positions of the padded axis that come from `start`, `start + step` and so on.
#[derive(Clone, Copy)]
struct Segment {
    region: Range,
    start: i64,
    step: i64,
}

impl Extent {
    /// Whether the array itself serves these positions.
    pub fn is_direct(&self) -> bool {
        self.divisor == 1 && self.boundary.is_none()
    }

    /// An extent that serves both, if they continue the axis in the same way.
    fn merge(self, other: Self) -> Option<Self> {
        let is_clash = self.boundary.zip(other.boundary).is_some_and(|(a, b)| a != b);
        (self.divisor == other.divisor && !is_clash).then(|| Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            divisor: self.divisor,
            boundary: self.boundary.or(other.boundary),
        })
    }

    /// The source of `position`, the step from there on, and for how many positions that holds.
    fn run(&self, position: i64, len: i64) -> (i64, i64, i64) {
        match self.boundary {
            _ if len == 1 => (0, 0, i64::MAX),
            Some(Boundary::Clamp) if position < 0 => (0, 0, position.saturating_neg()),
            Some(Boundary::Clamp) if position >= len => (len - 1, 0, i64::MAX),
            Some(Boundary::Mirror) => {
                let period = 2 * (len - 1);
                match position.rem_euclid(period) {
                    phase if phase < len => (phase, 1, len - phase),
                    phase => (period - phase, -1, period - phase),
                }
            }
            _ => (position.rem_euclid(len), 1, len - position.rem_euclid(len)),
        }
    }

    /// A few disjoint segments that cover the extent, on an axis of `len` positions.
    fn segments(&self, len: i64) -> Option<Vec<Segment>> {
        let Self { low, high, divisor, .. } = *self;
        let longest = len.saturating_mul(MAX_GROWTH).saturating_add(MARGIN);
        let span = high.checked_sub(low).filter(|&span| span < longest)? + 1;
        let mut segments = Vec::new();
        let mut done = 0;
        while done < span {
            let (position, residue) =
                ((low + done).div_euclid(divisor), (low + done).rem_euclid(divisor));
            let (start, step, count) = self.run(position, len);
            let end = done + (count.saturating_mul(divisor) - residue).min(span - done);
            for lag in 0..divisor.min(end - done) {
                let region = Range::new(done + lag, end, divisor).ok()?;
                let start = if lag >= divisor - residue { start + step } else { start };
                segments.push(Segment {
                    region,
                    start,
                    step: if region.len() > 1 { step } else { 0 },
                });
                if segments.len() > MAX_SEGMENTS {
                    return None;
                }
            }
            done = end;
        }
        Some(segments)
    }
}

/// An array continued to an [`Extent`] along each axis.
pub(super) struct Padding {
    extents: Vec<Extent>,
    segments: Vec<Vec<Segment>>,
}

impl Padding {
    /// The padding of an array of `shape`, unless it takes too many pieces or elements.
    pub fn new(extents: Vec<Extent>, shape: &Shape) -> Option<Self> {
        let axes = extents.iter().zip(shape.ranges());
        let segments: Vec<_> = axes
            .map(|(extent, range)| extent.segments(range.len() as i64))
            .collect::<Option<_>>()?;
        let pieces =
            segments.iter().try_fold(1usize, |count, axis| count.checked_mul(axis.len()))?;
        let padding = Self { extents, segments };
        let is_countable = check_count(&padding.shape()).is_ok();
        (pieces <= MAX_PIECES && is_countable).then_some(padding)
    }

    /// A padding that also serves `extents`.
    pub fn widened(&self, extents: &[Extent], shape: &Shape) -> Option<Self> {
        let merged = self.extents.iter().zip(extents).map(|(own, &other)| own.merge(other));
        Self::new(merged.collect::<Option<_>>()?, shape)
    }

    /// The number that position 0 of an axis stands for.
    pub fn origin(&self, axis: usize) -> i64 {
        self.extents[axis].low
    }

    fn shape(&self) -> Shape {
        let len = |extent: &Extent| extent.high.abs_diff(extent.low) as usize + 1;
        Shape::from_dimensions(&self.extents.iter().map(len).collect::<Vec<_>>())
    }

    /// The fuse, whose one input is the array.
    pub fn form(&self, array: &ArrayType) -> Arc<Form> {
        let counts: Vec<usize> = self.segments.iter().map(Vec::len).collect();
        let piece = |choice: Point| {
            let chosen = || self.segments.iter().zip(&choice).map(|(axis, &at)| axis[at as usize]);
            let map = Affine::diagonal(chosen().map(|segment| (segment.start, segment.step)));
            let region = chosen().map(|segment| segment.region).collect();
            Piece { region, read: Read { input: 0, map } }
        };
        let pieces = Shape::from_dimensions(&counts).iter().map(piece).collect();
        Form::new(Kind::Fuse(pieces), [ArrayType { shape: self.shape(), dtype: array.dtype }])
    }
}
