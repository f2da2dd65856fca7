//! Row-major vectors of any elements, for routines in Rust: a view in, a copy or an error out.
//!
//! `Vec` and ndarray end the process when memory runs out, so large ones are made only here.

use std::borrow::Cow;

use ndarray::{ArrayD, ArrayViewD};

use crate::array::{AllocError, Array, Element};

/// An empty vector that takes the elements of an array of `dims` without growing.
pub(super) fn room_for<T>(dims: &[usize]) -> Result<Vec<T>, AllocError> {
    let len = dims.iter().fold(1, |len: usize, &dim| len.saturating_mul(dim));
    let (mut room, bytes) = (Vec::new(), len.saturating_mul(size_of::<T>()));
    room.try_reserve_exact(len).map_err(|_| AllocError::OutOfMemory { bytes })?;
    Ok(room)
}

/// A copy of the elements in row-major order.
pub(super) fn copied<T: Clone>(view: ArrayViewD<'_, T>) -> Result<Vec<T>, AllocError> {
    let mut elements = room_for(view.shape())?;
    match view.as_slice() {
        Some(dense) => elements.extend_from_slice(dense),
        None => view.iter().for_each(|it| elements.push(it.clone())),
    }
    Ok(elements)
}

/// The elements in row-major order, copied only if they do not lie so.
pub(super) fn row_major<T: Clone>(view: ArrayViewD<'_, T>) -> Result<Cow<'_, [T]>, AllocError> {
    view.to_slice().map_or_else(|| copied(view).map(Cow::Owned), |dense| Ok(dense.into()))
}

/// The array of all these row-major elements.
pub(super) fn shaped<T: Element>(dims: &[usize], elements: Vec<T>) -> Result<Array<T>, AllocError> {
    let too_many = |_| AllocError::TooManyElements { dims: dims.to_vec() };
    Ok(ArrayD::from_shape_vec(dims, elements).map_err(too_many)?.into())
}
