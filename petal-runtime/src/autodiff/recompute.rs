//! Chooses the arrays that an adjoint reads: a trace in, each array or a copy of its node out.
//!
//! Reading every step of a long unrolled loop keeps them all in memory. So the graph is cut where
//! little crosses, and between the cuts the adjoint reads copies, which are computed again when it
//! gets there. Only nodes that nothing else refers to are copied.

use super::trace::{Ports, Trace, outputs};
use crate::{
    error::Result,
    graph::{Kind, Node, Port, Recipe, Value},
};

/// Fewer bytes than this stay in cache, and are not worth computing twice.
const MIN_TAPE_BYTES: f64 = (32 << 20) as f64;
/// A cut must be this many times smaller than all that would be kept without it.
const MIN_SAVING: f64 = 6.0;
/// How many entries further on a narrower place to cut is looked for.
const LOOKAHEAD: usize = 32;

/// Points an entry's outputs at a copy of its node, which reads `values`.
fn copy(trace: &Trace, entry: usize, values: &mut Ports<Value>) {
    let site = trace.site(entry, |port| values[port].clone());
    let inputs = site.inputs.into_iter().collect();
    let recipe = Recipe { inputs, scalars: site.scalars.into(), closures: site.closures.to_vec() };
    let node = Node::new(site.form.clone(), recipe, site.at);
    outputs(trace.graph(), entry)
        .zip(node.outputs())
        .for_each(|(port, value)| values[port] = value);
}

/// Each array, after `replace` has offered other outputs for some entries.
pub(super) fn rebased(
    trace: &Trace,
    mut replace: impl FnMut(usize, &Ports<Value>) -> Result<Option<Vec<Value>>>,
) -> Result<Ports<Value>> {
    let graph = trace.graph();
    let mut values = Ports::new(graph, |port| trace.snapshot.value(port));
    let mut is_replaced = vec![false; graph.entries.len()];
    for (at, entry) in graph.entries.iter().enumerate() {
        let reads_replaced = (graph.inputs(entry).iter())
            .any(|port| matches!(*port, Port::Node { entry, .. } if is_replaced[entry as usize]));
        match replace(at, &values)? {
            _ if !trace.is_private[at] => continue,
            Some(new) => outputs(graph, at).zip(new).for_each(|(port, value)| values[port] = value),
            None if reads_replaced => copy(trace, at, &mut values),
            None => continue,
        }
        is_replaced[at] = true;
    }
    Ok(values)
}

/// Replaces the `live` maps and fuses between checkpoints by copies, if there are enough of them.
pub(super) fn between_checkpoints(trace: &Trace, live: &Ports<bool>, values: &mut Ports<Value>) {
    let graph = trace.graph();
    let lives = Lives::of(trace, live);
    let total: f64 = lives.kept.iter().sum();
    if total < MIN_TAPE_BYTES {
        return;
    }
    // The last stretch is used at once, and needs no copy.
    let last = lives.kept.iter().rposition(|&bytes| bytes > 0.0).unwrap_or(0);
    let (mut start, mut kept) = (0, 0.0);
    for end in 0..last {
        kept += lives.kept[end];
        let crossing = lives.crossing[end];
        // Stretches of this size make the checkpoints and one stretch take the least memory.
        let is_due = kept * kept >= total * crossing && total >= MIN_SAVING * crossing;
        let mut further = 0.0;
        let mut soon = (end + 1..graph.entries.len()).take(LOOKAHEAD).take_while(|&later| {
            further += lives.kept[later];
            further <= kept / 4.0 && lives.crossing[later] > 0.0
        });
        if kept == 0.0 || !is_due || soon.any(|later| lives.crossing[later] < crossing) {
            continue;
        }
        for entry in (start..=end).filter(|&at| lives.can_copy[at] && lives.last_reader[at] <= end)
        {
            copy(trace, entry, values);
        }
        (start, kept) = (end + 1, 0.0);
    }
}

/// What is known of each entry.
struct Lives {
    can_copy: Vec<bool>,
    last_reader: Vec<usize>,
    /// The bytes that a copy may save. An array that is read only once is never stored anyway.
    kept: Vec<f64>,
    /// The bytes that a cut after it must keep, those that would not be stored counting double.
    crossing: Vec<f64>,
}

impl Lives {
    fn of(trace: &Trace, live: &Ports<bool>) -> Self {
        let (graph, count) = (trace.graph(), trace.graph().entries.len());
        let (mut last_reader, mut reads) = ((0..count).collect::<Vec<_>>(), vec![0; count]);
        for (at, entry) in graph.entries.iter().enumerate() {
            let inputs = graph.inputs(entry);
            let mut note = |input: usize| {
                if let Port::Node { entry, .. } = inputs[input] {
                    last_reader[entry as usize] = at;
                    reads[entry as usize] += 1;
                }
            };
            match entry.form.kind() {
                Kind::Map(map) => map.reads.iter().for_each(|read| note(read.input as usize)),
                _ => (0..inputs.len()).for_each(note),
            }
        }
        let (mut can_copy, mut kept) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut crossing, mut ending, mut alive) =
            (Vec::with_capacity(count), vec![0.0; count], 0.0);
        for (at, entry) in graph.entries.iter().enumerate() {
            let live = outputs(graph, at).filter(|&port| live[port]);
            let bytes: f64 =
                live.map(|port| super::checkpoint::bytes(graph.array(port)) as f64).sum();
            let is_local = matches!(entry.form.kind(), Kind::Map(_) | Kind::Fuse(_));
            can_copy.push(is_local && trace.is_private[at] && bytes > 0.0);
            kept.push(if can_copy[at] && reads[at] > 1 { bytes } else { 0.0 });
            let cost = if is_local && reads[at] < 2 { 2.0 * bytes } else { bytes };
            ending[last_reader[at]] += cost;
            alive += cost - ending[at];
            crossing.push(alive);
        }
        Self { can_copy, last_reader, kept, crossing }
    }
}
