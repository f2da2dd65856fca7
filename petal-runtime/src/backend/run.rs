//! One compute: some roots in, their elements out, and kept in their nodes.

use smallvec::SmallVec;

use super::{Backend, Destination, Signature};
use crate::{
    array::Strided,
    error::Result,
    graph::{Bindings, Graph, Snapshot, Stamp, Value},
};

/// The elements of each root.
pub type Results = SmallVec<[Strided; 2]>;

impl Backend {
    /// Computes `roots` as one graph. The results are row-major.
    pub(crate) fn compute(&self, roots: &[Value]) -> Result<Results> {
        let row_major = |data: &Strided| data.layout().is_row_major();
        let stored: SmallVec<[_; 2]> =
            roots.iter().map(|root| root.stored().filter(row_major)).collect();
        let missing = roots.iter().zip(&stored).filter(|(_, data)| data.is_none());
        let missing: SmallVec<[Value; 2]> = missing.map(|(root, _)| root.clone()).collect();
        let mut results = self.evaluate(&missing)?.into_iter();
        Ok(stored.into_iter().filter_map(|data| data.or_else(|| results.next())).collect())
    }

    /// Sees to it that every root has its elements, in any layout.
    pub(crate) fn persist(&self, roots: &[Value]) -> Result<()> {
        let missing = roots.iter().filter(|root| root.stored().is_none());
        self.evaluate(&missing.cloned().collect::<SmallVec<[_; 2]>>()).map(drop)
    }

    fn evaluate(&self, roots: &[Value]) -> Result<Results> {
        if roots.is_empty() {
            return Ok(Results::new());
        }
        let mut snapshot = Snapshot::of(roots);
        let bindings = snapshot.bindings()?;
        let carried = snapshot.carried();
        snapshot.graph.roots.extend(&carried);
        let mut results = match self.run(&snapshot.graph, &bindings) {
            // The fault may lie in an element of a loop's state that no root needs.
            Err(_) if !carried.is_empty() => {
                snapshot.graph.roots.truncate(roots.len());
                self.run(&snapshot.graph, &bindings)
            }
            outcome => outcome,
        }?;
        let stamp = Stamp::next();
        snapshot.mark_read(stamp);
        for (port, result) in carried.into_iter().zip(results.drain(roots.len()..)) {
            let state = snapshot.value(port);
            state.mark_computed(stamp, true);
            state.keep(result);
        }
        for (root, result) in roots.iter().zip(&mut results) {
            // Data that was only copied into row-major order has lost no history.
            if root.stored().is_none() {
                root.mark_computed(stamp, false);
                *result = root.keep(result.clone());
            }
        }
        Ok(results)
    }

    fn run(&self, graph: &Graph, bindings: &Bindings) -> Result<Results> {
        let signature = Signature {
            leaves: bindings.leaves.iter().map(|leaf| leaf.layout().clone()).collect(),
            destinations: vec![None; graph.roots.len()],
        };
        let plan = self.engine().plan(graph, &signature)?;
        let mut destinations: SmallVec<[_; 2]> =
            graph.roots.iter().map(|_| Destination::Fresh(None)).collect();
        // SAFETY: the plan is this graph's, for these leaves, and no destination is given.
        unsafe { plan.run(graph, bindings, &mut destinations) }?;
        Ok(destinations.into_iter().filter_map(Destination::into_fresh).collect())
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
