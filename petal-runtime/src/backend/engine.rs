//! What every back end provides.

use std::sync::Arc;

use super::RemoteEngine;
use crate::{
    array::{Layout, Strided},
    error::Result,
    graph::{Bindings, Graph},
};

/// The memory layouts that a plan is made for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The layout of each leaf.
    pub leaves: Vec<Layout>,
    /// For each root, the layout of the caller's storage, or `None` for a fresh row-major array.
    pub destinations: Vec<Option<Layout>>,
}

/// Where one root goes.
pub enum Destination {
    /// Into an array that the plan makes. It holds that array after a successful run.
    Fresh(Option<Strided>),
    /// Into the caller's storage, whose element at position 0 is here. The elements are not opaque.
    Given(*mut u8),
}

/// A graph made ready to run any number of times, on any threads at once.
pub trait Plan: Send + Sync {
    /// Computes every root. A panic of the user's closures passes through.
    ///
    /// # Safety
    ///
    /// `graph` equals the one that was planned, and `bindings` fit it. The leaves and destinations
    /// have the layouts of the signature. Given destinations are valid for writes, and overlap
    /// neither each other nor any leaf.
    unsafe fn run(
        &self,
        graph: &Graph,
        bindings: &Bindings,
        destinations: &mut [Destination],
    ) -> Result<()>;
}

/// A way to compute graphs.
pub trait Engine: Send + Sync {
    /// A plan for this graph, which may come from a cache.
    fn plan(&self, graph: &Graph, signature: &Signature) -> Result<Arc<dyn Plan>>;

    /// How it computes without bringing arrays into this process, if it keeps them elsewhere.
    fn remote(&self) -> Option<&dyn RemoteEngine> {
        None
    }
}
