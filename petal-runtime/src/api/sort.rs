//! Sorting along axis 0 by a Rust closure.

use std::{cmp::Ordering, slice::from_ref};

use rayon::prelude::*;

use super::{LazyArray, custom::routine};
use crate::{
    array::{Array, Element, Strided},
    error::Error,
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
    /// Orders the elements along axis 0, ascending, with NaNs last. See [`Self::sort_by`].
    #[track_caller]
    pub fn sort(&self) -> Self
    where
        T: PartialOrd,
    {
        let is_nan = |element: &T| element.partial_cmp(element).is_none();
        self.sort_by(move |a, b| a.partial_cmp(&b).unwrap_or_else(|| is_nan(&a).cmp(&is_nan(&b))))
    }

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
