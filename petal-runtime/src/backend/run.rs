//! One compute: some roots in, their elements kept in their nodes.

use std::{cell::Cell, slice::from_ref};

use smallvec::SmallVec;

use super::{Backend, Destination, Signature};
use crate::{
    array::Strided,
    error::Result,
    graph::{Bindings, Snapshot, Value, Walk, build},
};

/// The elements of each root.
pub type Results = SmallVec<[Strided; 2]>;

impl Backend {
    /// Computes `roots` as one graph, and appends their elements, row-major, to `results`.
    pub(crate) fn compute(&self, roots: &[Value], results: &mut Results) -> Result<()> {
        self.persist(roots)?;
        for root in roots {
            match root.stored() {
                Some(data) if data.layout().is_row_major() => results.push(data),
                // The user's own data may lie in any order.
                _ => {
                    let copy = build::crop(root, root.shape(), root.node.location())?;
                    self.compute(from_ref(&copy), results)?;
                }
            }
        }
        Ok(())
    }

    /// Sees to it that every root has its elements, in any layout.
    pub(crate) fn persist(&self, roots: &[Value]) -> Result<()> {
        thread_local! {
            static SPARE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
        }
        let mut workspace = SPARE.take().unwrap_or_default();
        workspace.roots.extend(roots.iter().filter(|root| !root.is_stored()).cloned());
        if !workspace.roots.is_empty() {
            workspace.evaluate(self)?;
        }
        if workspace.snapshot.graph.edges.len() <= Workspace::KEPT_EDGES {
            workspace.clear();
            SPARE.set(Some(workspace));
        }
        Ok(())
    }
}

/// The lists that a compute fills. A thread reuses them, so that a small graph allocates none.
#[derive(Default)]
struct Workspace {
    roots: Vec<Value>,
    walk: Walk,
    snapshot: Snapshot,
    bindings: Bindings,
    signature: Signature,
    destinations: Vec<Destination>,
}

impl Workspace {
    /// The room for a larger graph is given back.
    const KEPT_EDGES: usize = 1 << 10;

    fn evaluate(&mut self, backend: &Backend) -> Result<()> {
        self.snapshot.take(&self.roots, &[], &mut self.walk);
        self.snapshot.bind(&mut self.bindings)?;
        self.signature.leaves.extend(self.bindings.leaves.iter().map(|leaf| leaf.layout().clone()));
        let carried = self.snapshot.carried();
        self.snapshot.graph.roots.extend(&carried);
        let by_products = self.snapshot.by_products();
        self.snapshot.graph.roots.extend(by_products);
        if let Err(error) = self.run(backend) {
            if self.snapshot.graph.roots.len() == self.roots.len() {
                return Err(error);
            }
            // The fault may lie in an element of a loop's state that no root needs.
            self.snapshot.graph.roots.truncate(self.roots.len());
            self.run(backend)?;
        }
        let origins = self.snapshot.mark_read();
        let results = self.destinations.drain(..).filter_map(Destination::into_fresh);
        for (place, (&port, result)) in self.snapshot.graph.roots.iter().zip(results).enumerate() {
            let value = self.snapshot.value(port);
            if (self.roots.len()..self.roots.len() + carried.len()).contains(&place) {
                value.mark_carried();
            }
            value.keep(result, origins);
        }
        Ok(())
    }

    fn run(&mut self, backend: &Backend) -> Result<()> {
        let graph = &self.snapshot.graph;
        self.signature.destinations.resize_with(graph.roots.len(), || None);
        self.destinations.clear();
        self.destinations.resize_with(graph.roots.len(), || Destination::Fresh(None));
        let plan = backend.engine().plan(graph, &self.signature)?;
        // SAFETY: the plan is this graph's, for these leaves, and no destination is given.
        unsafe { plan.run(graph, &self.bindings, &mut self.destinations) }
    }

    fn clear(&mut self) {
        self.roots.clear();
        self.snapshot.clear();
        self.bindings.clear();
        self.signature.leaves.clear();
    }
}

impl Destination {
    /// The array that a successful run made, unless the storage was the caller's.
    pub(crate) fn into_fresh(self) -> Option<Strided> {
        match self {
            Self::Fresh(result) => {
                Some(result.expect("a run that succeeds fills each destination"))
            }
            Self::Given(_) => None,
        }
    }
}
