//! The tuned routines: whole arrays in, new row-major arrays out.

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
    match (routine, call.closures.first()) {
        (Routine::Custom(_), Some(Closure::Array(function))) => function.run(call.inputs),
        (Routine::Custom(_), _) => unreachable!("a custom routine has its function"),
    }
}
