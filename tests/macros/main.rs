//! The index algebra and the three macros, through the public interface.

mod ranges;
mod shapes;
mod transformations;
