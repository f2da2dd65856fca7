//! Sorting: numbers by size along any axis, and any elements by a Rust closure.

use std::{cmp::Ordering, slice::from_ref};

use rayon::prelude::*;

use super::{LazyArray, Ordered, custom::routine};
use crate::{
    array::{Array, Element, Strided},
    error::Error,
    graph::build,
};

/// What a comparison may return: an [`Ordering`], or whether the first element comes strictly
/// before the second.
pub trait Precedence {
    /// The order of the two, given a way to compare them the other way round.
    fn ordering(self, swapped: impl FnOnce() -> Self) -> Ordering;
}

impl Precedence for Ordering {
    #[inline]
    fn ordering(self, _: impl FnOnce() -> Self) -> Ordering {
        self
    }
}

impl Precedence for bool {
    #[inline]
    fn ordering(self, swapped: impl FnOnce() -> Self) -> Ordering {
        if self { Ordering::Less } else { swapped().cmp(&false) }
    }
}

fn sort_first_axis<T: Element>(
    array: &Strided,
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) -> Array<T> {
    let len = array.layout().dims[0].max(1);
    let mut lanes = array.view::<T>().t().as_standard_layout().into_owned();
    let elements = lanes.as_slice_mut().expect("the layout is standard");
    elements.par_chunks_mut(len).for_each(|lane| lane.par_sort_unstable_by(&compare));
    lanes.reversed_axes().into()
}

impl<T: Element> LazyArray<T> {
    /// Orders the elements along axis 0, separately for each index of the other axes.
    ///
    /// `compare` returns an [`Ordering`], or whether its first argument comes strictly before its
    /// second. The shape is kept. Elements that tie come out in no promised order.
    #[track_caller]
    pub fn sort_by<P: Precedence>(
        &self,
        compare: impl Fn(T, T) -> P + Send + Sync + 'static,
    ) -> Self {
        let sort = move |inputs: &[Strided]| {
            let compare = |a: &T, b: &T| compare(a.clone(), b.clone());
            sort_first_axis(&inputs[0], |a, b| compare(a, b).ordering(|| compare(b, a)))
        };
        Self::build(|at| {
            let value = self.value()?;
            value.shape().range(0).map_err(|error| Error::shape(error, at))?;
            routine("sort", from_ref(value), value.shape(), sort, at)
        })
    }
}

/// # Sorting numbers
///
/// Each line along the axis is sorted on its own, so rows do not move as units. The order is
/// ascending, with `-0.0` before `0.0` and NaNs last. The shape is kept.
impl<T: Ordered> LazyArray<T> {
    /// Sorts along axis 0.
    #[track_caller]
    pub fn sort(&self) -> Self {
        self.sort_axis(0)
    }

    /// Sorts along `axis`.
    #[track_caller]
    pub fn sort_axis(&self, axis: usize) -> Self {
        self.then(|value, at| build::sort(value, axis, at))
    }

    /// [`Self::argsort_axis`] along axis 0.
    #[track_caller]
    pub fn argsort(&self) -> LazyArray<i64> {
        self.argsort_axis(0)
    }

    /// Where along `axis` each element of the sorted array comes from, as a member of that axis's
    /// range. Elements that tie keep their order.
    #[track_caller]
    pub fn argsort_axis(&self, axis: usize) -> LazyArray<i64> {
        self.then(|value, at| build::argsort(value, axis, at))
    }
}
