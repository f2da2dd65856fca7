//! [`Shape`]: a Cartesian product of ranges, its parts, and its indices.
//!
//! The set algebra of shapes is in `sets.rs`.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::limits::check_rank;
use super::{Range, ShapeError, copied};

/// The number of indices along each axis.
pub type Dims = SmallVec<[usize; 4]>;

/// One index of a shape: a member of each of its ranges.
pub type Point = SmallVec<[i64; 4]>;

/// A list of ranges, one for each axis, that stands for their Cartesian product.
///
/// Shapes compare and hash as sets of indices, so all empty shapes of one rank are equal; compare
/// [`Shape::ranges`] to tell them apart. `Display` prints the syntax of `shape!`.
///
/// A shape made from bad arguments, such as a step of 0, is *failed*: it has no indices,
/// [`Shape::check`] returns the error, and any array made with it fails with that error.
#[derive(Default)]
pub struct Shape {
    ranges: SmallVec<[Range; 4]>,
    failure: Option<Arc<ShapeError>>,
}

impl Clone for Shape {
    #[inline]
    fn clone(&self) -> Shape {
        Shape { ranges: copied(&self.ranges, Range::EMPTY), failure: self.failure.clone() }
    }
}

impl Shape {
    /// The shape of rank 0, whose one index is the empty tuple.
    #[inline]
    pub fn scalar() -> Shape {
        Shape::default()
    }

    /// The shape whose axes count from 0 and have these lengths.
    pub fn from_dimensions(dimensions: &[usize]) -> Shape {
        let ranges = dimensions.iter().map(|&len| Range::from_parts(0, 1, len));
        ranges.collect::<Result<Shape, _>>().unwrap_or_else(Shape::failed)
    }

    #[inline]
    fn of(ranges: SmallVec<[Range; 4]>) -> Shape {
        match check_rank(ranges.len()) {
            Ok(()) => Shape { ranges, failure: None },
            Err(error) => Shape::failed(error),
        }
    }

    #[cold]
    pub(crate) fn failed(error: ShapeError) -> Shape {
        Shape { ranges: smallvec![Range::EMPTY], failure: Some(Arc::new(error)) }
    }

    /// The error that this shape carries, if it is failed.
    #[inline]
    pub fn check(&self) -> Result<(), ShapeError> {
        self.failure.as_deref().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.ranges.len()
    }

    /// The range of each axis.
    #[inline]
    pub fn ranges(&self) -> &[Range] {
        &self.ranges
    }

    /// The range of one axis.
    pub fn range(&self, axis: usize) -> Result<Range, ShapeError> {
        self.check()?;
        let missing = || ShapeError::NoSuchAxis { axis, shape: Box::new(self.clone()) };
        self.ranges.get(axis).copied().ok_or_else(missing)
    }

    /// The length of each range.
    #[inline]
    pub fn dimensions(&self) -> Dims {
        match self.ranges() {
            ranges if ranges.len() > 4 => ranges.iter().map(Range::len).collect(),
            ranges => {
                let padded = std::array::from_fn(|axis| ranges.get(axis).map_or(0, Range::len));
                Dims::from_buf_and_len(padded, ranges.len())
            }
        }
    }

    /// The number of indices. Fails if it does not fit a `usize`.
    #[inline]
    pub fn size(&self) -> Result<usize, ShapeError> {
        self.check()?;
        match self.ranges.iter().try_fold(1usize, |size, range| size.checked_mul(range.len())) {
            Some(size) => Ok(size),
            None if self.is_empty() => Ok(0),
            None => Err(ShapeError::SizeOverflow { shape: Box::new(self.clone()) }),
        }
    }

