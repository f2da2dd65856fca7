//! A graph as differentiation sees it.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{
    error::{Error, Location, Result},
    graph::{Closure, Form, Graph, Port, Snapshot, Value},
};

/// Something for each array of a graph.
#[derive(Clone)]
pub(super) struct Ports<T> {
    first: Vec<u32>,
    items: Vec<T>,
}

impl<T> Ports<T> {
    pub fn new(graph: &Graph, mut item: impl FnMut(Port) -> T) -> Self {
        let mut items = Vec::with_capacity(graph.leaves.len() + graph.entries.len());
        items.extend((0..graph.leaves.len() as u32).map(Port::Leaf).map(&mut item));
        let mut first = Vec::with_capacity(graph.entries.len());
        for entry in 0..graph.entries.len() {
            first.push(items.len() as u32);
            items.extend(outputs(graph, entry).map(&mut item));
        }
        Self { first, items }
    }

    fn place(&self, port: Port) -> usize {
        match port {
            Port::Leaf(leaf) => leaf as usize,
            Port::Node { entry, output } => (self.first[entry as usize] + output) as usize,
        }
    }
}

impl<T> Index<Port> for Ports<T> {
    type Output = T;

    fn index(&self, port: Port) -> &T {
        &self.items[self.place(port)]
    }
}

impl<T> IndexMut<Port> for Ports<T> {
    fn index_mut(&mut self, port: Port) -> &mut T {
        let place = self.place(port);
        &mut self.items[place]
    }
}

pub(super) fn outputs(graph: &Graph, entry: usize) -> impl Iterator<Item = Port> + Clone + use<> {
    let count = graph.entries[entry].form.outputs().len() as u32;
    (0..count).map(move |output| Port::Node { entry: entry as u32, output })
}

pub(super) fn leaf(number: usize) -> Port {
    Port::Leaf(number as u32)
}

/// One node, with the arrays that its derivative should read as its inputs and outputs.
#[derive(Clone)]
pub(super) struct Site<'a> {
    pub form: &'a Arc<Form>,
    pub inputs: SmallVec<[Value; 4]>,
    pub outputs: SmallVec<[Value; 1]>,
    pub scalars: &'a [u64],
    pub closures: &'a [Closure],
    pub at: Location,
}

/// The history of some results.
pub struct Trace {
    pub(super) snapshot: Snapshot,
    /// Whether only this graph refers to each entry. Such a node may be replaced by a copy, since
    /// nobody can ask for a derivative by it.
    pub(super) is_private: Vec<bool>,
}

impl Trace {
    /// Everything between `roots` and `floor`, which become the first leaves.
    pub fn new(roots: Vec<Value>, floor: &[Value]) -> Self {
        let snapshot = Snapshot::with_history(&roots, floor);
        drop(roots);
        let mut references = vec![1; snapshot.nodes.len()];
        for port in &snapshot.graph.edges {
            if let Port::Node { entry, .. } = *port {
                references[entry as usize] += 1;
            }
        }
        let counts = snapshot.nodes.iter().map(Arc::strong_count);
        let is_private = counts.zip(references).map(|(count, known)| count == known).collect();
        Self { snapshot, is_private }
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.snapshot.graph
    }

    /// The results.
    pub fn roots(&self) -> impl Iterator<Item = Value> {
        self.graph().roots.iter().map(|&root| self.snapshot.value(root))
    }

    pub(super) fn site(&self, entry: usize, value: impl Fn(Port) -> Value) -> Site<'_> {
        let (graph, node) = (self.graph(), &self.graph().entries[entry]);
        Site {
            form: &node.form,
            inputs: graph.inputs(node).iter().map(|&port| value(port)).collect(),
            outputs: outputs(graph, entry).map(&value).collect(),
            scalars: node.scalars(&self.snapshot.scalars),
            closures: node.closures(&self.snapshot.closures),
            at: self.snapshot.nodes[entry].location(),
        }
    }

    /// Where each of `arrays` is, if the results are built on it.
    pub fn find(&self, arrays: &[Value]) -> Vec<Option<Port>> {
        let mut found: HashMap<_, _> = arrays.iter().map(|array| (array.id(), None)).collect();
        for &port in self.graph().edges.iter().chain(&self.graph().roots) {
            let id = match port {
                Port::Leaf(leaf) => self.snapshot.leaves[leaf as usize].value.id(),
                Port::Node { entry, output } => {
                    (Arc::as_ptr(&self.snapshot.nodes[entry as usize]).addr(), output)
                }
            };
            if let Some(place) = found.get_mut(&id) {
                *place = Some(port);
            }
        }
        arrays.iter().map(|array| found[&array.id()]).collect()
    }

    /// Fails if a derivative by `arrays` would have to pass through an array that was computed.
    pub fn check_history(&self, arrays: &[Value], at: Location) -> Result<()> {
        let mut reached = None;
        for (number, it) in self.snapshot.leaves.iter().enumerate() {
            let hides = |array: &&Value| it.value.id() != array.id() && it.value.may_hide(array);
            if let Some(array) = arrays.iter().find(hides)
                && reached.get_or_insert_with(|| self.reached(&self.graph().roots))[leaf(number)]
            {
                let problem = format!(
                    "cannot differentiate by the {array:?}: the {:?} may depend on it, but lost \
                     its history when it was computed. Take the gradient before computing that \
                     array, or use `value_and_grad`; if it is meant as a constant, say so with \
                     `stop_gradient`",
                    it.value
                );
                return Err(Error::invalid(problem, at));
            }
        }
        Ok(())
    }
}
