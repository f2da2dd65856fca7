//! Lazy, fused, parallel, differentiable arrays.

mod macros;

#[doc(hidden)]
pub use macros::__private;
pub use petal_runtime::index::{
    InputMask, MAX_INDEX, MAX_PIECES, MAX_RANK, Members, Output, Points, Range, Rational, Shape,
    ShapeError, Transformation, TransformationBuilder,
};
