//! Flattens the nodes below some roots: [`Value`]s in, a [`Snapshot`] out.
//!
//! Each node is locked once and alone, so computes that share nodes neither wait for each other
//! nor see a node change halfway.

use std::{ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{Bindings, Closure, Entry, Graph, Kind, Node, Port, Value};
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

enum Step {
    Visit(Value),
    /// All inputs are done, and their ports are on top of the stack.
    Finish {
        value: Value,
        inputs: usize,
        scalars: Range<u32>,
        closures: Range<u32>,
    },
}

impl Snapshot {
    /// Everything that `roots` need, down to data and unknowns.
    pub fn of(roots: &[Value]) -> Self {
        Self::above(roots, &[])
    }

    /// As [`Self::of`], but `floor` are the first leaves, whether the roots reach them or not.
    pub fn above(roots: &[Value], floor: &[Value]) -> Self {
        let mut snapshot = Self::default();
        let mut seen: HashMap<(usize, u32), Port> = HashMap::default();
        for value in floor {
            let port = snapshot.add_leaf(value.clone(), None);
            seen.insert(value.id(), port);
        }
        let mut ports: Vec<Port> = Vec::with_capacity(16);
        let mut steps: Vec<Step> = Vec::with_capacity(16);
        steps.extend(roots.iter().rev().cloned().map(Step::Visit));
        while let Some(step) = steps.pop() {
            match step {
                Step::Visit(value) => {
                    if let Some(&port) = seen.get(&value.id()) {
                        ports.push(port);
                    } else if let Some(leaf) = snapshot.open(value, &mut steps) {
                        let id = leaf.value.id();
                        let port = snapshot.add_leaf(leaf.value, leaf.data);
                        seen.insert(id, port);
                        ports.push(port);
                    }
                }
                Step::Finish { value, inputs, scalars, closures } => {
                    let graph = &mut snapshot.graph;
                    let entry = graph.entries.len() as u32;
                    let first_edge = graph.edges.len() as u32;
                    graph.edges.extend(ports.drain(ports.len() - inputs..));
                    let form = value.node.form().clone();
                    for output in 0..form.outputs().len() as u32 {
                        seen.entry((value.id().0, output)).or_insert(Port::Node { entry, output });
                    }
                    let edges = first_edge..graph.edges.len() as u32;
                    graph.entries.push(Entry { form, edges, scalars, closures });
                    ports.push(Port::Node { entry, output: value.output });
                    snapshot.nodes.push(value.node);
                }
            }
        }
        snapshot.graph.roots = ports;
        snapshot
    }

    /// Queues the inputs of a new array, or returns it as a leaf.
    fn open(&mut self, value: Value, steps: &mut Vec<Step>) -> Option<Leaf> {
        let state = value.node.state();
        let data = state.data(value.output).cloned();
        if data.is_some() || matches!(value.node.form().kind(), Kind::Unknown) {
            drop(state);
            return Some(Leaf { value, data });
        }
        let recipe = &state.recipe;
        let span = |start: usize, len: usize| start as u32..(start + len) as u32;
        steps.push(Step::Finish {
            value: value.clone(),
            inputs: recipe.inputs.len(),
            scalars: span(self.scalars.len(), recipe.scalars.len()),
            closures: span(self.closures.len(), recipe.closures.len()),
        });
        self.scalars.extend_from_slice(&recipe.scalars);
        self.closures.extend_from_slice(&recipe.closures);
        steps.extend(recipe.inputs.iter().rev().cloned().map(Step::Visit));
        None
    }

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
        let data = |leaf: &Leaf| {
            leaf.data.clone().ok_or_else(|| Error::Unknown {
                shape: Box::new(leaf.value.shape().clone()),
                at: leaf.value.node.location(),
            })
        };
        Ok(Bindings {
            leaves: self.leaves.iter().map(data).collect::<Result<_>>()?,
            scalars: self.scalars.clone(),
            closures: self.closures.clone(),
            locations: self.locations(),
        })
    }
}
