//! Sorting: numbers and text along any axis, and any elements by a Rust closure.

use std::{cmp::Ordering, slice::from_ref};

use ndarray::ArrayD;
use rayon::prelude::*;

use super::{LazyArray, Ordered, custom::routine, lazy_array::Attempt};
use crate::{
    array::{Array, Element, Strided},
    backend::routines::share_out,
    error::{Error, Location},
    graph::{Value, build},
    index::Range,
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

/// An element that has an order of its own: a real number, a `bool`, a `char` or a `String`.
#[diagnostic::on_unimplemented(
    message = "arrays of `{Self}` have no order of their own",
    note = "`sort_by` takes a comparison"
)]
pub trait Sortable: Element {
    /// The order, unless a routine for numbers knows it.
    #[doc(hidden)]
    const ORDER: Option<fn(&Self, &Self) -> Ordering>;
}

impl<T: Ordered> Sortable for T {
    const ORDER: Option<fn(&Self, &Self) -> Ordering> = None;
}

impl Sortable for char {
    const ORDER: Option<fn(&Self, &Self) -> Ordering> = Some(Self::cmp);
}

impl Sortable for String {
    const ORDER: Option<fn(&Self, &Self) -> Ordering> = Some(Self::cmp);
}

/// The fewest elements in a line that threads sort together, and in the lines of one task.
const LONG_LINE: usize = 1 << 16;
const TASK: usize = 1 << 12;

/// The node in which `work` turns the elements of some whole lines along `axis` into as many others.
/// It also gets the range of the axis.
fn along_lines<T: Element, U: Element>(
    value: &Value,
    axis: usize,
    work: impl Fn(&[T], Range) -> Vec<U> + Send + Sync + 'static,
    at: Location,
) -> Attempt {
    let range = value.shape().range(axis).map_err(|error| Error::shape(error, at))?;
    let last = value.shape().rank() - 1;
    let function = move |inputs: &[Strided]| {
        let view = inputs[0].view::<T>();
        let dense = view.as_standard_layout();
        let elements = dense.as_slice().expect("the layout is standard");
        let task = TASK.next_multiple_of(range.len().max(1));
        let part = |number: usize| {
            work(&elements[number * task..elements.len().min((number + 1) * task)], range)
        };
        let mut parts = share_out(elements.len().div_ceil(task), 16 * task, &part);
        let mut all = parts.next().unwrap_or_default();
        all.reserve_exact(elements.len() - all.len());
        parts.for_each(|part| all.extend(part));
        Array::from(ArrayD::from_shape_vec(view.shape(), all).expect("each element gave one"))
    };
    let lines = build::move_axis(value, axis, last, range, at)?;
    let done = routine("sort", from_ref(&lines), lines.shape(), function, at)?;
    Ok(build::move_axis(&done, last, axis, range, at)?)
}

fn sorted<T: Element>(
    value: &Value,
    axis: usize,
    compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    at: Location,
) -> Attempt {
    let sort = move |lines: &[T], range: Range| {
        let mut lines = lines.to_vec();
        lines.chunks_mut(range.len()).for_each(|line| match line.len() < LONG_LINE {
            true => line.sort_unstable_by(&compare),
            false => line.par_sort_unstable_by(&compare),
        });
        lines
    };
    along_lines(value, axis, sort, at)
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
        let order = move |a: &T, b: &T| {
            let compare = |a: &T, b: &T| compare(a.clone(), b.clone());
            compare(a, b).ordering(|| compare(b, a))
        };
        Self::build(|at| sorted(self.value()?, 0, order, at))
    }
}

/// # Sorting
///
/// Each line along the axis is sorted on its own, so rows do not move as units. The order is
/// ascending, with `-0.0` before `0.0` and NaNs last. The shape is kept.
impl<T: Sortable> LazyArray<T> {
    /// Sorts along axis 0.
    #[track_caller]
    pub fn sort(&self) -> Self {
        self.sort_axis(0)
    }

    /// Sorts along `axis`.
    #[track_caller]
    pub fn sort_axis(&self, axis: usize) -> Self {
        match T::ORDER {
            Some(order) => Self::build(|at| sorted(self.value()?, axis, order, at)),
            None => self.then(|value, at| build::sort(value, axis, at)),
        }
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
        let Some(order) = T::ORDER else {
            return self.then(|value, at| build::argsort(value, axis, at));
        };
        let argsort = move |lines: &[T], range: Range| {
            let of_line = |line: &[T]| {
                let mut positions: Vec<usize> = (0..line.len()).collect();
                positions.sort_by(|&a, &b| order(&line[a], &line[b]));
                positions.into_iter().map(move |it| range.member(it))
            };
            lines.chunks(range.len()).flat_map(of_line).collect()
        };
        LazyArray::build(|at| along_lines(self.value()?, axis, argsort, at))
    }
}
