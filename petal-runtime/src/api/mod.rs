//! Everything that users call: typed handles in, calls of [`crate::graph::build`] out.
//!
//! Generic functions here only convert their arguments and pass them on to code that is not
//! generic, so a user's crate has little to compile.

mod arrays;
mod bounds;
mod combine;
mod compute;
mod convert;
mod elementwise;
mod files;
mod harmonize;
mod lazy_array;
mod make;
mod moves;
mod reduce;
mod reshape;
mod table;

pub use arrays::Arrays;
pub use bounds::{
    Analytic, Bits, ComplexNumber, Float, Integer, Number, Ordered, Real, Scalar, Signed,
};
pub use combine::{fuse, overwrite, stack, stack_new_axis};
pub use compute::{compute, persist};
pub use convert::{IntoLazy, ToRange, ToShape};
pub use elementwise::{RightOperand, broadcast, select};
pub use files::{npy, npz};
pub use harmonize::{Harmonize, Promote, harmonize};
pub use lazy_array::LazyArray;
pub use make::{full, indices, lazy, ones, unknown, zeros};
pub use reduce::tree_reduce;
pub use reshape::{Modifier, Reshaper, collapse, flatten, peel, permute};
