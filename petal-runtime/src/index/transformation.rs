//! [`Transformation`]: a rational affine map between index tuples, and its algebra.
//!
//! Every transformation is kept in normal form, so the derived equality compares the maps.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use num_traits::{One, Signed, Zero};
use smallvec::SmallVec;

use super::limits::{check_rank, checked_index};
use super::range::Item;
use super::rational::{mul, mul_add, reduced};
use super::{MAX_RANK, Point, Range, Rational, Shape, ShapeError, copied};

/// One output of a [`Transformation`]: `scaling * input + offset`, or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Output {
    /// The input axis that it reads, or `None` for a constant.
    pub source: Option<usize>,
    /// The factor on that input; 0 for a constant.
    pub scaling: Rational,
    /// What is added to the product.
    pub offset: Rational,
}

impl Output {
    /// The output that is always `value`.
    #[inline]
    pub fn constant(value: impl Into<Rational>) -> Output {
        Output { source: None, scaling: Rational::zero(), offset: value.into() }
    }

    /// The output that copies input `axis`.
    pub fn input(axis: usize) -> Output {
        Output { source: Some(axis), scaling: Rational::one(), offset: Rational::zero() }
    }

    fn at(&self, input: i64) -> Result<Rational, ShapeError> {
        mul_add(self.scaling, input.into(), self.offset)
    }

    /// The map that undoes this one, which is not a constant, reading from `axis`.
    fn inverse(&self, axis: usize) -> Result<Output, ShapeError> {
        let scaling = self.scaling.recip();
        Ok(Output { source: Some(axis), scaling, offset: mul(-self.offset, scaling)? })
    }
}

/// A map between index tuples that shifts, stretches, flips and permutes axes, and adds or
/// removes axes of size one.
///
/// Each input is free or constrained to one integer. Each output is a constant or an affine
/// function of one input, and no input feeds two outputs. Write one with `transform!`, whose
/// syntax `Display` prints.
///
/// A transformation made from bad arguments, such as a divisor of 0, is *failed*:
/// [`Transformation::check`] returns the error, and so does any use of it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Transformation {
    constraints: SmallVec<[Option<i64>; 4]>,
    outputs: SmallVec<[Output; 4]>,
    failure: Option<Arc<ShapeError>>,
}

impl Transformation {
    /// The transformation with these inputs, each free (`None`) or constrained, and these outputs.
    pub fn new(
        constraints: impl IntoIterator<Item = Option<i64>>,
        outputs: impl IntoIterator<Item = Output>,
    ) -> Result<Transformation, ShapeError> {
        let constraints: SmallVec<_> = constraints.into_iter().collect();
        let mut outputs: SmallVec<[Output; 4]> = outputs.into_iter().collect();
        check_rank(constraints.len().max(outputs.len()))?;
        for &constraint in constraints.iter().flatten() {
            checked_index(i128::from(constraint))?;
        }
        for second in 0..outputs.len() {
            let output = normal_output(outputs[second], second, &constraints)?;
            if let Some(input) = output.source
                && let Some(first) = outputs[..second].iter().position(|o| o.source == Some(input))
            {
                return Err(ShapeError::RepeatedInput { input, first, second });
            }
            outputs[second] = output;
        }
        Ok(Transformation { constraints, outputs, failure: None })
    }

    /// The transformation of `rank` free inputs, whose outputs are in normal form already.
    #[inline]
    pub(super) fn unconstrained(rank: usize, outputs: &[Output]) -> Transformation {
        let constraints = copied(&[None; MAX_RANK][..rank], None);
        Transformation { constraints, outputs: copied(outputs, Output::constant(0)), failure: None }
    }

    pub(crate) fn failed(error: ShapeError) -> Transformation {
        Transformation { failure: Some(Arc::new(error)), ..Transformation::default() }
    }

    /// The transformation that changes nothing.
    pub fn identity(rank: usize) -> Transformation {
        check_rank(rank)
            .and_then(|()| Self::new((0..rank).map(|_| None), (0..rank).map(Output::input)))
            .unwrap_or_else(Self::failed)
    }

    /// Takes each range of `shape` to `0..len`, keeping the order.
    pub fn collapsing(shape: &Shape) -> Transformation {
        Self::renumbering(shape, |_| None).unwrap_or_else(Self::failed)
    }

    /// Like [`Transformation::collapsing`], and also removes the axes of size one.
    pub fn normalizing(shape: &Shape) -> Transformation {
        Self::renumbering(shape, |range| (range.len() == 1).then(|| range.first()))
            .unwrap_or_else(Self::failed)
    }

