//! Functions with exactly the bits of Rust's: rounding, Euclidean division and whole powers.

use super::value::{Val, two_to};
use crate::array::Prim;

/// Adds the float just below a half, since a half itself would carry `0.49999…` up to 1.
pub(super) fn round(x: Val) -> Val {
    (x + x.real(0.5 - two_to(-2 - x.format().fraction)).flip_sign(x.sign_bit())).trunc()
}

/// Multiplies the squares of `x` that the bits of `exponent` name, the lowest first.
pub(super) fn repeated_squares(x: Val, exponent: u32) -> Option<Val> {
    let squares = std::iter::successors(Some(x), |&square| Some(square * square));
    let bits = 0..u32::BITS - exponent.leading_zeros();
    let factors = bits.zip(squares).filter(|(bit, _)| exponent >> bit & 1 == 1);
    factors.map(|(_, square)| square).reduce(|product, square| product * square)
}

pub(super) fn powi(x: Val, exponent: i32) -> Val {
    let power = repeated_squares(x, exponent.unsigned_abs()).unwrap_or(x.real(1.0));
    if exponent < 0 { x.real(1.0) / power } else { power }
}

fn is_unsigned(prim: Prim) -> bool {
    prim.is_integer() && !prim.is_signed()
}

pub(super) fn div_euclid<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    if is_unsigned(a.prim()) {
        return a / b;
    }
    let (quotient, one) =
        if a.prim().is_float() { ((a / b).trunc(), a.real(1.0)) } else { (a / b, a.int(1)) };
    (a % b).lt(0).select(b.gt(0).select(quotient - one, quotient + one), quotient)
}

pub(super) fn rem_euclid<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let remainder = a % b;
    if is_unsigned(a.prim()) {
        return remainder;
    }
    remainder.lt(0).select(remainder + b.abs(), remainder)
}
