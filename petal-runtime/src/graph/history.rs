//! What earlier computes did to a graph: a [`Snapshot`] in, the intermediates worth keeping out.
//!
//! Every compute has a number, and stamps it on each node that it is the first to read. The stamps
//! tell whether a computed array may hide a dependence ([`Value::may_hide`]), and they reveal a
//! loop that asks only for a residual each turn, and so never computes its state.
//!
//! Such a loop leaves a chain in which each turn has its own stamp. Once the chain is a few turns
//! long, the compute also keeps the newest arrays that it is producing for the second time. Those
//! are *carried*. From then on, an array that the user still holds, and that was built by the same
//! line and form as a carried one, is kept at once, so no step runs twice.
//!
//! Waiting for a chain matters: keeping an array costs a store and ends its history, so a graph
//! that is merely used twice is left alone.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use super::{Node, Port, Snapshot, Value};

/// The number of one compute. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(u64);

impl Stamp {
    /// A number that no compute has had.
    pub fn next() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        // Relaxed: a compute that happens after another also follows it in this counter's order.
        Self(LAST.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

/// When a node was first read, and when it was last computed.
///
/// Relaxed suffices: both are written before a result is kept under its node's lock, and matter for
/// correctness only to those who have seen that result.
#[derive(Debug)]
pub(super) struct Stamps {
    read: AtomicU64,
    computed: AtomicU64,
    is_carried: AtomicBool,
}

const NEVER: u64 = u64::MAX;

impl Default for Stamps {
    #[inline]
    fn default() -> Self {
        Self { read: NEVER.into(), computed: 0.into(), is_carried: false.into() }
    }
}

impl Node {
    fn first_read(&self) -> u64 {
        self.stamps.read.load(Ordering::Relaxed)
    }

    fn is_carried(&self) -> bool {
        self.stamps.is_carried.load(Ordering::Relaxed)
    }

    /// Whether both come from one line in different turns of a loop.
    fn is_like(&self, other: &Self) -> bool {
        std::ptr::eq(self.location(), other.location()) && self.form() == other.form()
    }
}

impl Value {
    /// Whether this is a computed array whose lost history may have included `other`.
    ///
    /// It errs towards `true`: any compute from the first that read `other` on may have.
    pub fn may_hide(&self, other: &Self) -> bool {
        self.node.stamps.computed.load(Ordering::Relaxed) >= other.node.first_read()
    }

    /// Notes that the compute `stamp` is about to keep this array's elements.
    pub fn mark_computed(&self, stamp: Stamp, is_carried: bool) {
        let stamps = &self.node.stamps;
        stamps.computed.fetch_max(stamp.0, Ordering::Relaxed);
        stamps.is_carried.store(is_carried, Ordering::Relaxed);
    }
}

/// How many earlier turns make a chain a loop.
const LOOP_TURNS: u32 = 3;
/// How many turns a broadcast's chain must have before it is taken for the state itself.
const BROADCAST_TURNS: u32 = 8;
/// The largest broadcast that is ever kept.
const BROADCAST_BYTES: usize = 1 << 30;

/// What lies below one entry.
#[derive(Clone, Copy, Default)]
struct Lineage {
    /// How often the stamp changes along the longest chain.
    turns: u32,
    /// The most elements that it can hold without being a broadcast.
    support: usize,
    /// How many edges of the graph read it.
    readers: usize,
}

impl Snapshot {
    fn node(&self, port: Port) -> &Node {
        match port {
            Port::Leaf(leaf) => &self.leaves[leaf as usize].value.node,
            Port::Node { entry, .. } => &self.nodes[entry as usize],
        }
    }

    /// Notes that the compute `stamp` reads every array that an entry reads.
    pub fn mark_read(&self, stamp: Stamp) {
        for &port in &self.graph.edges {
            let node = self.node(port);
            if node.first_read() > stamp.0 {
                node.stamps.read.fetch_min(stamp.0, Ordering::Relaxed);
            }
        }
    }

    /// The state of a loop that the roots are only a probe of. Ask before [`Self::mark_read`].
    pub fn carried(&self) -> Vec<Port> {
        let leaves = self.leaves.iter().map(|leaf| &*leaf.value.node);
        let mut models: Vec<&Node> = leaves.filter(|node| node.is_carried()).collect();
        if models.is_empty() && self.nodes.iter().all(|node| node.first_read() == NEVER) {
            return Vec::new();
        }
        let lineages = self.lineages();
        let mut kept = self.repeated_state(&lineages);
        models.extend(kept.iter().map(|&entry| &*self.nodes[entry]));
        for (entry, node) in self.nodes.iter().enumerate() {
            // Each reader's recipe has one reference, and so has this snapshot.
            let is_held = Arc::strong_count(node) > lineages[entry].readers + 1;
            if is_held && models.iter().any(|model| model.is_like(node)) {
                kept.push(entry);
            }
        }
        kept.sort_unstable();
        kept.dedup();
        let ports = kept.into_iter().flat_map(|entry| {
            let outputs = 0..self.nodes[entry].form().outputs().len() as u32;
            outputs.map(move |output| Port::Node { entry: entry as u32, output })
        });
        ports.filter(|port| !self.graph.roots.contains(port)).collect()
    }

    fn lineages(&self) -> Vec<Lineage> {
        let size = |port| self.graph.array(port).shape.size().unwrap_or(usize::MAX);
        let mut lineages: Vec<Lineage> = Vec::with_capacity(self.nodes.len());
        for (at, (entry, node)) in self.graph.entries.iter().zip(&self.nodes).enumerate() {
            let (inputs, own) =
                (self.graph.inputs(entry), size(Port::Node { entry: at as u32, output: 0 }));
            let (mut turns, mut support) = (0, if inputs.is_empty() { own } else { 0 });
            for &port in inputs {
                let Port::Node { entry, .. } = port else {
                    support = support.max(size(port));
                    continue;
                };
                let input = &mut lineages[entry as usize];
                let is_older = self.node(port).first_read() != node.first_read();
                input.readers += 1;
                turns = turns.max(input.turns + u32::from(is_older));
                support = support.max(input.support);
            }
            lineages.push(Lineage { turns, support: support.min(own), readers: 0 });
        }
        lineages
    }

    /// The newest entries that an earlier turn of a loop has produced too.
    fn repeated_state(&self, lineages: &[Lineage]) -> Vec<usize> {
        let mut is_needed: Vec<bool> =
            self.nodes.iter().map(|node| node.first_read() == NEVER).collect();
        let mut kept = Vec::new();
        for (at, entry) in self.graph.entries.iter().enumerate().rev() {
            let Lineage { turns, support, .. } = lineages[at];
            if !is_needed[at] || turns < LOOP_TURNS {
                continue;
            }
            let array = &entry.form.outputs()[0];
            let size = array.shape.size().unwrap_or(usize::MAX);
            let is_affordable = size <= support
                || turns >= BROADCAST_TURNS
                    && size.saturating_mul(array.dtype.size()) <= BROADCAST_BYTES;
            if self.nodes[at].first_read() != NEVER && is_affordable {
                kept.push(at);
                continue;
            }
            for port in self.graph.inputs(entry) {
                if let Port::Node { entry, .. } = *port {
                    is_needed[entry as usize] = true;
                }
            }
        }
        kept
    }
}
