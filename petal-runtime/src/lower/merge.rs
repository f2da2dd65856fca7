//! Makes loops that run over the same positions one loop with several stores.

use super::{
    BufferId, Home, Program,
    draft::{Draft, Job, MAX_TERMS, Sketch},
    seams,
};

/// How many earlier stages a stage may join.
const LOOKBACK: usize = 6;

/// The most arrays that one loop writes. Processors follow only so many streams.
const MAX_OUTPUTS: usize = 8;

/// Merges element-wise stages that have the same seams and share a buffer, and then drops the
/// stores that nothing reads any more.
pub(super) fn merge_siblings(program: &Program, sketches: Vec<Sketch>) -> Vec<Sketch> {
    let mut merged: Vec<Sketch> = Vec::with_capacity(sketches.len());
    for sketch in sketches {
        match host(program, &merged, &sketch) {
            None => merged.push(sketch),
            Some(host) => {
                let host = &mut merged[host];
                host.outputs.extend(sketch.outputs);
                host.entry = host.entry.max(sketch.entry);
                host.drafts.iter_mut().zip(sketch.drafts).for_each(|(a, b)| a.absorb(b));
            }
        }
    }
    let mut is_read = vec![false; program.buffers.len()];
    merged.iter().flat_map(Sketch::inputs).for_each(|input| is_read[input.index()] = true);
    let is_needed = |it: BufferId| is_read[it.index()] || program[it].home != Home::Temporary;
    for sketch in merged.iter_mut().filter(|sketch| matches!(sketch.job, Job::Evaluate)) {
        sketch.outputs.retain(|output| is_needed(*output));
        sketch.drafts.iter_mut().for_each(|it| it.sinks.retain(|sink| is_needed(sink.buffer)));
    }
    merged
}

/// The latest stage that `guest` can join without passing one that it reads.
fn host(program: &Program, earlier: &[Sketch], guest: &Sketch) -> Option<usize> {
    if !matches!(guest.job, Job::Evaluate) {
        return None;
    }
    let inputs = guest.inputs();
    let size = program[guest.outputs[0]].bytes();
    for (at, host) in earlier.iter().enumerate().rev().take(LOOKBACK) {
        let feeds = |output: &BufferId| {
            inputs.iter().any(|&input| program.storage(input) == program.storage(*output))
        };
        let is_producer = host.outputs.iter().any(feeds);
        let is_shared = |it: &BufferId| inputs.contains(it) && program[*it].bytes() * 8.0 >= size;
        if can_share_loops(program, host, guest)
            && (is_producer || host.inputs().iter().any(is_shared))
        {
            return Some(at);
        }
        if is_producer {
            return None;
        }
    }
    None
}

fn can_share_loops(program: &Program, host: &Sketch, guest: &Sketch) -> bool {
    let drafts_fit = |(a, b): (&Draft, &Draft)| {
        let is_produced = |buffer| {
            host.outputs.iter().any(|&output| program.storage(output) == program.storage(buffer))
        };
        (&a.extents, &a.place) == (&b.extents, &b.place)
            && a.terms.len() + b.terms.len() <= MAX_TERMS
            && b.loads().filter(|&(buffer, _)| is_produced(buffer)).all(|(buffer, source)| {
                host.outputs.contains(&buffer) && source.gathered == 0 && source.map == a.place
            })
    };
    matches!(host.job, Job::Evaluate)
        && host.outputs.len() + guest.outputs.len() <= MAX_OUTPUTS
        && host.drafts.len() == guest.drafts.len()
        && host.drafts.iter().zip(&guest.drafts).all(drafts_fit)
}

/// Lets drafts that write the even and the odd positions of the same rows share a loop, so that
/// whole vectors are stored.
pub(super) fn merge_interleaved(sketch: &mut Sketch) {
    let Some(last) = sketch.drafts.first().and_then(|it| it.extents.len().checked_sub(1)) else {
        return;
    };
    let drafts = &mut sketch.drafts;
    let mut alternating: Vec<Draft> =
        drafts.extract_if(.., |draft| draft.place.row(last)[last] == 2).collect();
    let rows = |draft: &Draft| {
        let rows = (0..last).map(|axis| (draft.place.offset(axis), draft.place.row(axis)[axis]));
        rows.zip(draft.extents.clone()).collect::<Vec<_>>()
    };
    alternating.sort_by_cached_key(|draft| (rows(draft), draft.place.offset(last)));
    let mut alternating = alternating.into_iter().peekable();
    while let Some(mut first) = alternating.next() {
        let follows = |next: &Draft| {
            rows(next) == rows(&first) && next.place.offset(last) == first.place.offset(last) + 1
        };
        if let Some(mut second) = alternating.next_if(follows) {
            let common = first.extents[last].min(second.extents[last]);
            for draft in
                [&mut first, &mut second].into_iter().filter(|it| it.extents[last] > common)
            {
                let (mut region, mut rest) = (seams::whole(&draft.extents), draft.clone());
                region[last] = seams::span(common as i64, 1, draft.extents[last] - common);
                rest.restrict(&region);
                drafts.push(rest);
                region[last] = seams::span(0, 1, common);
                draft.restrict(&region);
            }
            first.absorb(second);
        }
        drafts.push(first);
    }
}
