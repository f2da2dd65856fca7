//! Which Rust types an array may hold: a type in, its [`DType`] out.

use std::marker::PhantomData;

use num_complex::Complex;

use super::{DType, OpaqueType, Prim};

/// A type that arrays may hold.
///
/// Numbers and `bool` run as vector code. Every other type can be moved about and passed to
/// closures, and one of your own needs only `impl Element for Particle {}`.
#[diagnostic::on_unimplemented(
    message = "arrays cannot hold `{Self}`",
    note = "for a type of your own that is `Clone + Send + Sync`, add `impl petal::Element for {Self} {{}}`"
)]
pub trait Element: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    const TYPE: TypeOf<Self> = TypeOf::new(DType::Opaque(OpaqueType::of::<Self>()));
}

/// Proof that a [`DType`] describes `T`.
///
/// Only this module builds one, and it is invariant in `T`, so no `impl Element` can claim another
/// type's description (invariant 1).
#[doc(hidden)]
pub struct TypeOf<T>(DType, PhantomData<fn(T) -> T>);

impl<T> TypeOf<T> {
    const fn new(dtype: DType) -> Self {
        assert!(dtype.size() == size_of::<T>() && dtype.align() == align_of::<T>());
        Self(dtype, PhantomData)
    }

    pub(super) const fn dtype(self) -> DType {
        self.0
    }
}

macro_rules! numbers {
    ($($number:ty => $kind:ident($prim:ident)),* $(,)?) => {$(
        impl Element for $number {
            const TYPE: TypeOf<Self> = TypeOf::new(DType::$kind(Prim::$prim));
        }
    )*};
}

numbers! {
    bool => Prim(Bool),
    i8 => Prim(I8), i16 => Prim(I16), i32 => Prim(I32), i64 => Prim(I64), isize => Prim(I64),
    u8 => Prim(U8), u16 => Prim(U16), u32 => Prim(U32), u64 => Prim(U64), usize => Prim(U64),
    f32 => Prim(F32), f64 => Prim(F64),
    Complex<f32> => Complex(F32), Complex<f64> => Complex(F64),
}

#[cfg(feature = "half")]
numbers!(half::f16 => Prim(F16), half::bf16 => Prim(Bf16));

impl Element for () {}
impl Element for char {}
impl Element for String {}
impl Element for &'static str {}
impl<T: Clone + Send + Sync + 'static> Element for Option<T> {}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Clone + Send + Sync + 'static, $($rest: Clone + Send + Sync + 'static),*>
            Element for ($first, $($rest,)*) {}
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);
