//! Finds the arrays that a derivative passes through: sources and sinks in, a flag for each out.

use smallvec::SmallVec;

use super::{
    mark::Mark,
    trace::{Ports, Trace, leaf, outputs},
};
use crate::graph::{ArrayType, Closure, Entry, Graph, Kind, Loop, Port};

pub(super) type Flags = SmallVec<[bool; 8]>;

/// Whether the elements may hold floats. Nothing passes through integers.
fn may_vary(array: &ArrayType) -> bool {
    array.dtype.prim().is_none_or(|prim| prim.is_float()) && !array.shape.is_empty()
}

/// The inputs through which a change reaches the outputs of a node that is not a loop.
fn links(graph: &Graph, entry: &Entry, closures: &[Closure]) -> SmallVec<[Port; 8]> {
    let inputs = graph.inputs(entry);
    match (entry.form.kind(), Mark::of(&entry.form, closures)) {
        (_, Some(Mark::Stop)) => SmallVec::new(),
        (Kind::Map(map), _) => map.reads.iter().map(|it| inputs[it.input as usize]).collect(),
        (Kind::Fuse(pieces), None) => {
            pieces.iter().map(|it| inputs[it.read.input as usize]).collect()
        }
        _ => inputs.into(),
    }
}

fn flagged(graph: &Graph, ports: impl IntoIterator<Item = Port>) -> Ports<bool> {
    let mut flags = Ports::new(graph, |_| false);
    ports.into_iter().for_each(|port| flags[port] = may_vary(graph.array(port)));
    flags
}

/// The arrays that change with `sources`.
fn active(
    graph: &Graph,
    closures: &[Closure],
    sources: impl IntoIterator<Item = Port>,
) -> Ports<bool> {
    let mut flags = flagged(graph, sources);
    for (at, entry) in graph.entries.iter().enumerate() {
        let closures = entry.closures(closures);
        if let Kind::Loop(it) = entry.form.kind() {
            let inputs = graph.inputs(entry).iter().map(|&port| flags[port]).collect();
            let (_, moved) = active_in_loop(it, closures, inputs);
            for (port, is_active) in outputs(graph, at).zip(moved) {
                flags[port] = is_active && may_vary(graph.array(port));
            }
        } else if links(graph, entry, closures).iter().any(|&port| flags[port]) {
            outputs(graph, at).for_each(|port| flags[port] = may_vary(graph.array(port)));
        }
    }
    flags
}

/// The arrays that `sinks` change with.
fn reached(
    graph: &Graph,
    closures: &[Closure],
    sinks: impl IntoIterator<Item = Port>,
) -> Ports<bool> {
    let mut flags = flagged(graph, sinks);
    for (at, entry) in graph.entries.iter().enumerate().rev() {
        let closures = entry.closures(closures);
        let inputs = match entry.form.kind() {
            _ if !outputs(graph, at).any(|port| flags[port]) => continue,
            Kind::Loop(it) => {
                let outputs = outputs(graph, at).map(|port| flags[port]).collect();
                let (needed, _) = reached_in_loop(it, closures, outputs);
                chosen(&needed).map(|input| graph.inputs(entry)[input]).collect()
            }
            _ => links(graph, entry, closures),
        };
        inputs.into_iter().for_each(|port| flags[port] = may_vary(graph.array(port)));
    }
    flags
}

/// The places of the flags that are set.
pub(super) fn chosen(flags: &[bool]) -> impl Iterator<Item = usize> + Clone {
    (0..flags.len()).filter(|&at| flags[at])
}

/// Flags each array of the state on both sides if it is on either. Says whether `grown` changed.
fn share_state(it: &Loop, grown: &mut Flags, found: &mut Flags) -> bool {
    let changed = (0..it.state).any(|at| found[at] && !grown[at]);
    for at in 0..it.state {
        found[at] |= grown[at];
        grown[at] = found[at];
    }
    changed
}

/// The inputs and the outputs of a loop that change with `inputs` at some step.
fn active_in_loop(it: &Loop, closures: &[Closure], mut inputs: Flags) -> (Flags, Flags) {
    loop {
        let flags = active(&it.body, closures, chosen(&inputs).map(|input| leaf(1 + input)));
        let mut outputs = it.body.roots.iter().map(|&root| flags[root]).collect();
        if !share_state(it, &mut inputs, &mut outputs) {
            return (inputs, outputs);
        }
    }
}

/// The inputs and the outputs of a loop that `outputs` change with at some step.
fn reached_in_loop(it: &Loop, closures: &[Closure], mut outputs: Flags) -> (Flags, Flags) {
    loop {
        let flags = reached(&it.body, closures, chosen(&outputs).map(|root| it.body.roots[root]));
        let mut inputs = (1..it.body.leaves.len()).map(|at| flags[leaf(at)]).collect();
        if !share_state(it, &mut outputs, &mut inputs) {
            return (inputs, outputs);
        }
    }
}

/// The inputs and outputs of a loop that have a derivative at each step. The state is the same in both.
pub(super) struct LoopFlow {
    pub inputs: Flags,
    pub outputs: Flags,
}

impl LoopFlow {
    /// What lies between these inputs and outputs.
    pub fn new(it: &Loop, closures: &[Closure], inputs: &[bool], outputs: &[bool]) -> Self {
        let active = active_in_loop(it, closures, inputs.into());
        let reached = reached_in_loop(it, closures, outputs.into());
        let both = |a: Flags, b: Flags| a.into_iter().zip(b).map(|(a, b)| a && b).collect();
        Self { inputs: both(active.0, reached.0), outputs: both(active.1, reached.1) }
    }
}

impl Trace {
    /// The arrays that `sinks` change with.
    pub(super) fn reached(&self, sinks: &[Port]) -> Ports<bool> {
        reached(self.graph(), &self.snapshot.closures, sinks.iter().copied())
    }

    /// The arrays on a way from `sources` to `sinks`.
    pub(super) fn between(&self, sources: &[Port], sinks: &[Port]) -> Ports<bool> {
        let active = active(self.graph(), &self.snapshot.closures, sources.iter().copied());
        let reached = self.reached(sinks);
        Ports::new(self.graph(), |port| active[port] && reached[port])
    }
}
