//! Integer affine maps between positions: how every stage after the API addresses elements.

use std::fmt;

use smallvec::{SmallVec, smallvec};

/// A map `x -> offset + matrix * x` from the positions of one box to those of another.
///
/// Positions count from 0 along each axis, whatever the indices of the array's shape are.
/// Arithmetic wraps: a map is only applied inside a box whose image fits an `i64`, and there the
/// wrapped result is the true one.
#[derive(PartialEq, Eq, Hash)]
pub struct Affine {
    inputs: usize,
    /// For each output, its offset and then one coefficient for each input.
    cells: SmallVec<[i64; 12]>,
}

/// Planning clones many maps, and a `SmallVec` by itself would clone cell by cell.
impl Clone for Affine {
    #[inline]
    fn clone(&self) -> Self {
        Self { inputs: self.inputs, cells: SmallVec::from_slice(&self.cells) }
    }
}

impl Affine {
    /// The map that sends every position to the origin.
    pub fn zero(inputs: usize, outputs: usize) -> Self {
        Self { inputs, cells: smallvec![0; outputs * (inputs + 1)] }
    }

    /// The map that changes nothing.
    pub fn identity(rank: usize) -> Self {
        Self::selecting(rank, 0..rank)
    }

    /// The map whose outputs are the listed inputs.
    pub fn selecting(inputs: usize, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut map = Self::zero(inputs, 0);
        for axis in axes {
            map.push(0, (0..inputs).map(|input| i64::from(input == axis)));
        }
        map
    }

    /// The map that sends each axis to `offset + scale * x`, given `(offset, scale)` pairs.
    pub fn diagonal(axes: impl ExactSizeIterator<Item = (i64, i64)>) -> Self {
        let mut map = Self::zero(axes.len(), axes.len());
        for (axis, (offset, scale)) in axes.enumerate() {
            *map.offset_mut(axis) = offset;
            map.row_mut(axis)[axis] = scale;
        }
        map
    }

    /// Appends an output, which needs one coefficient for each input.
    pub fn push(&mut self, offset: i64, coefficients: impl IntoIterator<Item = i64>) {
        self.cells.push(offset);
        self.cells.extend(coefficients);
        debug_assert!(self.cells.len().is_multiple_of(self.inputs + 1));
    }

    /// The rank of the positions that go in.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The rank of the positions that come out.
    pub fn outputs(&self) -> usize {
        self.cells.len() / (self.inputs + 1)
    }

    /// The value of one output at the origin.
    pub fn offset(&self, output: usize) -> i64 {
        self.cells[output * (self.inputs + 1)]
    }

    /// See [`Self::offset`].
    pub fn offset_mut(&mut self, output: usize) -> &mut i64 {
        &mut self.cells[output * (self.inputs + 1)]
    }

    /// The coefficients of one output.
    pub fn row(&self, output: usize) -> &[i64] {
        &self.cells[output * (self.inputs + 1) + 1..][..self.inputs]
    }

    /// See [`Self::row`].
    pub fn row_mut(&mut self, output: usize) -> &mut [i64] {
        &mut self.cells[output * (self.inputs + 1) + 1..][..self.inputs]
    }

    /// Each output's offset and coefficients.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (i64, &[i64])> {
        self.cells.chunks_exact(self.inputs + 1).map(|row| (row[0], &row[1..]))
    }

    /// The inputs that one output depends on, each with its coefficient.
    pub fn terms(&self, output: usize) -> impl Iterator<Item = (usize, i64)> + '_ {
        self.row(output).iter().copied().enumerate().filter(|&(_, scale)| scale != 0)
    }

    /// Whether any output depends on this input.
    pub fn uses(&self, input: usize) -> bool {
        self.rows().any(|(_, row)| row[input] != 0)
    }

    /// The image of one position.
    pub fn apply<'a>(&'a self, position: &'a [i64]) -> impl Iterator<Item = i64> + 'a {
        self.rows().map(move |(offset, row)| {
            row.iter()
                .zip(position)
                .fold(offset, |sum, (a, x)| sum.wrapping_add(a.wrapping_mul(*x)))
        })
    }

    /// The map that applies `first`, and then this one.
    pub fn after(&self, first: &Self) -> Self {
        debug_assert_eq!(self.inputs, first.outputs());
        let width = first.inputs + 1;
        let mut cells: SmallVec<[i64; 12]> = smallvec![0; self.outputs() * width];
        for ((offset, row), cells) in self.rows().zip(cells.chunks_exact_mut(width)) {
            cells[0] = offset;
            for (&scale, inner) in row.iter().zip(first.cells.chunks_exact(width)) {
                if scale != 0 {
                    for (cell, &term) in cells.iter_mut().zip(inner) {
                        *cell = cell.wrapping_add(scale.wrapping_mul(term));
                    }
                }
            }
        }
        Self { inputs: first.inputs, cells }
    }

    /// Drops the coefficients of axes with one position, so that maps equal on the box are equal.
    #[must_use]
    pub fn normalized(mut self, extents: &[usize]) -> Self {
        for row in self.cells.chunks_exact_mut(self.inputs + 1) {
            for (scale, &extent) in row[1..].iter_mut().zip(extents) {
                if extent <= 1 {
                    *scale = 0;
                }
            }
        }
        self
    }

    /// The least and greatest value of one output over a box that is not empty.
    pub fn bounds(&self, output: usize, extents: &[usize]) -> std::ops::RangeInclusive<i64> {
        let (mut least, mut greatest) = (self.offset(output), self.offset(output));
        for (&scale, &extent) in self.row(output).iter().zip(extents) {
            let reach = scale.saturating_mul(extent as i64 - 1);
            least = least.saturating_add(reach.min(0));
            greatest = greatest.saturating_add(reach.max(0));
        }
        least..=greatest
    }

    /// Whether the box `extents` lands inside the box `dims`.
    pub fn maps_into(&self, extents: &[usize], dims: &[usize]) -> bool {
        let inside = |(output, &len): (usize, &usize)| {
            let bounds = self.bounds(output, extents);
            *bounds.start() >= 0 && (*bounds.end() as usize) < len
        };
        (self.inputs, self.outputs()) == (extents.len(), dims.len())
            && (extents.contains(&0) || dims.iter().enumerate().all(inside))
    }
}

/// Prints subscripts such as `[i0 + 1, 2*i1]`.
impl fmt::Display for Affine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subscript = |output: usize| {
            let term = |(input, scale): (usize, i64)| match scale {
                1 => format!("i{input}"),
                _ => format!("{scale}*i{input}"),
            };
            let mut terms: Vec<String> = self.terms(output).map(term).collect();
            if self.offset(output) != 0 || terms.is_empty() {
                terms.push(self.offset(output).to_string());
            }
            terms.join(" + ").replace("+ -", "- ")
        };
        write!(f, "[{}]", (0..self.outputs()).map(subscript).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Affine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
