//! Which element types have which operations. The traits are sealed, and serve as bounds.

use std::{
    fmt::{Debug, Display},
    iter::Sum,
    ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Rem, Shl, Shr, Sub},
};

#[cfg(feature = "half")]
use half::{bf16, f16};
use num_complex::Complex;
use num_traits::{FloatConst, NumAssign, PrimInt, ToPrimitive};

use super::LazyArray;
use crate::array::Element;

mod sealed {
    pub trait Sealed {}
}

/// A number or a `bool`: an element that compiles to vector code.
#[diagnostic::on_unimplemented(
    message = "this operation needs numbers or `bool`s, not `{Self}`",
    note = "`map` applies a Rust closure to elements of any type"
)]
pub trait Scalar: sealed::Sealed + Element + Copy + Default + PartialEq + Debug + Display {}

/// A `bool`, an integer or a float.
#[diagnostic::on_unimplemented(message = "arrays of `{Self}` cannot be compared by size")]
pub trait Ordered: Scalar + PartialOrd {}

/// Declares a bound whose scalars may stand left of a lazy array with each of some operators.
macro_rules! bound {
    ($(#[$meta:meta])* $name:ident: [$($parents:tt)*], left of $($operator:ident)* { $($items:tt)* }) => {
        $(#[$meta])*
        pub trait $name: $($parents)* $(
            + $operator<LazyArray<Self>, Output = LazyArray<Self>>
            + for<'a> $operator<&'a LazyArray<Self>, Output = LazyArray<Self>>
        )* {
            $($items)*
        }
    };
}

bound! {
    /// An integer, a float or a complex number.
    #[diagnostic::on_unimplemented(
        message = "arrays of `{Self}` have no arithmetic",
        note = "`cast` converts `bool`s to numbers, and `map` applies a Rust closure"
    )]
    Number: [Scalar + NumAssign + Sum], left of Add Sub Mul Div {}
}

bound! {
    /// An integer or a float.
    #[diagnostic::on_unimplemented(message = "this operation needs integers or floats, not `{Self}`")]
    Real: [Number + Ordered + ToPrimitive], left of Rem {}
}

bound! {
    /// A `bool` or an integer.
    #[diagnostic::on_unimplemented(message = "this operation needs `bool`s or integers, not `{Self}`")]
    Bits: [Ordered], left of BitAnd BitOr BitXor {}
}

bound! {
    /// An integer of up to 64 bits. Arithmetic on arrays of them wraps.
    #[diagnostic::on_unimplemented(message = "this operation needs integers, not `{Self}`")]
    Integer: [Real + Bits + PrimInt], left of Shl Shr {
        /// The unsigned type of the same size.
        type Unsigned: Integer;

        /// The same number, in a type that holds them all.
        fn widen(self) -> i128;
    }
}

/// A signed integer or a float.
#[diagnostic::on_unimplemented(message = "this operation needs signed numbers, not `{Self}`")]
pub trait Signed: Real {}

/// A float or a complex number.
#[diagnostic::on_unimplemented(
    message = "this operation needs floats or complex numbers, not `{Self}`",
    note = "convert the array first, as in `x.cast::<f64>()`"
)]
pub trait Analytic: Number {}

/// A floating-point type: the bound for code that is generic over precision.
///
/// Inside `lazy_kernel!` literals work as they are. Outside it, write `T::of(0.5)`.
#[diagnostic::on_unimplemented(
    message = "this operation needs floats, not `{Self}`",
    note = "convert the array first, as in `x.cast::<f64>()`"
)]
pub trait Float: Signed + Analytic + num_traits::Float + FloatConst {
    /// The value of this type that is nearest to `value`.
    fn of(value: f64) -> Self;
}

/// `Complex<f32>` or `Complex<f64>`.
#[diagnostic::on_unimplemented(message = "this operation needs complex numbers, not `{Self}`")]
pub trait ComplexNumber: Analytic {
    /// The type of the real and of the imaginary part.
    type Part: Float;
}

macro_rules! implement {
    ($type:ty: $($bound:ident)*) => {
        impl sealed::Sealed for $type {}
        $(impl $bound for $type {})*
    };
}

macro_rules! integers {
    ($($signed:ident $unsigned:ident),*) => {$(
        implement!($signed: Scalar Ordered Number Real Bits Signed);
        implement!($unsigned: Scalar Ordered Number Real Bits);
        integers!($signed => $unsigned);
        integers!($unsigned => $unsigned);
    )*};
    ($type:ident => $unsigned:ident) => {
        impl Integer for $type {
            type Unsigned = $unsigned;

            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }
        }
    };
}

macro_rules! floats {
    ($($type:ident: $of:expr),*) => {$(
        implement!($type: Scalar Ordered Number Real Signed Analytic);

        impl Float for $type {
            #[inline]
            fn of(value: f64) -> Self {
                $of(value)
            }
        }
    )*};
}

macro_rules! complex_numbers {
    ($($part:ident)*) => {$(
        implement!(Complex<$part>: Scalar Number Analytic);

        impl ComplexNumber for Complex<$part> {
            type Part = $part;
        }
    )*};
}

implement!(bool: Scalar Ordered Bits);
integers!(i8 u8, i16 u16, i32 u32, i64 u64, isize usize);
floats!(f32: |value| value as f32, f64: f64::from);
#[cfg(feature = "half")]
floats!(f16: f16::from_f64, bf16: bf16::from_f64);
complex_numbers!(f32 f64);
