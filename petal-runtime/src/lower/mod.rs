//! Lowering: a graph in, a program of fused kernels and the buffers between them out.

mod kernel;

pub use kernel::{Access, Action, Body, FoldOrder, Folding, Kernel, Scalar, Step};

/// A buffer of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);
