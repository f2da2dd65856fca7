//! [`Traced`]: the typed handle on which a kernel's body runs, stamped out from the table.

use std::marker::PhantomData;

use num_complex::Complex;
use smallvec::SmallVec;

use super::{
    Tracer,
    tape::{Boundary, Id, Mode, Reduction, Root, Subscript},
};
use crate::{
    api::{
        Analytic, Bits, ComplexNumber, Float, Integer, LazyArray, Number, Ordered, Real, Scalar,
        Signed,
        lazy_array::Attempt,
        table::{binary_operators, each_tuple, scalar_methods, unary_operators},
    },
    array::DType,
    graph::{Fold, Op, build::Operation, op::Function},
};

/// A value of the type `T` inside a `lazy_kernel!`.
#[derive(Debug)]
pub struct Traced<'k, T> {
    pub(super) tracer: &'k Tracer,
    id: Id,
    element: PhantomData<T>,
}

impl<T> Clone for Traced<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Traced<'_, T> {}

impl<'k, T> Traced<'k, T> {
    #[inline]
    pub(super) fn new(tracer: &'k Tracer, id: Id) -> Self {
        Self { tracer, id, element: PhantomData }
    }

    /// The entry, which must be on the tape of `tracer`: its type is only known to hold there.
    #[inline]
    pub(super) fn id_in(self, tracer: &Tracer) -> Id {
        assert!(std::ptr::eq(self.tracer, tracer), "a kernel cannot use a variable of another");
        self.id
    }
}

