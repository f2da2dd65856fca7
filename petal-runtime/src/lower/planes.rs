//! Lays temporaries with a short last axis out as planes: sketches in, their buffers' strides out.
//!
//! Users keep coordinates and colours last. A loop that treats all of those alike runs straight
//! through them, but any other has to take them apart and put them together again. With planes in
//! between, that happens only where the first stage reads and where the last one writes.

use super::{
    BufferId, Home, Program, Reason,
    draft::{Draft, Job, Origin, Sketch},
    strides_in_order, volume,
};
use crate::index::{Affine, Dims};

/// The longest axis whose elements code can take apart in registers.
pub(super) const SHORT: usize = 4;
/// The fewest elements for which that matters.
pub(super) const MANY: f64 = 64.0;

pub(super) fn split_short_axes(program: &mut Program, sketches: &[Sketch]) {
    let is_candidate = |buffer: &BufferId| {
        let it = &program[*buffer];
        matches!(it.dims()[..], [.., rows, 2..=SHORT] if rows > SHORT)
            && volume(it.dims()) >= MANY
            && it.home == Home::Temporary
            && it.dtype.prim().is_some()
            && !matches!(it.reason, Reason::RustCode | Reason::Gathered)
    };
    if !(0..program.buffers.len() as u32).any(|it| is_candidate(&BufferId(it))) {
        return;
    }
    // Buffers that meet in a loop go together, since a loop over both layouts is the slow kind.
    let mut leaders: Vec<usize> = (0..program.buffers.len()).collect();
    let mut taken_apart = Vec::new();
    for sketch in sketches {
        for draft in &sketch.drafts {
            let touched = accesses(draft).map(|(buffer, _)| buffer).filter(is_candidate);
            let Some(first) = touched.clone().next() else { continue };
            for other in touched {
                let [a, b] = [first, other].map(|it| leader(&mut leaders, it.index()));
                leaders[b] = a;
            }
            if !matches!(sketch.job, Job::Reduce(_)) && !runs_straight(program, draft) {
                taken_apart.push(first);
            }
        }
    }
    let mut is_split = vec![false; leaders.len()];
    taken_apart.into_iter().for_each(|it| is_split[leader(&mut leaders, it.index())] = true);
    for (place, buffer) in program.buffers.iter_mut().enumerate() {
        if is_split[leader(&mut leaders, place)] {
            let last = buffer.dims().len() - 1;
            let order: Dims = [last].into_iter().chain(0..last).collect();
            buffer.layout.strides = strides_in_order(buffer.dims(), &order);
        }
    }
}

fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}

fn accesses(draft: &Draft) -> impl Iterator<Item = (BufferId, &Affine)> + Clone {
    let loads = draft.sources.iter().filter_map(|source| match source.origin {
        Origin::Buffer(buffer) => Some((buffer, &source.map)),
        _ => None,
    });
    loads.chain(draft.sinks.iter().map(|sink| (sink.buffer, &sink.map)))
}

/// Whether the last two axes of a draft act as one in row-major memory, or it is only an edge.
fn runs_straight(program: &Program, draft: &Draft) -> bool {
    let [.., rows, len] = draft.extents[..] else { return draft.volume() < MANY };
    let last = draft.extents.len() - 1;
    let is_straight = |(buffer, map): (BufferId, &Affine)| {
        let [outer, inner] = [last - 1, last].map(|axis| {
            let terms = map.rows().zip(&program[buffer].layout.strides);
            terms.map(|((_, row), &stride)| i128::from(row[axis]) * stride as i128).sum::<i128>()
        });
        match len {
            1 => outer.abs() <= 1,
            _ => outer == inner.saturating_mul(len as i128),
        }
    };
    (rows <= SHORT && len <= SHORT) || accesses(draft).all(is_straight)
}
