//! The user's Rust code, with its types erased.

use std::{any::Any, sync::Arc};

use crate::{array::Strided, error::Result};

/// Equally spaced elements in memory.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The address of the first element.
    pub first: *mut u8,
    /// The distance from one element to the next, in bytes.
    pub stride: isize,
}

/// A function of single elements, applied along runs.
pub trait ElementFn: Send + Sync {
    /// Writes `len` elements of each output from clones of the inputs' elements.
    ///
    /// If it panics, it first drops whatever it has written.
    ///
    /// # Safety
    ///
    /// The runs match the inputs and outputs of the node in number and type. Each covers `len`
    /// valid, aligned elements. The inputs are initialised. The outputs are not, and nothing else
    /// reads or writes them meanwhile.
    unsafe fn run(&self, inputs: &[Run], outputs: &[Run], len: usize);
}

/// A function of whole arrays.
pub trait ArrayFn: Send + Sync {
    /// One row-major array for each output of the node. It keeps no reference to the inputs, which
    /// may be borrowed.
    fn run(&self, inputs: &[Strided]) -> Result<Vec<Strided>>;
}

/// Rust code that a node carries. Plans never hold one, so closures may differ between runs.
#[derive(Clone)]
pub enum Closure {
    /// The function of a [`super::Kind::Call`].
    Element(Arc<dyn ElementFn>),
    /// The function of a [`super::Routine::Custom`].
    Array(Arc<dyn ArrayFn>),
    /// A rule that only differentiation looks at.
    Gradient(Arc<dyn Any + Send + Sync>),
}
