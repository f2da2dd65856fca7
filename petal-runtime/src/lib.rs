//! The runtime of Petal. Use it through the `petal` crate.

pub mod array;
pub mod index;
