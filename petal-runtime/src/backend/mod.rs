//! Back ends: a graph and its bindings in, computed arrays out.

mod engine;
mod reference;
mod run;
mod select;
mod testing;

pub use engine::{Destination, Engine, Plan, Signature};
pub use reference::Reference;
pub use select::{Backend, with_backend};
