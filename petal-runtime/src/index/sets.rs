//! The set algebra of shapes: inclusion, intersection, difference, hull and subdivision.
//!
//! Every operation here fails on shapes of unequal rank, and on failed shapes.

use smallvec::SmallVec;

use super::limits::check_pieces;
use super::{Range, Shape, ShapeError};

impl Shape {
    /// The two ranges of each axis.
    fn paired<'a>(
        &'a self,
        other: &'a Shape,
    ) -> Result<impl Iterator<Item = (&'a Range, &'a Range)>, ShapeError> {
        self.check()?;
        other.check()?;
        if self.rank() != other.rank() {
            let (left, right) = (Box::new(self.clone()), Box::new(other.clone()));
            return Err(ShapeError::RankMismatch { left, right });
        }
        Ok(self.ranges().iter().zip(other.ranges()))
    }

    /// Whether every index is also one of `other`.
    pub fn is_subshape_of(&self, other: &Shape) -> Result<bool, ShapeError> {
        Ok(self.paired(other)?.all(|(a, b)| a.is_subrange_of(b)) || self.is_empty())
    }

    /// Whether the two have an index in common.
    pub fn intersects(&self, other: &Shape) -> Result<bool, ShapeError> {
        Ok(self.paired(other)?.all(|(a, b)| a.intersects(b)))
    }

    /// The indices that the two have in common, axis by axis.
    pub fn intersection(&self, other: &Shape) -> Result<Shape, ShapeError> {
        Ok(self.paired(other)?.map(|(a, b)| a.intersection(b)).collect())
    }

    /// Disjoint, non-empty shapes that together hold the indices that `other` lacks.
    ///
    /// Outer axes are cut first, so rows stay as long as they can.
    pub fn difference(&self, other: &Shape) -> Result<Vec<Shape>, ShapeError> {
        let common = self.intersection(other)?;
        if common.is_empty() {
            return Ok(if self.is_empty() { Vec::new() } else { vec![self.clone()] });
        }
        let mut pieces = Vec::new();
        let mut rest = self.clone();
        for (axis, (whole, kept)) in self.paired(&common)?.enumerate() {
            for range in whole.difference(kept)? {
                pieces.push(rest.with_range(axis, range)?);
            }
            check_pieces(pieces.len())?;
            rest = rest.with_range(axis, *kept)?;
        }
        Ok(pieces)
    }

    /// The smallest shape that includes both. If both are empty, that is `self`.
    pub fn fuse(&self, other: &Shape) -> Result<Shape, ShapeError> {
        let pairs = self.paired(other)?;
        Ok(if other.is_empty() {
            self.clone()
        } else if self.is_empty() {
            other.clone()
        } else {
            pairs.map(|(a, b)| a.fuse(b)).collect()
        })
    }

    /// The smallest shape that includes all of one or more `shapes`.
    pub fn fuse_all<'a>(shapes: impl IntoIterator<Item = &'a Shape>) -> Result<Shape, ShapeError> {
        let mut shapes = shapes.into_iter();
        let first = shapes.next().ok_or(ShapeError::NoShapes)?;
        first.check()?;
        shapes.try_fold(first.clone(), |hull, shape| hull.fuse(shape))
    }

    /// Cuts the union of `shapes` into disjoint, non-empty pieces, each wholly inside or wholly
    /// outside every input, and says for each which inputs include it.
    pub fn subdivide<'a>(
        shapes: impl IntoIterator<Item = &'a Shape>,
    ) -> Result<Vec<(Shape, InputMask)>, ShapeError> {
        let mut pieces: Vec<(Shape, InputMask)> = Vec::new();
        let mut first = None;
        for (input, shape) in shapes.into_iter().enumerate() {
            // Checks the rank even while there are no pieces to compare with.
            first.get_or_insert(shape).intersects(shape)?;
            let mut uncovered = if shape.is_empty() { Vec::new() } else { vec![shape.clone()] };
            let mut outside = Vec::new();
            for (piece, mask) in &mut pieces {
                if piece.intersects(shape)? {
                    let cut = piece.difference(shape)?;
                    outside.extend(cut.into_iter().map(|part| (part, mask.clone())));
                    uncovered = remove_from_each(&uncovered, piece)?;
                    *piece = piece.intersection(shape)?;
                    *mask = mask.with(input);
                }
            }
            pieces.append(&mut outside);
            pieces
                .extend(uncovered.into_iter().map(|part| (part, InputMask::default().with(input))));
            check_pieces(pieces.len())?;
        }
        Ok(pieces)
    }
}

fn remove_from_each(shapes: &[Shape], hole: &Shape) -> Result<Vec<Shape>, ShapeError> {
    let mut rest = Vec::new();
    for shape in shapes {
        rest.append(&mut shape.difference(hole)?);
        check_pieces(rest.len())?;
    }
    Ok(rest)
}

/// A bit mask of any length: bit `n` says that input `n` of [`Shape::subdivide`] includes a piece.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct InputMask {
    /// The numbers of the set bits, ascending.
    inputs: SmallVec<[usize; 4]>,
}

impl InputMask {
    /// Adds an input greater than all those present.
    fn with(&self, input: usize) -> InputMask {
        InputMask { inputs: self.inputs.iter().copied().chain([input]).collect() }
    }

    /// Whether bit `input` is set.
    pub fn contains(&self, input: usize) -> bool {
        self.inputs.binary_search(&input).is_ok()
    }

    /// The numbers of the set bits, ascending.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    /// The mask as a number, unless a bit beyond the 64th is set.
    pub fn to_u64(&self) -> Option<u64> {
        self.inputs.iter().try_fold(0, |bits, &input| (input < 64).then(|| bits | 1 << input))
    }
}
