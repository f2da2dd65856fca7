//! Matrix products and running folds.

use super::{IntoLazy, LazyArray, Number, convert::value_of};
use crate::graph::{Fold, build};

/// # Products and running sums
impl<T: Number> LazyArray<T> {
    /// The matrix product, which sums over this array's last axis and `other`'s last but one.
    ///
    /// Those two need the same range. A vector on the left is a row, and one on the right a column;
    /// the result has no axis for either. Axes before the last two are a batch, and broadcast.
    #[track_caller]
    pub fn matmul(&self, other: impl IntoLazy<Elem = T>) -> Self {
        Self::build(|at| Ok(build::matmul(self.value()?, &value_of(other, at)?, at)?))
    }

    /// At each index, the sum of the elements along `axis` up to and including it.
    ///
    /// Floats are added in blocks, which is about as accurate as pairwise summation and does not
    /// depend on the number of threads. Integers wrap.
    #[track_caller]
    pub fn cumsum_axis(&self, axis: usize) -> Self {
        self.then(|value, at| build::cumulate(Fold::Sum, value, axis, at))
    }

    /// At each index, the product of the elements along `axis` up to and including it.
    #[track_caller]
    pub fn cumprod_axis(&self, axis: usize) -> Self {
        self.then(|value, at| build::cumulate(Fold::Product, value, axis, at))
    }
}
