//! Back ends: a graph and its bindings in, computed arrays out.

mod engine;
mod looping;
mod native;
mod reference;
pub(crate) mod routines;
mod run;
mod select;
mod testing;

pub use engine::{Destination, Engine, Plan, Signature};
pub use native::{Explanation, Native, NativeSettings, plans_made};
pub use reference::Reference;
pub(crate) use run::Results;
pub use select::{Backend, with_backend};