macro_rules! methods {
    ($(
        $(#[$doc:meta])* $bound:ident:
        fn $name:ident($($operand:ident: $element:ty),*) $([$parameter:ident: $type:ty])?
            -> $result:ty = $operation:expr;
    )*) => {$(
        $(#[$doc])*
        pub fn $name(
            self, $($operand: Traced<'k, $element>,)* $($parameter: $type)?
        ) -> Traced<'k, $result>
        where
            T: $bound,
        {
            self.apply($operation.into(), &[self.receiver() $(, $operand.id_in(self.tracer))*])
        }
    )*};
}

macro_rules! unary {
    ($bound:ident: $trait:ident::$method:ident = $op:expr) => {
        /// The unary operator.
        #[allow(clippy::should_implement_trait, reason = "expansions import no traits")]
        pub fn $method(self) -> Self
        where
            T: $bound,
        {
            self.apply($op.into(), &[self.id])
        }
    };
}

macro_rules! folds {
    ($($name:ident: $bound:ident = $fold:ident;)*) => {$(
        /// The reduction over `indices`.
        pub fn $name(self, indices: &[Traced<'k, i64>]) -> Self
        where
            T: $bound,
        {
            Self::new(self.tracer, self.tracer.reduce(Reduction::Fold(Fold::$fold), self.root(), indices))
        }
    )*};
}

impl<'k, T: Scalar> Traced<'k, T> {
    pub(super) fn root(self) -> Root {
        self.root_in(self.tracer)
    }

    pub(super) fn root_in(self, tracer: &Tracer) -> Root {
        Root { id: self.id_in(tracer), dtype: DType::of::<T>() }
    }

    #[inline(always)]
    fn apply<U>(self, operation: Operation, operands: &[Id]) -> Traced<'k, U> {
        let tracer = self.tracer;
        let id = match *operands {
            [a, b] if operation.fixes(1) => tracer.apply(operation, &[a, tracer.fixed(b)]),
            _ => tracer.apply(operation, operands),
        };
        Traced::new(tracer, id)
    }

    /// The entry with all its parts: a literal among complex numbers has only one so far.
    fn receiver(self) -> Id {
        if DType::of::<T>().parts() == 2 { self.cast::<T>().id } else { self.id }
    }

    scalar_methods!(methods);
    unary_operators!(unary);

    methods! {
        /// The greater number, ignoring a NaN.
        Real: fn max(other: T) -> T = Function::Max;
        /// The lesser number, ignoring a NaN.
        Real: fn min(other: T) -> T = Function::Min;
    }

    folds! {
        reduce_sum: Number = Sum;
        reduce_product: Number = Product;
        reduce_max: Ordered = Maximum;
        reduce_min: Ordered = Minimum;
        reduce_all: Truth = All;
        reduce_any: Truth = Any;
    }

    /// The sine and the cosine.
    pub fn sin_cos(self) -> (Self, Self)
    where
        T: Analytic,
    {
        (self.sin(), self.cos())
    }

    /// The complex number with this real part.
    pub fn complex(self, im: Self) -> Traced<'k, Complex<T>>
    where
        Complex<T>: ComplexNumber,
    {
        self.apply(Operation::Complex, &[self.id, im.id_in(self.tracer)])
    }

    /// Rust's `as`.
    pub fn cast<U: Scalar>(self) -> Traced<'k, U> {
        self.apply(Operation::Cast(DType::of::<U>()), &[self.id])
    }

    /// `powi` with an exponent that is itself a value of the kernel.
    pub fn powi_traced(self, exponent: Traced<'k, i32>) -> Self
    where
        T: Analytic,
    {
        match self.tracer.known_integer(exponent.root_in(self.tracer)) {
            Some(exponent) => self.powi(exponent as i32),
            None => self.powf(exponent.cast()),
        }
    }

    /// Where the greatest value over `indices` lies.
    pub fn reduce_argmax<const N: usize>(
        self,
        indices: &[Traced<'k, i64>; N],
    ) -> [Traced<'k, i64>; N]
    where
        T: Ordered,
    {
        self.place(Fold::Maximum, indices)
    }

    /// Where the least value over `indices` lies.
    pub fn reduce_argmin<const N: usize>(
        self,
        indices: &[Traced<'k, i64>; N],
    ) -> [Traced<'k, i64>; N]
    where
        T: Ordered,
    {
        self.place(Fold::Minimum, indices)
    }

    fn place<const N: usize>(self, fold: Fold, indices: &[Traced<i64>; N]) -> [Traced<'k, i64>; N] {
        let first = self.tracer.reduce(Reduction::Place(fold), self.root(), indices);
        std::array::from_fn(|output| Traced::new(self.tracer, first + output as Id))
    }

    /// This integer as part of a subscript.
    pub fn widen(self) -> Traced<'k, i64>
    where
        T: SubscriptType,
    {
        Traced::new(self.tracer, self.tracer.widen(self.root()))
    }

    /// The operands of an operator, when one of them takes its type from the other.
    pub fn alike(self, right: Self) -> Sides<'k, T> {
        Sides { left: self, right: right.id_in(self.tracer) }
    }

    /// The operands of an operator, which may be a complex and a real number.
    pub fn with<U>(self, right: Traced<'k, U>) -> Pair<'k, T, U> {
        Pair { left: self, right }
    }

    /// The operands of a shift, whose amount has any integer type.
    pub fn shifted_by<U: Scalar + Integer>(self, amount: Traced<'k, U>) -> Sides<'k, T> {
        if DType::of::<U>() == DType::of::<T>() {
            return Sides { left: self, right: amount.id_in(self.tracer) };
        }
        // Narrowing must leave an oversized amount oversized.
        let limited = Traced::<u64>::new(
            self.tracer,
            self.tracer.at_most(amount.cast::<u64>().root_in(self.tracer), 64),
        );
        self.alike(limited.cast())
    }
}

/// A `bool`.
#[diagnostic::on_unimplemented(
    message = "`all` and `any` reduce `bool`s, but this is `{Self}`",
    note = "compare it, as in `all(i => x[i] > 0.0)`"
)]
pub trait Truth {}

#[diagnostic::do_not_recommend]
impl Truth for bool {}

/// One subscript of a read.
#[derive(Clone, Copy, Debug)]
pub struct TracedSubscript<'k> {
    value: Traced<'k, i64>,
    mode: Mode,
}

impl TracedSubscript<'_> {
    #[inline]
    pub(super) fn untyped(self, tracer: &Tracer) -> Subscript {
        Subscript { value: self.value.id_in(tracer), mode: self.mode }
    }
}

macro_rules! subscripts {
    ($($(#[$doc:meta])* $name:ident = $mode:expr;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(self) -> TracedSubscript<'k> {
            TracedSubscript { value: self, mode: $mode }
        }
    )*};
}

impl<'k> Traced<'k, i64> {
    subscripts! {
        /// A subscript that must be in bounds everywhere.
        exact = Mode::Exact;
        /// A subscript that must be in bounds where it matters.
        guarded = Mode::Guarded;
        /// `wrap(self)`.
        wrapped = Mode::Bounded(Boundary::Wrap);
        /// `clamp(self)`.
        clamped = Mode::Bounded(Boundary::Clamp);
        /// `mirror(self)`.
        mirrored = Mode::Bounded(Boundary::Mirror);
    }

    /// The quotient, rounded down.
    pub fn div_floor(self, divisor: Self) -> Self {
        if self.tracer.known_integer(divisor.root_in(self.tracer)).is_some_and(i64::is_negative) {
            return self.neg().div_euclid(divisor.neg());
        }
        self.div_euclid(divisor)
    }
}

/// The two sides of a binary operator. They are compared in a step of their own: with the bound on
/// [`Traced::with`], the compiler would guess the right type from the left, and report a mismatch.
#[derive(Debug)]
pub struct Pair<'k, T, U> {
    left: Traced<'k, T>,
    right: Traced<'k, U>,
}

impl<'k, T, U> Pair<'k, T, U> {
    /// The two sides, if they go together.
    pub fn combined<R>(self) -> Sides<'k, R>
    where
        T: Combines<U, Output = R>,
    {
        let Traced { tracer, id, .. } = self.left;
        Sides { left: Traced::new(tracer, id), right: self.right.id_in(tracer) }
    }
}

/// The two sides of a binary operator whose result has the type `T`.
#[derive(Debug)]
pub struct Sides<'k, T> {
    left: Traced<'k, T>,
    right: Id,
}

macro_rules! binary {
    ($bound:ident: $trait:ident::$method:ident, $assign:ident::$assign_method:ident = $op:expr) => {
        /// The binary operator.
        pub fn $method(self) -> Traced<'k, T>
        where
            T: $bound,
        {
            let Traced { tracer, id, .. } = self.left;
            Traced::new(tracer, tracer.apply($op, &[id, self.right]))
        }
    };
}

impl<'k, T> Sides<'k, T> {
    binary_operators!(binary);
}

/// The left side of an operator whose right side is a `U`.
#[diagnostic::on_unimplemented(
    message = "cannot combine `{Self}` with `{U}`",
    label = "the left side is `{Self}`, and the right side is `{U}`",
    note = "both sides of an operator need one type: convert one with `as`. An index is an `i64`"
)]
pub trait Combines<U> {
    /// The type of the result.
    type Output;
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Combines<T> for T {
    type Output = T;
}

#[diagnostic::do_not_recommend]
impl<T: Float> Combines<T> for Complex<T> {
    type Output = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Float> Combines<Complex<T>> for T {
    type Output = Complex<T>;
}

/// An integer.
#[diagnostic::on_unimplemented(
    message = "a subscript must be an integer, but this is `{Self}`",
    label = "not an integer",
    note = "convert it, as in `table[x[i] as i64]`"
)]
pub trait SubscriptType {}

#[diagnostic::do_not_recommend]
impl<T: Integer> SubscriptType for T {}

/// A traced value, or a tuple of such.
pub trait Values<'k>: Copy {
    /// The type that the user writes for it.
    type Elements;
    /// The lazy arrays that it becomes.
    type Arrays;

    /// Each member, in order.
    fn roots(self, tracer: &Tracer) -> SmallVec<[Root; 4]>;

    /// The handles to one entry for each member.
    fn from_ids(tracer: &'k Tracer, next: &mut dyn FnMut() -> Id) -> Self;

    /// The handles to one node for each member.
    fn arrays(nodes: &mut dyn Iterator<Item = Attempt>) -> Self::Arrays;
}

impl<'k, T: Scalar> Values<'k> for Traced<'k, T> {
    type Elements = T;
    type Arrays = LazyArray<T>;

    fn roots(self, tracer: &Tracer) -> SmallVec<[Root; 4]> {
        let mut roots = SmallVec::new();
        roots.push(self.root_in(tracer));
        roots
    }

    fn from_ids(tracer: &'k Tracer, next: &mut dyn FnMut() -> Id) -> Self {
        Self::new(tracer, next())
    }

    fn arrays(nodes: &mut dyn Iterator<Item = Attempt>) -> LazyArray<T> {
        LazyArray::new(nodes.next().expect("there is a node for each member"))
    }
}

