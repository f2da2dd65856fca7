//! One compute: some roots in, their elements out, and kept in their nodes.

use smallvec::SmallVec;

use super::{Backend, Destination, Signature};
use crate::{
    array::Strided,
    error::Result,
    graph::{Snapshot, Value},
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
        let snapshot = Snapshot::of(roots);
        let bindings = snapshot.bindings()?;
        let signature = Signature {
            leaves: bindings.leaves.iter().map(|leaf| leaf.layout().clone()).collect(),
            destinations: vec![None; roots.len()],
        };
        let plan = self.engine().plan(&snapshot.graph, &signature)?;
        let mut destinations: SmallVec<[_; 2]> =
            roots.iter().map(|_| Destination::Fresh(None)).collect();
        // SAFETY: the plan is this graph's, for these leaves, and no destination is given.
        unsafe { plan.run(&snapshot.graph, &bindings, &mut destinations) }?;
        let keep = |(root, destination): (&Value, Destination)| {
            let result = destination.into_fresh().expect("every root was asked for fresh");
            let kept = root.keep(result.clone());
            if kept.layout().is_row_major() { kept } else { result }
        };
        Ok(roots.iter().zip(destinations).map(keep).collect())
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