    fn renumbering(
        shape: &Shape,
        constraint: impl Fn(&Range) -> Option<i64>,
    ) -> Result<Transformation, ShapeError> {
        shape.check()?;
        let kept = shape.ranges().iter().enumerate().filter(|(_, r)| constraint(r).is_none());
        let outputs = kept.map(|(axis, range)| Output {
            source: Some(axis),
            scaling: Rational::new_raw(1, range.stride()),
            offset: Rational::new_raw(-range.first(), range.stride()),
        });
        Self::new(shape.ranges().iter().map(&constraint), outputs)
    }

    /// The error that this transformation carries, if it is failed.
    #[inline]
    pub fn check(&self) -> Result<(), ShapeError> {
        self.failure.as_deref().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// The number of inputs.
    #[inline]
    pub fn input_rank(&self) -> usize {
        self.constraints.len()
    }

    /// The number of outputs.
    #[inline]
    pub fn output_rank(&self) -> usize {
        self.outputs.len()
    }

    /// For each input, the one value that it may take, or `None` if it is free.
    #[inline]
    pub fn input_mask(&self) -> &[Option<i64>] {
        &self.constraints
    }

    /// The outputs, in normal form.
    #[inline]
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// For each output, the input that it reads, or `None` for a constant.
    pub fn output_mask(&self) -> Vec<Option<usize>> {
        self.outputs.iter().map(|output| output.source).collect()
    }

    /// The scaling of each output.
    pub fn scalings(&self) -> Vec<Rational> {
        self.outputs.iter().map(|output| output.scaling).collect()
    }

    /// The offset of each output.
    pub fn offsets(&self) -> Vec<Rational> {
        self.outputs.iter().map(|output| output.offset).collect()
    }

    /// Whether it has no constraints and changes nothing.
    pub fn is_identity(&self) -> bool {
        *self == Self::identity(self.input_rank())
    }

    /// Whether every free input feeds an output.
    pub fn is_invertible(&self) -> bool {
        self.invert().is_ok()
    }

    /// The image of one index.
    pub fn apply(&self, index: &[i64]) -> Result<Point, ShapeError> {
        let point = index.iter().map(|&i| Range::single(i)).collect::<Result<Shape, _>>()?;
        Ok(self.apply_to_shape(&point)?.ranges().iter().map(Range::first).collect())
    }

    /// The image of a shape. Fails unless it has the input rank, each constrained axis holds
    /// exactly its constraint, and every image is a whole number.
    pub fn apply_to_shape(&self, shape: &Shape) -> Result<Shape, ShapeError> {
        self.check()?;
        shape.check()?;
        if shape.rank() != self.input_rank() {
            let shape = Box::new(shape.clone());
            return Err(ShapeError::InputRank { transformation: self.boxed(), shape });
        }
        for (axis, (constraint, &range)) in self.constraints.iter().zip(shape.ranges()).enumerate()
        {
            if let Some(constraint) = *constraint
                && (range.len(), range.first()) != (1, constraint)
            {
                let transformation = self.boxed();
                return Err(ShapeError::Constraint { transformation, axis, constraint, range });
            }
        }
        (0..self.output_rank()).map(|output| self.image(output, shape)).collect()
    }

    fn image(&self, output: usize, shape: &Shape) -> Result<Range, ShapeError> {
        let range = self.outputs[output].source.map_or(Range::upto(1), |axis| shape.ranges()[axis]);
        let at = |position| self.whole(output, self.outputs[output].at(range.member(position))?);
        match range.len() {
            0 => Ok(Range::EMPTY),
            1 => Range::single(at(0)?),
            len => Range::from_parts(at(0)?, at(1)? - at(0)?, len),
        }
    }

    fn whole(&self, output: usize, image: Rational) -> Result<i64, ShapeError> {
        if !image.is_integer() {
            return Err(ShapeError::FractionalIndex {
                transformation: self.boxed(),
                output,
                image,
            });
        }
        checked_index((*image.numer()).into())
    }

    /// The inverse, in which constants become constraints and constraints constants.
    pub fn invert(&self) -> Result<Transformation, ShapeError> {
        self.check()?;
        let constraints = self.outputs.iter().enumerate().map(|(axis, output)| {
            output.source.is_none().then(|| self.whole(axis, output.offset)).transpose()
        });
        let outputs = self.constraints.iter().enumerate().map(|(input, constraint)| {
            match (constraint, self.outputs.iter().position(|o| o.source == Some(input))) {
                (Some(value), _) => Ok(Output::constant(*value)),
                (None, Some(axis)) => self.outputs[axis].inverse(axis),
                (None, None) => {
                    Err(ShapeError::NotInvertible { transformation: self.boxed(), input })
                }
            }
        });
        Self::try_new(constraints, outputs)
    }

    /// The transformation that applies `first` and then `self`.
    pub fn compose(&self, first: &Transformation) -> Result<Transformation, ShapeError> {
        self.check()?;
        first.check()?;
        if first.output_rank() != self.input_rank() {
            return Err(ShapeError::CompositionRank { first: first.boxed(), second: self.boxed() });
        }
        let mut constraints = first.constraints.clone();
        for (axis, (constraint, inner)) in self.constraints.iter().zip(&first.outputs).enumerate() {
            let Some(constraint) = *constraint else { continue };
            let reachable = match inner.source {
                None => inner.offset == constraint.into(),
                Some(source) => {
                    let input = inner.inverse(axis)?.at(constraint)?;
                    constraints[source] = Some(*input.numer());
                    input.is_integer()
                }
            };
            if !reachable {
                let (first, second) = (first.boxed(), self.boxed());
                return Err(ShapeError::CompositionConstraint { first, second, axis, constraint });
            }
        }
        let outputs = self.outputs.iter().map(|outer| {
            let Some(inner) = outer.source.map(|axis| first.outputs[axis]) else {
                return Ok(*outer);
            };
            let offset = mul_add(outer.scaling, inner.offset, outer.offset)?;
            Ok(Output { source: inner.source, scaling: mul(outer.scaling, inner.scaling)?, offset })
        });
        Self::try_new(constraints.into_iter().map(Ok), outputs)
    }

    /// [`Transformation::new`] from parts that may have failed.
    pub(super) fn try_new(
        constraints: impl IntoIterator<Item = Result<Option<i64>, ShapeError>>,
        outputs: impl IntoIterator<Item = Result<Output, ShapeError>>,
    ) -> Result<Transformation, ShapeError> {
        let constraints: SmallVec<[_; 4]> = constraints.into_iter().collect::<Result<_, _>>()?;
        let outputs: SmallVec<[_; 4]> = outputs.into_iter().collect::<Result<_, _>>()?;
        Self::new(constraints, outputs)
    }

    fn boxed(&self) -> Box<Transformation> {
        Box::new(self.clone())
    }
}

/// An output that reads a constrained input, or has scaling 0, becomes a constant.
fn normal_output(
    raw: Output,
    output: usize,
    constraints: &[Option<i64>],
) -> Result<Output, ShapeError> {
    let raw = Output { scaling: reduced(raw.scaling)?, offset: reduced(raw.offset)?, ..raw };
    let Some(input) = raw.source else { return Ok(Output::constant(raw.offset)) };
    match constraints.get(input) {
        None => Err(ShapeError::NoSuchInput { output, input, rank: constraints.len() }),
        Some(Some(value)) => Ok(Output::constant(raw.at(*value)?)),
        Some(None) if raw.scaling.is_zero() => Ok(Output::constant(raw.offset)),
        Some(None) => Ok(raw),
    }
}

impl Hash for Transformation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.constraints, &self.outputs).hash(state);
    }
}

