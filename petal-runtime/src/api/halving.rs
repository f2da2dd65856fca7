//! Reductions with a Rust closure, which follow the halving tree whatever the number of threads.
//!
//! The array is a matrix with a row for each index of axis 0. Bands of columns are reduced apart.
//! Within a band the tree is followed down to blocks that fit the first-level cache, and only
//! those are walked column by column.

use std::{ops::Range, slice::from_ref, sync::Arc};

use ndarray::ArrayD;
use rayon::prelude::*;

use super::{LazyArray, custom::routine};
use crate::{
    array::{Array, Element, Strided},
    error::Error,
    graph::build,
};

const BAND_COLUMNS: usize = 512;
const BLOCK_ELEMENTS: usize = 8 * BAND_COLUMNS;
/// Fewer elements than this are not worth handing to another thread.
const TASK_ELEMENTS: usize = 8 * BLOCK_ELEMENTS;

struct Matrix<'a, T, F> {
    elements: &'a [T],
    width: usize,
    combine: &'a F,
}

impl<T: Element, F: Fn(T, T) -> T + Sync> Matrix<'_, T, F> {
    /// Reduces one to four elements of a column, from the element at `first` down.
    #[inline(always)]
    fn few(&self, first: usize, count: usize) -> T {
        let (f, at) = (self.combine, |row: usize| self.elements[first + row * self.width].clone());
        match count {
            1 => at(0),
            2 => f(at(0), at(1)),
            3 => f(f(at(0), at(1)), at(2)),
            _ => f(f(at(0), at(1)), f(at(2), at(3))),
        }
    }

    /// As [`Self::few`], for any number.
    fn column(&self, first: usize, count: usize) -> T {
        let (low, high) = (count.div_ceil(2), count / 2);
        let middle = first + low * self.width;
        match count {
            ..=4 => self.few(first, count),
            5..=8 => (self.combine)(self.few(first, low), self.few(middle, high)),
            _ => (self.combine)(self.column(first, low), self.column(middle, high)),
        }
    }

    fn block(&self, rows: Range<usize>, columns: &Range<usize>) -> Vec<T> {
        let size = rows.len() * columns.len();
        if size <= BLOCK_ELEMENTS {
            let reduce = |column| self.column(rows.start * self.width + column, rows.len());
            return columns.clone().map(reduce).collect();
        }
        let middle = rows.start + rows.len().div_ceil(2);
        let low = || self.block(rows.start..middle, columns);
        let high = || self.block(middle..rows.end, columns);
        let (low, high) =
            if size < TASK_ELEMENTS { (low(), high()) } else { rayon::join(low, high) };
        low.into_iter().zip(high).map(|(low, high)| (self.combine)(low, high)).collect()
    }

    fn reduce(&self, height: usize) -> Vec<T> {
        let band =
            |start: usize| self.block(0..height, &(start..self.width.min(start + BAND_COLUMNS)));
        if self.width <= BAND_COLUMNS {
            return band(0);
        }
        let starts = (0..self.width).into_par_iter().step_by(BAND_COLUMNS);
        let per_task = TASK_ELEMENTS.div_ceil(height * BAND_COLUMNS);
        let bands: Vec<Vec<T>> = starts.with_min_len(per_task).map(band).collect();
        let mut reduced = Vec::with_capacity(self.width);
        bands.into_iter().for_each(|band| reduced.extend(band));
        reduced
    }
}

fn reduce_first_axis<T: Element>(
    array: &Strided,
    combine: &(impl Fn(T, T) -> T + Sync),
) -> Array<T> {
    let view = array.view::<T>();
    let dense = view.as_standard_layout();
    let elements = dense.as_slice().expect("the layout is standard");
    let (height, rest) = (view.shape()[0], &view.shape()[1..]);
    let reduced = Matrix { elements, width: elements.len() / height, combine }.reduce(height);
    ArrayD::from_shape_vec(rest, reduced).expect("each column gave one element").into()
}

impl<T: Element> LazyArray<T> {
    /// Removes axis 0 by combining its elements with a closure, which gets the lower one first.
    ///
    /// The axis is halved, the lower half taking the odd element, and the reductions of the halves
    /// are combined: five elements give `f(f(f(a, b), c), f(d, e))`. There is no initial value, so
    /// an empty axis fails. [`sum`](Self::sum) and its kin are faster, and differentiate.
    #[track_caller]
    pub fn reduce(&self, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        self.multireduce(1, f)
    }

    /// [Reduces](Self::reduce) `count` times over, axis 0 first.
    #[track_caller]
    pub fn multireduce(&self, count: usize, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        let f = Arc::new(f);
        Self::build(|at| {
            let value = self.value()?;
            if count > value.shape().rank() {
                let (shape, rank) = (value.shape(), value.shape().rank());
                let problem =
                    format!("there is no axis {rank} to reduce in {shape}, which has rank {rank}");
                return Err(Error::invalid(problem, at).into());
            }
            (0..count).try_fold(value.clone(), |value, _| {
                let (f, shape) = (f.clone(), build::without_first_axis(value.shape(), at)?);
                let reduce = move |inputs: &[Strided]| reduce_first_axis(&inputs[0], &*f);
                routine("reduce", from_ref(&value), &shape, reduce, at)
            })
        })
    }
}
