//! Back ends: a graph and its bindings in, computed arrays out.

mod engine;
mod reference;

pub use engine::{Destination, Engine, Plan, Signature};
pub use reference::Reference;
