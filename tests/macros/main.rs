//! The index algebra and the three macros, through the public interface.

mod language;
mod plans;
mod ranges;
mod reductions;
mod shapes;
mod stencils;
mod subscripts;
mod support;
mod transformations;
