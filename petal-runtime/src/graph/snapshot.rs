//! Flattens the nodes below some roots: [`Value`]s in, a [`Snapshot`] out.
//!
//! Each node is locked once and alone, so computes that share nodes neither wait for each other
//! nor see a node change halfway.

use std::{iter::once, ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{Bindings, Closure, Entry, Graph, Kind, Node, Port, Recipe, Value};
use crate::{
    array::Strided,
    error::{Error, Location, Result},
};

/// An array that a snapshot does not look into.
#[derive(Clone)]
pub struct Leaf {
    /// The array.
    pub value: Value,
    /// Its elements, unless it is an unknown or the walk was told to stop there.
    pub data: Option<Strided>,
}

/// A graph as it stood at one moment.
#[derive(Default)]
pub struct Snapshot {
    /// The structure.
    pub graph: Graph,
    /// The node behind each entry.
    pub nodes: Vec<Arc<Node>>,
    /// The array behind each leaf.
    pub leaves: Vec<Leaf>,
    /// The bits of every run-time scalar.
    pub scalars: Vec<u64>,
    /// Every closure.
    pub closures: Vec<Closure>,
}

/// A node whose inputs are being visited. Their ports gather on top of the stack.
struct Open {
    value: Value,
    /// How many arrays are pending once its inputs are done.
    height: usize,
    inputs: u32,
    scalars: Range<u32>,
    closures: Range<u32>,
}

/// The stacks and the table of a walk, which can serve many walks.
#[derive(Default)]
pub struct Walk {
    seen: HashMap<(usize, u32), Port>,
    pending: Vec<Value>,
    open: Vec<Open>,
    /// Whether it goes on below a computed array that still has its history.
    sees_history: bool,
}

impl Snapshot {
    /// Everything that `roots` need, down to data and unknowns.
    pub fn of(roots: &[Value]) -> Self {
        Self::above(roots, &[])
    }

    /// As [`Self::of`], but `floor` are the first leaves, whether the roots reach them or not.
    pub fn above(roots: &[Value], floor: &[Value]) -> Self {
        let mut snapshot = Self::default();
        snapshot.take(roots, floor, &mut Walk::default());
        snapshot
    }

    /// As [`Self::above`], but a computed array is a leaf only if its history is gone.
    pub fn with_history(roots: &[Value], floor: &[Value]) -> Self {
        let mut snapshot = Self::default();
        snapshot.take(roots, floor, &mut Walk { sees_history: true, ..Walk::default() });
        snapshot
    }

    /// Makes an empty snapshot what [`Self::above`] returns.
    pub fn take(&mut self, roots: &[Value], floor: &[Value], walk: &mut Walk) {
        for value in floor {
            walk.seen.insert(value.id(), self.add_leaf(value.clone(), None));
        }
        walk.pending.extend(roots.iter().rev().cloned());
        // The list of roots serves as the stack of ports, on which only they remain.
        while let Some(value) = walk.pending.pop() {
            let known = walk.seen.get(&value.id()).copied();
            if let Some(port) = known.or_else(|| self.open(value, walk)) {
                self.graph.roots.push(port);
            }
            while let Some(open) = walk.open.pop_if(|open| open.height == walk.pending.len()) {
                self.close(open, walk);
            }
        }
        walk.seen.clear();
    }

    /// Lets go of every node, but keeps the room for the next [`Self::take`].
    pub fn clear(&mut self) {
        let Graph { leaves, entries, edges, roots } = &mut self.graph;
        leaves.clear();
        entries.clear();
        edges.clear();
        roots.clear();
        // Readers first, so that each node goes alone.
        while self.nodes.pop().is_some() {}
        self.leaves.clear();
        self.scalars.clear();
        self.closures.clear();
    }

    /// Queues the inputs of a new array, or makes it a leaf.
    #[inline]
    fn open(&mut self, value: Value, walk: &mut Walk) -> Option<Port> {
        let state = value.node.state();
        let is_open = walk.sees_history && !state.recipe.inputs.is_empty();
        let data = state.data(value.output).filter(|_| !is_open);
        if data.is_some() || matches!(value.node.form().kind(), Kind::Unknown) {
            let (id, data) = (value.id(), data.cloned());
            drop(state);
            let port = self.add_leaf(value, data);
            walk.seen.insert(id, port);
            return Some(port);
        }
        let Recipe { inputs, scalars, closures } = &state.recipe;
        let span = |start: usize, len: usize| start as u32..(start + len) as u32;
        let (height, count) = (walk.pending.len(), inputs.len() as u32);
        let spans =
            (span(self.scalars.len(), scalars.len()), span(self.closures.len(), closures.len()));
        // One by one: these lists are too short to be worth a call of `memcpy`.
        scalars.iter().for_each(|&bits| self.scalars.push(bits));
        closures.iter().for_each(|closure| self.closures.push(closure.clone()));
        walk.pending.extend(inputs.iter().rev().cloned());
        drop(state);
        // `extend` writes in place, where `push` would copy through the stack and stall.
        walk.open.extend(once(Open {
            value,
            height,
            inputs: count,
            scalars: spans.0,
            closures: spans.1,
        }));
        None
    }

    /// Adds the entry of a node whose inputs are done.
    #[inline]
    fn close(&mut self, Open { value, inputs, scalars, closures, .. }: Open, walk: &mut Walk) {
        let Graph { entries, edges, roots: ports, .. } = &mut self.graph;
        let (entry, first_edge) = (entries.len() as u32, edges.len() as u32);
        ports.drain(ports.len() - inputs as usize..).for_each(|port| edges.push(port));
        let form = value.node.form().clone();
        for output in 0..form.outputs().len() as u32 {
            walk.seen.entry((value.id().0, output)).or_insert(Port::Node { entry, output });
        }
        entries.extend(once(Entry {
            form,
            edges: first_edge..edges.len() as u32,
            scalars,
            closures,
        }));
        ports.push(Port::Node { entry, output: value.output });
        self.nodes.push(value.node);
    }

    #[inline]
    fn add_leaf(&mut self, value: Value, data: Option<Strided>) -> Port {
        self.graph.leaves.push(value.array().clone());
        self.leaves.push(Leaf { value, data });
        Port::Leaf(self.leaves.len() as u32 - 1)
    }

    /// The array behind a port.
    pub fn value(&self, port: Port) -> Value {
        match port {
            Port::Leaf(leaf) => self.leaves[leaf as usize].value.clone(),
            Port::Node { entry, output } => {
                Value { node: self.nodes[entry as usize].clone(), output }
            }
        }
    }

    /// The user's line for each entry.
    pub fn locations(&self) -> Vec<Location> {
        self.nodes.iter().map(|node| node.location()).collect()
    }

    /// What the graph runs on, or an error if it depends on an unknown.
    pub fn bindings(&self) -> Result<Bindings> {
        let mut bindings = Bindings::default();
        self.bind(&mut bindings)?;
        Ok(bindings)
    }

    /// Makes empty bindings what [`Self::bindings`] returns.
    pub fn bind(&self, bindings: &mut Bindings) -> Result<()> {
        for Leaf { value, data } in &self.leaves {
            let Some(data) = data else {
                let shape = Box::new(value.shape().clone());
                return Err(Error::Unknown { shape, at: value.node.location() });
            };
            bindings.leaves.push(data.clone());
        }
        bindings.scalars.extend_from_slice(&self.scalars);
        bindings.closures.extend_from_slice(&self.closures);
        bindings.locations.extend(self.nodes.iter().map(|node| node.location()));
        Ok(())
    }
}
