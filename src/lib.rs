//! Lazy, fused, parallel, differentiable arrays.
//!
#![doc = include_str!("../docs/guide.md")]

mod macros;

#[doc(hidden)]
pub use macros::__private;
#[cfg(feature = "half")]
pub use petal_runtime::half::{bf16, f16};
pub use petal_runtime::index::{
    InputMask, MAX_INDEX, MAX_PIECES, MAX_RANK, Members, Output, Points, Range, Rational, Shape,
    ShapeError, Transformation, TransformationBuilder,
};
pub use petal_runtime::{
    api::*,
    array::{Array, Element, pool},
    backend::{Backend, Explanation, with_backend},
    error::{Error, Result},
    graph::{
        Dot,
        build::{Peel, PerAxis},
    },
    ndarray,
    num_complex::Complex,
};

/// Everything that a program needs: `use petal::prelude::*;`.
pub mod prelude {
    pub use petal_runtime::api::*;

    pub use crate::{
        Array, Backend, Complex, Element, Error, Peel, Range, Rational, Result, Shape, ShapeError,
        Transformation, lazy_kernel, shape, transform, with_backend,
    };
    #[cfg(feature = "half")]
    pub use crate::{bf16, f16};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/gradients.md")]
mod gradients {}
