//! The tuned routines: whole arrays in, new row-major arrays out.

mod cumulate;
#[cfg(feature = "fft")]
pub(crate) mod fourier;
mod grid;
mod scatter;
mod sort;

pub(super) use cumulate::{CumulateLines, cumulate_lines};
#[cfg(feature = "cuda")]
pub(super) use grid::row_major;
pub(crate) use grid::share_out;

use crate::{
    array::Strided,
    error::{Location, Result},
    graph::{ArrayType, Closure, Routine},
};

/// The arguments of one routine or loop.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    /// These may be borrowed, and have any strides.
    pub inputs: &'a [Strided],
    pub outputs: &'a [ArrayType],
    pub scalars: &'a [u64],
    pub closures: &'a [Closure],
    pub location: Location,
}

pub(super) fn run(routine: &Routine, call: Call) -> Result<Vec<Strided>> {
    let result = match *routine {
        Routine::Custom(_) => match call.closures.first() {
            Some(Closure::Array(function)) => return function.run(call.inputs),
            _ => unreachable!("a custom routine has its function"),
        },
        Routine::Sort => sort::sort(&call.inputs[0]),
        Routine::Argsort => {
            let range = call.outputs[0].shape.ranges().last().expect("a sort has an axis");
            sort::argsort(&call.inputs[0], *range)
        }
        Routine::Cumulate { fold, axis } => cumulate::cumulate(fold, &call.inputs[0], axis),
        Routine::ScatterAdd { axis } => scatter::scatter_add(axis, call),
        #[cfg(feature = "fft")]
        Routine::Fourier(direction) => fourier::fourier(direction, &call.inputs[0]),
        #[cfg(not(feature = "fft"))]
        Routine::Fourier(_) => {
            Err(crate::error::Error::invalid("this needs Petal's `fft` feature", call.location))
        }
    };
    Ok(vec![result?])
}
