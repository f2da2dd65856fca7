//! Where each element of an array lies: a position in, an offset from the first element out.

use ndarray::{ArrayRef, Dimension};
use smallvec::SmallVec;

use super::Dims;
use crate::index::copied;

/// For each axis, the signed distance between neighbouring elements, counted in elements.
pub type Strides = SmallVec<[isize; 4]>;

/// The size and the stride of each axis.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// How many positions each axis has.
    pub dims: Dims,
    /// How far apart they lie.
    pub strides: Strides,
}

/// Every compute clones layouts, and `SmallVec` does so slowly, through an iterator.
impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { dims: copied(&self.dims, 0), strides: copied(&self.strides, 0) }
    }
}

impl Layout {
    /// The layout without gaps in which the last axis varies fastest.
    pub fn row_major(dims: impl AsRef<[usize]>) -> Self {
        let dims = Dims::from_slice(dims.as_ref());
        let mut strides = Strides::from_elem(0, dims.len());
        let mut step = 1isize;
        for (stride, &dim) in strides.iter_mut().zip(&dims).rev() {
            *stride = step;
            // Dimensions that overflow are refused when storage is asked for.
            step = step.wrapping_mul(dim as isize);
        }
        Self { dims, strides }
    }

    /// The layout of an ndarray array.
    pub fn of<T, D: Dimension>(array: &ArrayRef<T, D>) -> Self {
        Self {
            dims: Dims::from_slice(array.shape()),
            strides: Strides::from_slice(array.strides()),
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements, or `usize::MAX` if there are more.
    #[inline]
    pub fn len(&self) -> usize {
        self.dims.iter().fold(1, |len, &dim| len.saturating_mul(dim))
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// Whether the elements lie as in [`Layout::row_major`]. Strides never stepped along are free.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        let mut step = 1isize;
        self.is_empty()
            || self.dims.iter().zip(&self.strides).rev().all(|(&dim, &stride)| {
                let fits = dim == 1 || stride == step;
                step = step.wrapping_mul(dim as isize);
                fits
            })
    }

    /// Whether it has two axes, and would be row-major with them swapped.
    pub(crate) fn is_transposed_matrix(&self) -> bool {
        matches!((&*self.dims, &*self.strides), (&[height, _], &[1, across]) if across == height as isize)
    }
}

/// The number of elements, unless the non-zero dimensions multiply past `isize::MAX` (invariant 4).
pub(super) fn checked_len(dims: &[usize]) -> Option<usize> {
    let product = dims.iter().try_fold(1usize, |product, &dim| product.checked_mul(dim.max(1)))?;
    isize::try_from(product).ok()?;
    Some(if dims.contains(&0) { 0 } else { product })
}
