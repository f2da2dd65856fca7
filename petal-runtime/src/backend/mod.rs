//! Back ends: a graph and its bindings in, computed arrays out.

mod engine;

pub use engine::{Destination, Engine, Plan, Signature};
