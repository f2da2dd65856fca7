//! Sorting: real numbers in, each last-axis line in order, or the indices that order it, out.
//!
//! Every number maps to a signed integer of its size with the same order, and only those are sorted.

mod key;

use std::slice::{from_raw_parts, from_raw_parts_mut};

use rayon::prelude::*;

use self::key::{Coding, Key};
use super::grid::{Shared, for_each_run, row_major};
use crate::{
    array::{DType, Fresh, Prim, Strided},
    error::Result,
    index::Range,
};

/// Sorting an element costs about this many cheap operations.
const WEIGHT: usize = 8;

/// Has `work` turn runs of whole lines of `K`s into as many `U`s of the type `dtype`.
///
/// # Safety
///
/// The sizes of `K` and `U` are those of the array's type and of `dtype`. `work` writes all `U`s.
unsafe fn map_lines<K: Key, U>(
    array: &Strided,
    dtype: DType,
    work: impl Fn(&[K], Shared<U>, usize) + Sync,
) -> Result<Strided> {
    let (array, dims) = (row_major(array)?, &array.layout().dims);
    let (result, len) = (Fresh::new(dtype, dims)?, dims[dims.len() - 1]);
    let (from, to) = (Shared::<K>::new(array.as_ptr()), Shared::<U>::new(result.as_mut_ptr()));
    if !array.layout().is_empty() {
        for_each_run(array.layout().len() / len, WEIGHT * len, &|run| {
            // SAFETY: the lines lie within the array.
            let lines = unsafe { from_raw_parts(from.at(run.start * len), run.len() * len) };
            work(lines, Shared::new(to.at(run.start * len).cast()), len);
        });
    }
    // SAFETY: the runs cover every line.
    Ok(unsafe { result.finish() })
}

pub(super) fn sort(array: &Strided) -> Result<Strided> {
    fn sort_as<K: Key>(array: &Strided) -> Result<Strided> {
        let coding = Coding::<K>::of(array.dtype());
        // SAFETY: the sizes agree, and each task encodes all its lines before it looks at them.
        unsafe {
            map_lines(array, array.dtype(), |lines: &[K], to: Shared<K>, len| {
                lines.iter().enumerate().for_each(|(at, &it)| to.at(at).write(coding.encode(it)));
                let keys = from_raw_parts_mut(to.at(0), lines.len());
                keys.chunks_mut(len).for_each(|line| line.par_sort_unstable());
                keys.iter_mut().for_each(|key| *key = coding.decode(*key));
            })
        }
    }
    if array.dtype().size() == 4 { sort_as::<i32>(array) } else { sort_as::<i64>(array) }
}

pub(super) fn argsort(array: &Strided, range: Range) -> Result<Strided> {
    fn argsort_as<K: Key>(array: &Strided, range: Range) -> Result<Strided> {
        let coding = Coding::<K>::of(array.dtype());
        // SAFETY: the sizes agree, and each line is numbered before it is looked at.
        unsafe {
            map_lines(array, DType::Prim(Prim::I64), |lines: &[K], to: Shared<i64>, len| {
                for (number, line) in lines.chunks(len).enumerate() {
                    (0..len).for_each(|at| to.at(number * len + at).write(at as i64));
                    let order = from_raw_parts_mut(to.at(number * len), len);
                    order.par_sort_by_key(|&at| coding.rank(line[at as usize]));
                    order.iter_mut().for_each(|at| *at = range.member(*at as usize));
                }
            })
        }
    }
    match array.dtype().size() {
        4 => argsort_as::<i32>(array, range),
        _ => argsort_as::<i64>(array, range),
    }
}
