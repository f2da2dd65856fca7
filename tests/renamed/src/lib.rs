//! A library that re-exports Petal's macros, as a facade over Petal would.

pub use flower::{lazy_kernel, shape, transform};