macro_rules! tuple {
    ($($member:ident $_second:ident $field:tt),*) => {
        impl<'k, $($member: Values<'k>),*> Values<'k> for ($($member,)*) {
            type Elements = ($($member::Elements,)*);
            type Arrays = ($($member::Arrays,)*);

            fn roots(self, tracer: &Tracer) -> SmallVec<[Root; 4]> {
                [$(self.$field.roots(tracer)),*].into_iter().flatten().collect()
            }

            fn from_ids(tracer: &'k Tracer, next: &mut dyn FnMut() -> Id) -> Self {
                ($($member::from_ids(tracer, next),)*)
            }

            fn arrays(nodes: &mut dyn Iterator<Item = Attempt>) -> Self::Arrays {
                ($($member::arrays(nodes),)*)
            }
        }
    };
}

each_tuple!(tuple);
// A lattice Boltzmann step has nine results, so kernels take longer tuples than the rest.
each_tuple!(
    tuple [A A2 0, B B2 1, C C2 2, D D2 3, E E2 4, F F2 5, G G2 6, H H2 7,]
    I I2 8, J J2 9, K K2 10, L L2 11,
);

macro_rules! method_names {
    ($(
        $(#[$doc:meta])* $bound:ident:
        fn $name:ident $operands:tt $([$($parameter:tt)*])? -> $result:ty = $operation:expr;
    )*) => {
        /// Hands a kernel to the procedural macro, with the names of the methods that it traces.
        #[doc(hidden)]
        #[macro_export]
        macro_rules! __with_method_names {
            ($petal:tt $input:tt) => {
                $petal::__private::lazy_kernel!($petal [$($name)* max min sin_cos complex cast] $input)
            };
        }
    };
}

scalar_methods!(method_names);
