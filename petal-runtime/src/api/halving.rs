//! Reductions with a Rust closure, which follow the halving tree whatever the number of threads.
//!
//! The array is a matrix with a row for each index of axis 0. Bands of columns are reduced apart.
//! The top of the tree cuts a band into tasks. Each follows the tree down to a few rows, which it
//! combines in vectors, or in a narrow band to blocks that it walks column by column.

use std::{ops::Range, slice::from_ref, sync::Arc};

use super::{LazyArray, custom::routine, dense};
use crate::{
    array::{AllocError, Array, Element, Strided, with_wide_vectors},
    backend::routines::share_out,
    error::Error,
    graph::build,
};

const BAND_COLUMNS: usize = 512;
/// So many are reduced at a time, which bounds the partial results.
const ROUND_COLUMNS: usize = 128 * BAND_COLUMNS;
/// The fewest columns that are worth vectors, and with fewer, the rows that stay in cache.
const WIDE: usize = 64;
const BLOCK_ROWS: usize = 512;
/// About the elements in a task.
const TASK_ELEMENTS: usize = 1 << 14;

/// The two halves of some rows. The lower takes the odd one.
fn halves(rows: &Range<usize>) -> [Range<usize>; 2] {
    let middle = rows.start + rows.len().div_ceil(2);
    [rows.start..middle, middle..rows.end]
}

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

    /// Reduces four to eight rows side by side.
    fn rows(&self, rows: &Range<usize>, columns: &Range<usize>) -> Vec<T> {
        let row = |row: usize| &self.elements[row * self.width..][columns.clone()];
        let f = self.combine;
        let few = |rows: Range<usize>| -> Vec<T> {
            let [a, b] = [0, 1].map(|it| row(rows.start + it).iter().cloned());
            let (c, d) = (row(rows.end - 2).iter().cloned(), row(rows.end - 1).iter().cloned());
            match rows.len() {
                2 => a.zip(b).map(|(a, b)| f(a, b)).collect(),
                3 => a.zip(b).zip(d).map(|((a, b), d)| f(f(a, b), d)).collect(),
                _ => a.zip(b).zip(c.zip(d)).map(|((a, b), (c, d))| f(f(a, b), f(c, d))).collect(),
            }
        };
        let [low, high] = halves(rows).map(few);
        self.join(low, high)
    }

    fn join(&self, low: Vec<T>, high: Vec<T>) -> Vec<T> {
        with_wide_vectors(|| low.into_iter().zip(high).map(|(a, b)| (self.combine)(a, b)).collect())
    }

    fn block(&self, rows: Range<usize>, columns: &Range<usize>) -> Vec<T> {
        if rows.len() < 4 || (columns.len() < WIDE && rows.len() <= BLOCK_ROWS) {
            let reduce = |column| self.column(rows.start * self.width + column, rows.len());
            return columns.clone().map(reduce).collect();
        }
        if rows.len() <= 8 {
            return self.rows(&rows, columns);
        }
        let [low, high] = halves(&rows).map(|rows| self.block(rows, columns));
        self.join(low, high)
    }

    fn reduce(&self, height: usize) -> Result<Vec<T>, AllocError> {
        let mut reduced = dense::room_for(&[self.width])?;
        for first in (0..self.width).step_by(ROUND_COLUMNS) {
            let bands = self.bands(height, first..self.width.min(first + ROUND_COLUMNS));
            bands.into_iter().for_each(|band| reduced.extend(band));
        }
        Ok(reduced)
    }

    fn bands(&self, height: usize, columns: Range<usize>) -> Vec<Vec<T>> {
        let band_size = |rows: usize| rows * columns.len().min(BAND_COLUMNS);
        let bands = columns.len().div_ceil(BAND_COLUMNS);
        let mut parts = Vec::from_iter(std::iter::once(0..height));
        while band_size(parts[0].len()) >= 2 * TASK_ELEMENTS && bands * parts.len() < 1024 {
            parts = parts.iter().flat_map(halves).collect();
        }
        let task = |task: usize| {
            let first = columns.start + task / parts.len() * BAND_COLUMNS;
            let columns = first..columns.end.min(first + BAND_COLUMNS);
            self.block(parts[task % parts.len()].clone(), &columns)
        };
        let mut level: Vec<_> =
            share_out(bands * parts.len(), 2 * band_size(parts[0].len()), &task).collect();
        while level.len() > bands {
            let mut below = level.into_iter();
            level = std::iter::from_fn(|| Some(self.join(below.next()?, below.next()?))).collect();
        }
        level
    }
}

fn reduce_first_axis<T: Element>(
    array: &Strided,
    combine: &(impl Fn(T, T) -> T + Sync),
) -> Result<Array<T>, AllocError> {
    let (elements, dims) = (&*dense::row_major(array.view::<T>())?, &array.layout().dims);
    let matrix = Matrix { elements, width: elements.len() / dims[0], combine };
    dense::shaped(&dims[1..], matrix.reduce(dims[0])?)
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
