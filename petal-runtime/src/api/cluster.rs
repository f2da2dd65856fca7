//! What a program may ask about the ranks that it runs on.
//!
//! Nothing here is needed to compute: under `mpirun`, [`Backend::mpi`] is the default.

use std::panic;

use super::{Arrays, arrays::Members};
#[doc(hidden)]
pub use crate::backend::mpi::Grain;
pub use crate::backend::mpi::Traffic;
use crate::{
    backend::{
        Backend,
        mpi::{Seat, World, foresee},
    },
    error::{Error, Result},
    graph::{Kind, Snapshot},
};

/// The most ranks that [`forecast`] plans for.
const MAX_FORECAST_RANKS: usize = 1 << 16;

fn world() -> Result<Option<&'static World>> {
    Ok(Backend::current()?.ranks().map(|(world, _)| world))
}

/// The number of this process among the ranks, from 0. On any other back end it is 0.
pub fn rank() -> Result<usize> {
    Ok(world()?.map_or(0, |world| world.seat.rank))
}

/// How many ranks there are. On any other back end it is 1.
pub fn ranks() -> Result<usize> {
    Ok(world()?.map_or(1, |world| world.seat.ranks))
}

/// What this rank has sent so far.
pub fn traffic() -> Result<Traffic> {
    Ok(world()?.map(World::traffic).unwrap_or_default())
}

/// What `rank` would send to persist these arrays, were there `ranks` ranks. It computes nothing, and
/// needs no `mpirun`. An [unknown](super::unknown) stands for an array that is spread already.
///
/// # Errors
///
/// If an array is failed or has a loop, whose steps must be written out to be counted, or unless
/// `rank < ranks <= 65536`.
#[track_caller]
pub fn forecast(arrays: impl Arrays, rank: usize, ranks: usize) -> Result<Traffic> {
    let at = panic::Location::caller();
    if rank >= ranks || ranks > MAX_FORECAST_RANKS {
        let problem = format!(
            "cannot forecast for rank {rank} of {ranks}: ranks are numbered from 0, and there are \
             at most {MAX_FORECAST_RANKS}"
        );
        return Err(Error::invalid(problem, at));
    }
    let Snapshot { graph, leaves, .. } = Snapshot::of(Members::of(&arrays, at).values()?);
    if graph.entries.iter().any(|entry| matches!(entry.form.kind(), Kind::Loop(_))) {
        return Err(Error::invalid("a forecast cannot count a loop; write its steps out", at));
    }
    let leaves: Vec<_> = leaves.into_iter().map(|leaf| leaf.data).collect();
    Ok(foresee(&graph, &leaves, Seat { rank, ranks }, Grain::default()).traffic())
}
