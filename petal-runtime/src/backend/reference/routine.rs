//! The meaning of each [`Routine`]: whole arrays without faults in, whole arrays out.

use crate::{
    array::Strided,
    error::Result,
    graph::{Closure, Routine},
};

/// One array for each output of the node.
pub(super) fn run(
    routine: &Routine,
    inputs: &[Strided],
    closures: &[Closure],
) -> Result<Vec<Strided>> {
    match routine {
        Routine::Custom(name) => {
            let function = closures.iter().find_map(|closure| match closure {
                Closure::Array(function) => Some(function),
                _ => None,
            });
            function.unwrap_or_else(|| panic!("Petal's bug: {name} has no function")).run(inputs)
        }
    }
}
