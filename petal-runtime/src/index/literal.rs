//! What `shape!` and `transform!` expand to: integers of any type in, a plain value out.
//!
//! Nothing here returns an error. The first one travels along, and ends up in a failed value.

use num_traits::{One, Zero};

use super::limits::checked_index;
use super::rational::{fraction, mul, mul_add};
use super::{MAX_RANK, Output, Range, Rational, Shape, ShapeError, Transformation};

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
        let range = Range::from_small_bounds(start, end, step)
            .unwrap_or_else(|| self.wide_range(start, end, step));
        self.ranges.push(range);
        self
    }

    #[cold]
    fn wide_range(&mut self, start: i128, end: i128, step: i128) -> Range {
        Range::from_wide_bounds(start, end, step).unwrap_or_else(|error| {
            self.fail(error);
            Range::EMPTY
        })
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
#[inline]
pub fn constraint<C: Constraint>(constraint: C) -> Option<i128> {
    constraint.value()
}

/// Part of an output of a `transform!`. The macro has proved that it reads at most one input.
#[derive(Debug)]
pub struct Term(Coefficients);

/// Nearly all terms are whole, and their arithmetic is then a few instructions, or none at all for
/// literals. Fractions, large numbers and errors are dealt with out of line.
#[derive(Debug)]
enum Coefficients {
    Whole { source: Option<usize>, scaling: i32, offset: i32 },
    General(Box<Result<Output, ShapeError>>),
}

impl Term {
    /// The input `axis`.
    #[inline]
    pub fn input(axis: usize) -> Term {
        Term(Coefficients::Whole { source: Some(axis), scaling: 1, offset: 0 })
    }

    /// An integer.
    #[inline]
    pub fn constant(value: i128) -> Term {
        Self::whole(None, 0, value)
            .unwrap_or_else(|| Self::general(|| fraction(value, 1).map(Output::constant)))
    }

    /// `self + other`.
    #[inline]
    pub fn plus(self, other: Term) -> Term {
        let whole = self.parts().zip(other.parts());
        let whole = whole.and_then(|(a, b)| Self::whole(a.0.or(b.0), a.1 + b.1, a.2 + b.2));
        whole.unwrap_or_else(|| {
            Self::general(|| {
                let sum = |a, b| mul_add(Rational::one(), a, b);
                let (a, b) = (self.output()?, other.output()?);
                let (scaling, offset) = (sum(a.scaling, b.scaling)?, sum(a.offset, b.offset)?);
                Ok(Output { source: a.source.or(b.source), scaling, offset })
            })
        })
    }

    /// `self * factor`.
    #[inline]
    pub fn times(self, factor: i128) -> Term {
        let whole = self.parts().and_then(|(source, scaling, offset)| {
            let factor = i128::from(i32::try_from(factor).ok()?);
            Self::whole(source, scaling * factor, offset * factor)
        });
        whole.unwrap_or_else(|| Self::general(|| self.scaled(fraction(factor, 1))))
    }

    /// `self / divisor`, exactly.
    pub fn over(self, divisor: i128) -> Term {
        Self::general(|| self.scaled(fraction(divisor, 1).and_then(|_| fraction(1, divisor))))
    }

    #[inline]
    fn whole(source: Option<usize>, scaling: i128, offset: i128) -> Option<Term> {
        let (scaling, offset) = (scaling.try_into().ok()?, offset.try_into().ok()?);
        Some(Term(Coefficients::Whole { source, scaling, offset }))
    }

    #[cold]
    #[inline(never)]
    fn general(output: impl FnOnce() -> Result<Output, ShapeError>) -> Term {
        Term(Coefficients::General(Box::new(output())))
    }

    /// The source, scaling and offset of a whole term.
    #[inline]
    fn parts(&self) -> Option<(Option<usize>, i128, i128)> {
        let Coefficients::Whole { source, scaling, offset } = self.0 else { return None };
        Some((source, scaling.into(), offset.into()))
    }

    #[inline]
    fn whole_output(&self) -> Option<Output> {
        let ratio = |number: i128| Rational::from_integer(number as i64);
        let (source, scaling, offset) = self.parts()?;
        Some(Output { source, scaling: ratio(scaling), offset: ratio(offset) })
    }

    fn output(self) -> Result<Output, ShapeError> {
        match self.0 {
            Coefficients::General(output) => *output,
            Coefficients::Whole { .. } => Ok(self.whole_output().expect("the term is whole")),
        }
    }

    fn scaled(self, factor: Result<Rational, ShapeError>) -> Result<Output, ShapeError> {
        let (term, factor) = (self.output()?, factor?);
        Ok(Output {
            scaling: mul(term.scaling, factor)?,
            offset: mul(term.offset, factor)?,
            ..term
        })
    }
}

/// The value of a `transform!`, which is failed if any part was bad.
#[inline]
pub fn transformation<const N: usize, const M: usize>(
    inputs: [Option<i128>; N],
    terms: [Term; M],
) -> Transformation {
    let mut outputs = [Output::constant(0); M];
    let mut unread = [true; N];
    let mut is_normal = N.max(M) <= MAX_RANK && inputs.iter().all(Option::is_none);
    for (output, term) in outputs.iter_mut().zip(&terms) {
        *output = term.whole_output().unwrap_or(*output);
        is_normal &= term.parts().is_some()
            && output.source.is_none_or(|axis| {
                !output.scaling.is_zero() && unread.get_mut(axis).is_some_and(std::mem::take)
            });
    }
    if is_normal { Transformation::unconstrained(N, &outputs) } else { normalised(inputs, terms) }
}

#[inline(never)]
fn normalised<const N: usize, const M: usize>(
    inputs: [Option<i128>; N],
    terms: [Term; M],
) -> Transformation {
    let constraints = inputs.map(|constraint| constraint.map(checked_index).transpose());
    Transformation::try_new(constraints, terms.map(Term::output))
        .unwrap_or_else(Transformation::failed)
}
