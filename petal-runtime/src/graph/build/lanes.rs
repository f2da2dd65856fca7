//! Routines on each line along an axis: a [`Value`] and the axis in, an array of its shape out.

use std::slice::from_ref;

use super::{
    Constant, apply, node,
    reduce::{cast, widened},
    view,
};
use crate::{
    array::{DType, Prim},
    error::{Error, Location, Result},
    graph::{ArrayType, Fold, Form, Kind, Op, Routine, Transform, Value},
    index::{Affine, Dims, Range},
};

fn range(value: &Value, axis: usize, at: Location) -> Result<Range> {
    value.shape().range(axis).map_err(|error| Error::shape(error, at))
}

fn routine(routine: Routine, value: &Value, dtype: DType, at: Location) -> Result<Value> {
    node("lanes", (&routine, dtype), from_ref(value), at, || {
        let output = ArrayType { shape: value.shape().clone(), dtype };
        Ok(Form::new(Kind::Routine(routine.clone()), [output]))
    })
}

/// Runs a routine of the last axis along `axis`. The transposes fuse with the work around it.
fn along(axis: usize, work: Routine, value: &Value, dtype: DType, at: Location) -> Result<Value> {
    range(value, axis, at)?;
    let rank = value.shape().rank();
    let mut order: Dims = (0..rank).collect();
    order.swap(axis, rank - 1);
    let swapped = |value: &Value| {
        if axis == rank - 1 {
            return Ok(value.clone());
        }
        let shape = order.iter().map(|&it| value.shape().ranges()[it]).collect();
        view(value, &shape, &Affine::selecting(rank, order.iter().copied()), at)
    };
    swapped(&routine(work, &swapped(value)?, dtype, at)?)
}

/// The same numbers in a type of 32 or 64 bits.
fn sortable(value: &Value, at: Location) -> Result<Value> {
    match value.dtype() {
        DType::Prim(Prim::F16 | Prim::Bf16) => cast(value, DType::Prim(Prim::F32), at),
        narrow if narrow.size() < 4 => cast(value, DType::Prim(Prim::I32), at),
        _ => Ok(value.clone()),
    }
}

/// Sorts `bool`s or real numbers along `axis`.
pub fn sort(value: &Value, axis: usize, at: Location) -> Result<Value> {
    let wide = sortable(value, at)?;
    cast(&along(axis, Routine::Sort, &wide, wide.dtype(), at)?, value.dtype(), at)
}

/// The `I64` indices along `axis` that [`sort`] takes its elements from.
pub fn argsort(value: &Value, axis: usize, at: Location) -> Result<Value> {
    along(axis, Routine::Argsort, &sortable(value, at)?, DType::Prim(Prim::I64), at)
}

/// The running [`Fold::Sum`] or [`Fold::Product`] of numbers along `axis`.
pub fn cumulate(fold: Fold, value: &Value, axis: usize, at: Location) -> Result<Value> {
    range(value, axis, at)?;
    widened(value, at, |value| routine(Routine::Cumulate { fold, axis }, value, value.dtype(), at))
}

/// The unscaled Fourier transform of complex numbers along `axis`.
pub fn fourier(direction: Transform, value: &Value, axis: usize, at: Location) -> Result<Value> {
    along(axis, Routine::Fourier(direction), value, value.dtype(), at)
}

/// The transform of `F32`, `F64` or complex numbers along `axes`. The inverse undoes the forward.
pub fn fft(direction: Transform, value: &Value, axes: &[usize], at: Location) -> Result<Value> {
    let prim = value.dtype().prim().expect("only numbers have a spectrum");
    let mut value = cast(value, DType::Complex(prim), at)?;
    let mut count = 1.0;
    for &axis in axes.iter().rev() {
        count *= range(&value, axis, at)?.len() as f64;
        value = fourier(direction, &value, axis, at)?;
    }
    match direction {
        Transform::Forward => Ok(value),
        Transform::Inverse => {
            apply(Op::Mul, &[(&value).into(), Constant::float(prim, count.recip()).into()], at)
        }
    }
}
