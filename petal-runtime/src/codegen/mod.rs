//! Code generation: a [`Nest`] in, something that runs any box of its iterations out.

mod nest;

pub use nest::{
    Axis, Base, Bounds, Linear, Loops, Nest, Operand, ScalarSource, StoreMode, Tables,
};
