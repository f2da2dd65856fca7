//! The procedural macros of Petal. Use them through the `petal` crate.
