//! Has kernels that work in cache fetch what the next block will need from memory.
//!
//! Within a block, the stage that reads a large array waits for memory while the arithmetic units
//! idle, and then the other stages leave memory idle. Prefetching overlaps the two.

use super::{Group, Place, Settings, StoreMode, Sweep};
use crate::lower::{Access, Action, Program, volume};

/// With more streams than this, the next block would push the present one out of the cache.
const MAX_STREAMS: usize = 3;

/// Only the first sweeps of a deep group are searched for hosts.
const MAX_HOSTS: usize = 64;

pub(super) fn assign(settings: &Settings, program: &Program, places: &[Place], group: &mut Group) {
    let large = settings.caches.l3 as f64 / 4.0;
    let bytes: f64 = group.inputs.iter().chain(&group.outputs).map(|&it| program[it].bytes()).sum();
    // The next block lies along the last axis that has blocks.
    let blocked = group.axes.iter().enumerate().rev().find_map(|(at, it)| Some((at, it.block?)));
    let Some((axis, block)) = blocked.filter(|_| bytes >= settings.caches.l3 as f64) else {
        return;
    };
    let is_far = |it: &Access| {
        matches!(places[it.buffer.index()], Place::Whole(_))
            && program[it.buffer].bytes() >= large
            && it.gathered == 0
    };
    let size = |sweep: &Sweep| volume(&sweep.kernel.extents);
    let largest = group.sweeps.iter().map(size).fold(0.0, f64::max);
    let main: Vec<usize> =
        (0..group.sweeps.len()).filter(|&at| size(&group.sweeps[at]) * 20.0 >= largest).collect();

    // Each stream with the first sweep that touches it, which is the one that would wait.
    let mut streams: Vec<(usize, Access)> = Vec::new();
    for &at in &main {
        let Sweep { kernel, mode, .. } = &group.sweeps[at];
        let stores = kernel.stores.iter().filter(|_| *mode == StoreMode::Cached);
        for access in kernel.loads.iter().chain(stores).filter(|it| is_far(it)) {
            if !streams.iter().any(|(_, known)| are_same_rows(known, access)) {
                streams.push((at, access.clone()));
            }
            if streams.len() > MAX_STREAMS {
                return;
            }
        }
    }
    for (owner, access) in &streams {
        let burden = |at: usize| {
            let waits = streams.iter().filter(|(owner, _)| *owner == at).count();
            (1 + 2 * waits + group.sweeps[at].prefetches.len()) as f64
        };
        let can_host =
            |&at: &usize| at != *owner && can_host(&group.sweeps[at], &group.sweeps[*owner]);
        let slack = |at: usize| group.sweeps[at].kernel.cycles() / burden(at);
        let hosts = main.iter().copied().filter(can_host).take(MAX_HOSTS);
        let Some(host) = hosts.max_by(|&a, &b| slack(a).total_cmp(&slack(b))) else { continue };
        let mut access = access.clone();
        for (at, (theirs, mine)) in
            group.sweeps[*owner].reach.iter().zip(&group.sweeps[host].reach).enumerate()
        {
            let Some(iteration) = theirs.axis else { continue };
            let ahead =
                theirs.lead - mine.lead + if at == axis { theirs.per_tick * block } else { 0 };
            for output in 0..access.map.outputs() {
                *access.map.offset_mut(output) += ahead * access.map.row(output)[iteration];
            }
        }
        group.sweeps[host].prefetches.push(access);
    }
}

/// Whether two accesses go through the same rows of one buffer, give or take a few at the ends.
fn are_same_rows(a: &Access, b: &Access) -> bool {
    let is_same = |output: usize| {
        let step = a.map.terms(output).next().map_or(i64::MAX, |(_, step)| step);
        (a.map.offset(output) - b.map.offset(output)) % step == 0
    };
    a.buffer == b.buffer && (0..a.map.outputs().saturating_sub(1)).all(is_same)
}

/// Whether a sweep's iterations stand for the same places as the owner's.
fn can_host(host: &Sweep, owner: &Sweep) -> bool {
    let (mine, theirs) = (&host.kernel.extents, &owner.kernel.extents);
    matches!(&host.kernel.action, Action::Body(body) if body.folding.is_none())
        && mine.len() == theirs.len()
        && mine.iter().zip(theirs).all(|(a, b)| a.abs_diff(*b) <= a / 8)
        && host
            .reach
            .iter()
            .zip(&owner.reach)
            .all(|(a, b)| (a.axis, a.per_tick) == (b.axis, b.per_tick))
}
