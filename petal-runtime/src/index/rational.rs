//! Exact arithmetic on the coefficients of transformations, with overflow as an error.

use num_rational::Ratio;
use num_traits::{CheckedAdd, CheckedMul, Zero};

use super::ShapeError;

/// An exact fraction: a scaling or an offset of a transformation.
pub type Rational = Ratio<i64>;

/// Puts a fraction, which may have been built raw, into lowest terms.
pub(super) fn reduced(value: Rational) -> Result<Rational, ShapeError> {
    fraction((*value.numer()).into(), (*value.denom()).into())
}

/// `numerator / denominator`. `i64::MIN` is refused, so that negating a coefficient is safe.
pub(super) fn fraction(numerator: i128, denominator: i128) -> Result<Rational, ShapeError> {
    let value = match denominator {
        0 => return Err(ShapeError::DivisionByZero),
        1 => Ratio::from_integer(numerator),
        _ => Ratio::new(numerator, denominator),
    };
    let narrow = |part: &i128| i64::try_from(*part).ok().filter(|&part| part != i64::MIN);
    match (narrow(value.numer()), narrow(value.denom())) {
        (Some(numerator), Some(denominator)) => Ok(Ratio::new_raw(numerator, denominator)),
        _ => Err(ShapeError::CoefficientOverflow { operation: value.to_string() }),
    }
}

/// `scaling * x + offset`.
pub(super) fn mul_add(
    scaling: Rational,
    x: Rational,
    offset: Rational,
) -> Result<Rational, ShapeError> {
    let wide =
        |value: Rational| Ratio::new_raw(i128::from(*value.numer()), (*value.denom()).into());
    let (a, b, c) = (wide(scaling), wide(x), wide(offset));
    if scaling.is_integer() && x.is_integer() && offset.is_integer() {
        return fraction(a.numer() * b.numer() + c.numer(), 1);
    }
    match a.checked_mul(&b).and_then(|product| product.checked_add(&c)) {
        Some(value) => fraction(*value.numer(), *value.denom()),
        None => Err(ShapeError::CoefficientOverflow { operation: format!("{a} * {b} + {c}") }),
    }
}

/// `left * right`.
pub(super) fn mul(left: Rational, right: Rational) -> Result<Rational, ShapeError> {
    mul_add(left, right, Rational::zero())
}
