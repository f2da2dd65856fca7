//! Back ends: a graph and its bindings in, computed arrays out.

mod cache;
#[cfg(feature = "cuda")]
pub mod cuda;
mod engine;
mod faults;
mod looping;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
mod native;
mod reference;
mod remote;
pub(crate) mod routines;
mod run;
mod select;
mod testing;
mod threads;

pub use cache::plans_made;
pub use engine::{Destination, Engine, Plan, Signature};
pub use native::{Explanation, Native, NativeSettings};
pub use reference::Reference;
pub use remote::{RemoteEngine, Remotely, Report};
pub(crate) use run::Results;
pub use select::{Backend, with_backend};
pub(crate) use threads::{no_threads, threads};
