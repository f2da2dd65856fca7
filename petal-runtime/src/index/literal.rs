//! What `shape!` and `transform!` expand to: integers of any type in, a plain value out.
//!
//! Nothing here returns an error. The first one travels along, and ends up in a failed value.

use num_traits::One;

use super::limits::checked_index;
use super::rational::{fraction, mul, mul_add};
use super::{Output, Range, Rational, Shape, ShapeError, Transformation};

/// An integer of any type, or a reference to one.
#[diagnostic::on_unimplemented(
    message = "expected an integer, found `{Self}`",
    label = "not an integer",
    note = "bounds, steps, offsets and factors may have any integer type, such as `usize` or `i64`"
)]
pub trait Integer {
    /// The value. A `u128` saturates, which still leaves it far beyond every limit.
    fn wide(&self) -> i128;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Integer for $integer {
            #[inline]
            fn wide(&self) -> i128 {
                i128::try_from(*self).unwrap_or(i128::MAX)
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

#[diagnostic::do_not_recommend]
impl<T: Integer> Integer for &T {
    #[inline]
    fn wide(&self) -> i128 {
        T::wide(self)
    }
}

/// Widens an integer of any type.
#[inline]
pub fn wide<T: Integer>(value: T) -> i128 {
    value.wide()
}

/// What may follow `~*`.
#[diagnostic::on_unimplemented(
    message = "expected ranges after `~*`, found `{Self}`",
    label = "not a `Range`, a `Shape` or a list of ranges",
    note = "for an axis given by numbers, write `~` without the star"
)]
pub trait Axes {
    /// The axes, as a shape.
    fn axes(&self) -> Shape;
}

macro_rules! axes {
    ($([$($generics:tt)*] $axes:ty: |$value:ident| $shape:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Axes for $axes {
            fn axes(&self) -> Shape {
                let $value = self;
                $shape
            }
        }
    )*};
}

axes! {
    [] Range: |range| Shape::from(*range);
    [] Shape: |shape| shape.clone();
    [] [Range]: |ranges| Shape::from(ranges);
    [] Vec<Range>: |ranges| ranges[..].axes();
    [const N: usize] [Range; N]: |ranges| ranges[..].axes();
    [T: Axes + ?Sized] &T: |axes| T::axes(axes);
}

/// A `shape!` being evaluated, one group at a time.
#[derive(Debug, Default)]
pub struct ShapeLiteral {
    ranges: smallvec::SmallVec<[Range; 4]>,
    failure: Option<Box<ShapeError>>,
}

impl ShapeLiteral {
    /// No axes yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends `~ start end step`.
    #[inline]
    pub fn range(&mut self, start: i128, end: i128, step: i128) -> &mut Self {
        match Range::from_wide_bounds(start, end, step) {
            Ok(range) => self.ranges.push(range),
            Err(error) => self.fail(error),
        }
        self
    }

    /// Appends `~* axes`.
    pub fn splice<A: Axes + ?Sized>(&mut self, axes: &A) -> &mut Self {
        let shape = axes.axes();
        match shape.check() {
            Ok(()) => self.ranges.extend_from_slice(shape.ranges()),
            Err(error) => self.fail(error),
        }
        self
    }

    fn fail(&mut self, error: ShapeError) {
        self.failure.get_or_insert_with(|| Box::new(error));
    }

    /// The shape, which is failed if any group was bad.
    #[inline]
    pub fn finish(&mut self) -> Shape {
        self.failure.take().map_or_else(|| Shape::from(&self.ranges[..]), |e| Shape::failed(*e))
    }
}

/// A run-time constraint on an input: an integer, or an `Option` of one.
#[diagnostic::on_unimplemented(
    message = "expected an integer or an `Option` of one, found `{Self}`",
    label = "not a constraint"
)]
pub trait Constraint {
    /// The one value that the input may take, or `None` if it is free.
    fn value(self) -> Option<i128>;
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Constraint for T {
    fn value(self) -> Option<i128> {
        Some(self.wide())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Constraint for Option<T> {
    fn value(self) -> Option<i128> {
        self.map(wide)
    }
}

/// Widens a constraint of any type.
pub fn constraint<C: Constraint>(constraint: C) -> Option<i128> {
    constraint.value()
}

/// Part of an output of a `transform!`. The macro has proved that it reads at most one input.
#[derive(Debug)]
pub struct Term(Result<Output, ShapeError>);

impl Term {
    /// The input `axis`.
    pub fn input(axis: usize) -> Term {
        Term(Ok(Output::input(axis)))
    }

    /// An integer.
    pub fn constant(value: i128) -> Term {
        Term(fraction(value, 1).map(Output::constant))
    }

    /// `self + other`.
    pub fn plus(self, other: Term) -> Term {
        let sum = |a, b| mul_add(Rational::one(), a, b);
        Term(self.0.and_then(|a| {
            let b = other.0?;
            let (scaling, offset) = (sum(a.scaling, b.scaling)?, sum(a.offset, b.offset)?);
            Ok(Output { source: a.source.or(b.source), scaling, offset })
        }))
    }

    /// `self * factor`.
    pub fn times(self, factor: i128) -> Term {
        self.scaled(fraction(factor, 1))
    }

    /// `self / divisor`, exactly.
    pub fn over(self, divisor: i128) -> Term {
        self.scaled(fraction(divisor, 1).and_then(|_| fraction(1, divisor)))
    }

    fn scaled(self, factor: Result<Rational, ShapeError>) -> Term {
        Term(self.0.and_then(|term| {
            let factor = factor?;
            let (scaling, offset) = (mul(term.scaling, factor)?, mul(term.offset, factor)?);
            Ok(Output { scaling, offset, ..term })
        }))
    }
}

/// The value of a `transform!`, which is failed if any part was bad.
pub fn transformation<const N: usize, const M: usize>(
    inputs: [Option<i128>; N],
    outputs: [Term; M],
) -> Transformation {
    let constraints = inputs.map(|constraint| constraint.map(checked_index).transpose());
    Transformation::try_new(constraints, outputs.map(|term| term.0))
        .unwrap_or_else(Transformation::failed)
}