/// Prints an input as `a`, `b`, ..., `z`, `a1`, ...
struct InputName(usize);

impl fmt::Display for InputName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = char::from(b'a' + (self.0 % 26) as u8);
        if self.0 < 26 { write!(f, "{letter}") } else { write!(f, "{letter}{}", self.0 / 26) }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(input) = self.source else {
            if self.offset.is_integer() {
                return write!(f, "{}", Item(*self.offset.numer()));
            }
            return write!(f, "({})", self.offset);
        };
        let name = InputName(input);
        if *self == Output::input(input) {
            return write!(f, "{name}");
        }
        // Over one denominator, because `1 / 2` without an index would be Rust's, and so 0.
        let (scaling, offset) = (self.scaling, self.offset.abs());
        let denominator = num_integer::lcm(i128::from(*scaling.denom()), (*offset.denom()).into());
        let over = |value: Rational| {
            i128::from(*value.numer()) * (denominator / i128::from(*value.denom()))
        };
        let term = match over(scaling) {
            1 => name.to_string(),
            -1 => format!("-{name}"),
            factor => format!("{factor} * {name}"),
        };
        let sign = if self.offset.is_negative() { '-' } else { '+' };
        match (over(offset), denominator) {
            (0, 1) => write!(f, "({term})"),
            (0, _) => write!(f, "({term} / {denominator})"),
            (shift, 1) => write!(f, "({term} {sign} {shift})"),
            (shift, _) => write!(f, "(({term} {sign} {shift}) / {denominator})"),
        }
    }
}

impl fmt::Display for Transformation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(error) = &self.failure {
            return write!(f, "<failed transformation: {error}>");
        }
        for (input, constraint) in self.constraints.iter().enumerate() {
            match constraint {
                Some(value) => write!(f, "{} ", Item(*value))?,
                None => write!(f, "{} ", InputName(input))?,
            }
        }
        f.write_str("=>")?;
        self.outputs.iter().try_for_each(|output| write!(f, " {output}"))
    }
}

impl fmt::Debug for Transformation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
