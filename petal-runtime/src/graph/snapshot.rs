//! Flattens the nodes below some roots: [`Value`]s in, a [`Snapshot`] out.
//!
//! Each node is locked once and alone, so computes that share nodes neither wait for each other
//! nor see a node change halfway.

use std::{iter::once_with, ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{Bindings, Closure, Elements, Entry, Graph, Kind, Node, Port, Recipe, Value};
use crate::error::{Error, Location, Result};

/// An array that a snapshot does not look into.
#[derive(Clone)]
pub struct Leaf {
    /// The array.
    pub value: Value,
    /// Its elements, unless it is an unknown or the walk was told to stop there.
    pub data: Option<Elements>,
}

impl Leaf {
    #[cold]
    fn unknown(&self) -> Error {
        Error::Unknown {
            shape: Box::new(self.value.shape().clone()),
            at: self.value.node.location(),
        }
    }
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

/// An array that is yet to be visited.
enum Pending {
    /// It has been, by another path.
    Known(Port),
    New(Value, Paths),
}

/// How many ways lead to a node. One that only a single recipe holds needs no place in the table.
#[derive(Clone, Copy, PartialEq)]
enum Paths {
    One,
    Many,
}

/// A node whose inputs are being visited. Their ports gather on top of the stack.
struct Open {
    value: Value,
    paths: Paths,
    /// How many arrays are pending once its inputs are done.
    height: usize,
    inputs: u32,
    scalars: Range<u32>,
    closures: Range<u32>,
}

/// The ports of arrays by their ids. Most graphs share so few that a search beats a hash.
#[derive(Default)]
struct Seen {
    few: Vec<((usize, u32), Port)>,
    more: HashMap<(usize, u32), Port>,
}

impl Seen {
    const FEW: usize = 8;

    #[inline]
    fn get(&self, id: (usize, u32)) -> Option<Port> {
        let found = self.few.iter().find(|it| it.0 == id).map(|it| it.1);
        found.or_else(|| self.more.get(&id).copied())
    }

    /// The first port of an array stands.
    #[inline]
    fn insert(&mut self, id: (usize, u32), port: Port) {
        match self.few.len() {
            ..Self::FEW => self.few.push((id, port)),
            _ => _ = self.more.entry(id).or_insert(port),
        }
    }

    fn clear(&mut self) {
        self.few.clear();
        self.more.clear();
    }
}

/// The stacks and the table of a walk, which can serve many walks.
#[derive(Default)]
pub struct Walk {
    seen: Seen,
    pending: Vec<Pending>,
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
        walk.pending.extend(roots.iter().rev().map(|root| Pending::New(root.clone(), Paths::Many)));
        // The list of roots serves as the stack of ports, on which only they remain.
        while let Some(pending) = walk.pending.pop() {
            match pending {
                Pending::Known(port) => self.graph.roots.push(port),
                Pending::New(value, Paths::Many) => match walk.seen.get(value.id()) {
                    Some(port) => self.graph.roots.push(port),
                    None => self.open(value, Paths::Many, walk),
                },
                Pending::New(value, paths) => self.open(value, paths, walk),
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
        while let Some(node) = self.nodes.pop() {
            Node::release(node, |_| {});
        }
        self.leaves.clear();
        self.scalars.clear();
        self.closures.clear();
    }

    /// Queues the inputs of a new array, or makes it a leaf.
    #[inline]
    fn open(&mut self, value: Value, paths: Paths, walk: &mut Walk) {
        let state = value.node.state();
        let is_open = walk.sees_history && !state.recipe.inputs.is_empty();
        let data = state.data(value.output).filter(|_| !is_open);
        if data.is_some() || matches!(value.node.form().kind(), Kind::Unknown) {
            let (id, data) = (value.id(), data.cloned());
            drop(state);
            let port = self.add_leaf(value, data);
            if paths == Paths::Many {
                walk.seen.insert(id, port);
            }
            return self.graph.roots.push(port);
        }
        let Recipe { inputs, scalars, closures } = &state.recipe;
        let span = |start: usize, len: usize| start as u32..(start + len) as u32;
        let (height, count) = (walk.pending.len(), inputs.len() as u32);
        let spans =
            (span(self.scalars.len(), scalars.len()), span(self.closures.len(), closures.len()));
        // One by one: these lists are too short to be worth a call of `memcpy`.
        scalars.iter().for_each(|&bits| self.scalars.push(bits));
        closures.iter().for_each(|closure| self.closures.push(closure.clone()));
        walk.pending.extend(inputs.iter().rev().map(|input| {
            if Arc::strong_count(&input.node) == 1 {
                return Pending::New(input.clone(), Paths::One);
            }
            let known = walk.seen.get(input.id());
            known.map_or_else(|| Pending::New(input.clone(), Paths::Many), Pending::Known)
        }));
        drop(state);
        // `once_with` is written in place, where `push` would copy through the stack and stall.
        walk.open.extend(once_with(|| Open {
            value,
            paths,
            height,
            inputs: count,
            scalars: spans.0,
            closures: spans.1,
        }));
    }

    /// Adds the entry of a node whose inputs are done.
    #[inline]
    fn close(&mut self, open: Open, walk: &mut Walk) {
        let Open { value, paths, inputs, scalars, closures, .. } = open;
        let Graph { entries, edges, roots: ports, .. } = &mut self.graph;
        let (entry, first_edge) = (entries.len() as u32, edges.len() as u32);
        ports.drain(ports.len() - inputs as usize..).for_each(|port| edges.push(port));
        let (form, edges) = (value.node.form(), first_edge..edges.len() as u32);
        if paths == Paths::Many {
            for output in 0..form.outputs().len() as u32 {
                walk.seen.insert((value.id().0, output), Port::Node { entry, output });
            }
        }
        entries.extend(once_with(|| Entry { form: form.clone(), edges, scalars, closures }));
        ports.push(Port::Node { entry, output: value.output });
        self.nodes.push(value.node);
    }

    #[inline]
    fn add_leaf(&mut self, value: Value, data: Option<Elements>) -> Port {
        self.graph.leaves.extend_from_slice(std::slice::from_ref(value.array()));
        self.leaves.extend(once_with(|| Leaf { value, data }));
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

    /// What the graph runs on, all in this process, or an error if it depends on an unknown.
    pub fn bindings(&self) -> Result<Bindings> {
        self.bindings_by(|_, elements| elements.fetch())
    }

    /// As [`Self::bindings`], but each leaf is what `place` makes of an array and its elements.
    pub fn bindings_by<T>(
        &self,
        place: impl Fn(&Value, Elements) -> Result<T>,
    ) -> Result<Bindings<T>> {
        let leaf = |it: &Leaf| place(&it.value, it.data.clone().ok_or_else(|| it.unknown())?);
        let leaves = self.leaves.iter().map(leaf).collect::<Result<_>>()?;
        let mut bindings = Bindings { leaves, ..Bindings::default() };
        self.bind_entries(&mut bindings);
        Ok(bindings)
    }

    /// Makes empty bindings what [`Self::bindings`] returns. The leaves give up their data.
    pub fn bind(&mut self, bindings: &mut Bindings) -> Result<()> {
        for leaf in &mut self.leaves {
            bindings.leaves.push(leaf.data.take().ok_or_else(|| leaf.unknown())?.fetch()?);
        }
        self.bind_entries(bindings);
        Ok(())
    }

    fn bind_entries<T>(&self, bindings: &mut Bindings<T>) {
        bindings.scalars.extend_from_slice(&self.scalars);
        bindings.closures.extend_from_slice(&self.closures);
        bindings.locations.extend(self.nodes.iter().map(|node| node.location()));
    }
}
