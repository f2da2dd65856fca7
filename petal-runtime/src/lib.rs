//! The runtime of Petal. Use it through the `petal` crate.

pub mod api;
pub mod array;
pub mod autodiff;
pub mod backend;
pub mod codegen;
pub mod error;
pub mod graph;
pub mod index;
pub mod lower;
pub mod schedule;

#[doc(hidden)]
pub use api::kernel::{Traced, Tracer};
#[cfg(feature = "half")]
pub use half;
pub use {ndarray, num_complex};
