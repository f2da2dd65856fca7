//! Element types, strided storage and the buffer pool: Rust values in, untyped memory out, and
//! back.
//!
//! A result starts as a [`Fresh`] buffer in a [`Block`] of the [`pool`]. Once written it is a
//! [`Strided`], which is immutable and shared, and users see it as an [`Array`].
//!
//! # Storage invariants
//!
//! Safety comments cite these by number.
//!
//! 1. [`DType::of::<T>()`](DType::of) describes `T`: types with equal `DType`s have the same size,
//!    alignment and valid values, and the functions of an [`OpaqueType`] are those of its type.
//! 2. A [`Block`] is the only owner of its bytes, which do not move until it is dropped.
//! 3. The pointer of a [`Strided`] or a [`Fresh`] is non-null and aligned for its type, even if
//!    there are no elements.
//! 4. A `Strided` has one stride per axis, and its non-zero dimensions multiply to at most
//!    `isize::MAX`. At every position within them, `pointer + sum(position * stride)` is an
//!    initialised element, and all of these lie in one allocation.
//! 5. Those elements live as long as the `Strided` and nothing writes to them, except the holder
//!    of one that [is unique](Strided::is_unique). Its owner sees to that, or else whoever called
//!    [`Strided::borrowed`].
//! 6. Elements are `Send + Sync`, so any thread may read, clone or drop them.
//! 7. In a pooled buffer whose type needs dropping, an element is marked only if it is
//!    initialised, and the buffer drops exactly the marked ones.

mod chunk;
mod dtype;
mod element;
mod fresh;
mod layout;
mod opaque;
pub mod pool;
mod strided;
#[cfg(test)]
mod tests;
mod typed;
mod wide;

pub use dtype::{DType, Prim};
pub use element::{Element, TypeOf};
pub use fresh::{Fresh, Mould};
pub use layout::{Layout, Strides};
pub use opaque::OpaqueType;
pub use pool::{AllocError, Block};
pub use strided::Strided;
pub use typed::Array;
pub(crate) use wide::with_wide_vectors;

pub use crate::index::Dims;
