//! Finds the loads of a stencil that a tile can share.
//!
//! A small stencil in cache is bound by its loads, and those that straddle cache lines count twice.
//! Several rows in one trip share the rows between them, and the neighbours to the left and right
//! slide out of vectors that are loaded anyway.

use smallvec::SmallVec;

use super::tile::accesses;
use crate::codegen::{
    StoreMode,
    jit::{
        blueprint::{Blueprint, Extent, Site, Stride},
        machine::{BLOCK, Class, Machine},
    },
};

/// A body with more loads than this is searched for nothing, since the searches are quadratic.
const MOST_LOADS: usize = 64;

/// The integer registers that a row's counters and limits take.
const COUNTERS: usize = 3;

/// Whether a body has so few operations for each load that the loads are what it waits for.
fn is_bound_by_loads(plan: &Blueprint, operations: usize) -> bool {
    plan.body.folding.is_none()
        && plan.loads.len() <= MOST_LOADS
        && operations <= 2 * plan.loads.len()
}

/// How many rows one trip should take, if several share enough and their pointers fit in registers.
pub fn rows(plan: &Blueprint, operations: usize, machine: &Machine) -> Option<usize> {
    let row = plan.row()?;
    let is_plain = |(site, size): (Site, usize)| {
        [Stride::Known(0), Stride::Known(size as i8)].contains(&plan.stride(site, plan.vector))
    };
    let suits = is_bound_by_loads(plan, operations)
        && plan.mode != StoreMode::Streaming
        && plan.loops[plan.vector].reach > 1
        && !matches!(plan.loops[row].extent, Extent::Exactly(_))
        && accesses(plan).all(is_plain);
    let pointers = |rows: usize| {
        let mut seen = SmallVec::<[_; 32]>::new();
        for site in plan.loads.iter().chain(&plan.stores) {
            let rows = if plan.stride(*site, row) == Stride::Known(0) { 1 } else { rows as i8 };
            for pointer in (0..rows).map(|row| (site.origin, site.rows + row)) {
                if !seen.contains(&pointer) {
                    seen.push(pointer);
                }
            }
        }
        seen.len()
    };
    let registers = machine.registers[Class::Int as usize].len() - COUNTERS;
    let fits = |&rows: &usize| rows <= plan.loops[row].reach.into() && pointers(rows) <= registers;
    (suits && pointers(2) + 2 <= 2 * pointers(1)).then(|| [4, 2].into_iter().find(fits)).flatten()
}

/// Each load that lies beside the centre of a stencil, and by how many bytes. The centre is
/// between loads of the same row, so its vectors can be read.
pub fn sides(plan: &Blueprint, operations: usize, machine: &Machine) -> Vec<(Site, i16)> {
    let side = |&site: &Site| {
        let stencil = || plan.loads.iter().filter(move |other| other.origin == site.origin);
        let row = || stencil().filter(|other| other.rows == site.rows).map(|other| other.bytes);
        let (least, most) = (row().min()?, row().max()?);
        let centre = stencil().map(|other| other.bytes).max_by_key(|&bytes| {
            let loads = stencil().filter(|other| other.bytes == bytes).count();
            (loads, -(2 * bytes - least - most).abs())
        })?;
        // Of two loads that stand alone, either might be the aligned one.
        let is_known = row().count() > 2
            || stencil().any(|other| other.bytes == centre && other.rows != site.rows);
        let is_beside = is_known && centre != site.bytes && (least..=most).contains(&centre);
        is_beside.then_some((site, site.bytes - centre))
    };
    let has_gathers = accesses(plan).count() < plan.loads.len() + plan.stores.len();
    // A single block seldom straddles lines, and a slide would take a turn from the arithmetic.
    match is_bound_by_loads(plan, operations) && !has_gathers && machine.vector_bytes > BLOCK {
        true => plan.loads.iter().filter_map(side).collect(),
        false => Vec::new(),
    }
}