    /// Whether there are no indices, because some range is empty.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ranges.iter().any(Range::is_empty)
    }

    /// Whether `index` is one of the indices.
    pub fn contains(&self, index: &[i64]) -> bool {
        index.len() == self.rank() && self.ranges.iter().zip(index).all(|(r, &i)| r.contains(i))
    }

    /// Compares sizes, then ranks, then dimensions. Unequal shapes can tie.
    pub fn is_less_than(&self, other: &Shape) -> Result<bool, ShapeError> {
        let key = |shape: &Shape| Ok((shape.size()?, shape.rank(), shape.dimensions()));
        Ok(key(self)? < key(other)?)
    }

    /// This shape with another range in one axis.
    pub fn with_range(&self, axis: usize, range: Range) -> Result<Shape, ShapeError> {
        self.range(axis)?;
        let mut shape = self.clone();
        shape.ranges[axis] = range;
        Ok(shape)
    }

    /// Halves one axis, as [`Range::split`] does.
    pub fn split(&self, axis: usize) -> Result<(Shape, Shape), ShapeError> {
        let (low, high) = self.range(axis)?.split();
        Ok((self.with_range(axis, low)?, self.with_range(axis, high)?))
    }

    /// Cuts one axis, as [`Range::split_at`] does.
    pub fn split_at(&self, axis: usize, position: i64) -> Result<(Shape, Shape), ShapeError> {
        let (low, high) = self.range(axis)?.split_at(position)?;
        Ok((self.with_range(axis, low)?, self.with_range(axis, high)?))
    }

    /// This shape with `range` as a new first axis.
    pub fn enlarge(&self, range: Range) -> Shape {
        if self.failure.is_some() {
            return self.clone();
        }
        [range].iter().chain(self.ranges()).copied().collect()
    }

    /// This shape without its first axis, and the range of that axis.
    pub fn shrink(&self) -> Result<(Shape, Range), ShapeError> {
        let first = self.range(0)?;
        Ok((self.subseq(1..)?, first))
    }

    /// This shape with `count` more axes at the end, each holding only 0.
    pub fn inflate(&self, count: usize) -> Shape {
        match self.check().and_then(|()| check_rank(self.rank().saturating_add(count))) {
            Ok(()) => {
                let added = std::iter::repeat_n(Range::upto(1), count);
                self.ranges.iter().copied().chain(added).collect()
            }
            Err(error) => Shape::failed(error),
        }
    }

    /// The first `count` axes.
    pub fn prefix(&self, count: usize) -> Result<Shape, ShapeError> {
        self.axes(0, count)
    }

    /// The last `count` axes.
    pub fn suffix(&self, count: usize) -> Result<Shape, ShapeError> {
        self.axes(self.rank() as i128 - count as i128, self.rank())
    }

    /// The given axes, as in `shape.subseq(1..3)`.
    pub fn subseq(&self, axes: impl RangeBounds<usize>) -> Result<Shape, ShapeError> {
        let start = match axes.start_bound() {
            Bound::Included(&axis) => axis as i128,
            Bound::Excluded(&axis) => axis as i128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match axes.end_bound() {
            Bound::Included(&axis) => axis.saturating_add(1),
            Bound::Excluded(&axis) => axis,
            Bound::Unbounded => self.rank(),
        };
        self.axes(start, end)
    }

    fn axes(&self, start: i128, end: usize) -> Result<Shape, ShapeError> {
        self.check()?;
        let ranges = usize::try_from(start).ok().and_then(|start| self.ranges.get(start..end));
        let missing = || ShapeError::NoSuchAxes { start, end, shape: Box::new(self.clone()) };
        ranges.map(Shape::from).ok_or_else(missing)
    }

    /// The indices in row-major order: the last axis varies fastest.
    pub fn iter(&self) -> Points {
        let next = (!self.is_empty()).then(|| self.ranges.iter().map(Range::first).collect());
        Points { ranges: self.ranges.clone(), next }
    }
}

impl FromIterator<Range> for Shape {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Range>>(ranges: I) -> Shape {
        Shape::of(ranges.into_iter().collect())
    }
}

impl From<&[Range]> for Shape {
    #[inline]
    fn from(ranges: &[Range]) -> Shape {
        Shape::of(copied(ranges, Range::EMPTY))
    }
}

impl From<Range> for Shape {
    fn from(range: Range) -> Shape {
        Shape::from_iter([range])
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Shape) -> bool {
        self.rank() == other.rank()
            && (self.ranges == other.ranges || (self.is_empty() && other.is_empty()))
            && self.failure == other.failure
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        if self.is_empty() { self.rank().hash(state) } else { self.ranges.hash(state) }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.failure, self.ranges()) {
            (Some(error), _) => write!(f, "<failed shape: {error}>"),
            (None, []) => f.write_str("~*"),
            (None, [first, rest @ ..]) => {
                write!(f, "{first}")?;
                rest.iter().try_for_each(|range| write!(f, " {range}"))
            }
        }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The indices of a [`Shape`], in row-major order.
#[derive(Clone, Debug)]
pub struct Points {
    ranges: SmallVec<[Range; 4]>,
    next: Option<Point>,
}

impl Iterator for Points {
    type Item = Point;

    fn next(&mut self) -> Option<Point> {
        let next = self.next.as_mut()?;
        let current = Point::from_slice(next);
        for (component, range) in next.iter_mut().zip(&self.ranges).rev() {
            if *component < range.greatest() {
                *component += range.stride();
                return Some(current);
            }
            *component = range.first();
        }
        self.next = None;
        Some(current)
    }
}

impl IntoIterator for &Shape {
    type Item = Point;
    type IntoIter = Points;

    fn into_iter(self) -> Points {
        self.iter()
    }
}
