//! The logarithm, and the functions that are built on it.
//!
//! Each splits its argument as `x = 2^k (1 + f)`, with `1 + f` between `1/√2` and `√2`. Then
//! `ln(1 + f) = 2 atanh(s)` for `s = f / (2 + f)`, whose series converges fast.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_2, LOG10_E};

use super::{
    coefficients::{LN, LN_PRECISE},
    exponential::{exp_of_sum, ln_2_tail, normal_exp_of_sum, normal_limit, unless_tiny},
    value::{Val, two_to},
};
use crate::array::Prim;

/// A positive, finite float as `2^k (1 + f)`.
#[derive(Clone, Copy)]
struct Split<'a> {
    k: Val<'a>,
    f: Val<'a>,
}

impl<'a> Split<'a> {
    fn of(x: Val<'a>) -> Self {
        let lift = x.format().fraction;
        let is_subnormal = x.lt(x.format().least_normal());
        let origin = Self::origin(x);
        let origin = is_subnormal.select(origin + lift as f64, origin);
        Self::counted_from(is_subnormal.select(x * two_to(lift), x), origin)
    }

    fn of_normal(x: Val<'a>) -> Self {
        Self::counted_from(x, Self::origin(x))
    }

    /// The float whose low bits are the exponent field of 1.
    fn origin(like: Val<'a>) -> Val<'a> {
        like.real(like.format().integral() + like.format().bias as f64)
    }

    fn counted_from(x: Val<'a>, origin: Val<'a>) -> Self {
        let (format, least) = (x.format(), x.real(FRAC_1_SQRT_2).bits());
        // This carries into the exponent exactly where the significand reaches √2.
        let carried = x.bits() + (x.real(1.0).bits() - least);
        let significand = (carried & ((1 << format.fraction) - 1)) + least;
        let exponent = carried >> format.fraction | x.real(format.integral()).bits();
        Self { k: exponent.bitcast(x.prim()) - origin, f: significand.bitcast(x.prim()) - 1.0 }
    }

    /// `ln(1 + f)`, with `2s` written as `f - sf` so that the leading term is exact.
    fn ln_significand(self) -> Val<'a> {
        // With `-s` no step is a negation.
        let minus_s = self.f / (self.f.real(-2.0) - self.f);
        let z = minus_s * minus_s;
        minus_s.mul_add(z.mul_add(z.polynomial(&LN), self.f), self.f)
    }

    /// The logarithm to about ten more bits than a float has.
    fn precise_ln(self) -> Pair<'a> {
        let Self { k, f } = self;
        let divisor = Pair::sum(f.real(2.0), f);
        let reciprocal = f.real(1.0) / divisor.high;
        let high = f * reciprocal;
        let low = (-high).mul_add(divisor.low, (-high).mul_add(divisor.high, f)) * reciprocal;
        let s = Pair { high, low };
        let z = s.times(s);
        let mut series = Pair::sum(f.real(2.0 / 3.0), z.high * z.high.polynomial(&LN_PRECISE));
        series.low = series.low + f.pick(-1.986_821_6e-8, 3.700_743_415_417_188e-17);
        let mut whole = Pair::product(k, k.real(LN_2));
        whole.low = k.mul_add(ln_2_tail(k), whole.low);
        whole.plus(Pair { high: high + high, low: low + low }).plus(z.times(s).times(series))
    }
}

/// A number as the sum of a float and a far smaller one.
#[derive(Clone, Copy)]
struct Pair<'a> {
    high: Val<'a>,
    low: Val<'a>,
}

impl<'a> Pair<'a> {
    /// Exact, if `large` is 0 or not smaller than `small`.
    fn sum(large: Val<'a>, small: Val<'a>) -> Self {
        let high = large + small;
        Self { high, low: large - high + small }
    }

    /// Exact.
    fn product(a: Val<'a>, b: Val<'a>) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    fn plus(self, smaller: Self) -> Self {
        let Self { high, low } = Self::sum(self.high, smaller.high);
        Self { high, low: low + (self.low + smaller.low) }
    }

    fn times(self, other: Self) -> Self {
        let Self { high, low } = Self::product(self.high, other.high);
        Self { high, low: self.high.mul_add(other.low, self.low.mul_add(other.high, low)) }
    }
}

/// `value` where `x` is positive and finite, and elsewhere what every logarithm of `x` is.
fn with_special_values<'a>(x: Val<'a>, value: Val<'a>) -> Val<'a> {
    let edge = x.eq(0.0).select(x.real(f64::NEG_INFINITY), x.real(f64::NAN));
    x.gt(0.0).select(x.lt(f64::INFINITY).select(value, x), edge)
}

/// Whether `x` is anything but a positive normal number. Two integer operations tell.
fn is_special(x: Val) -> Val {
    let signed = |number: f64| x.real(number).bitcast(x.pick(Prim::I32, Prim::I64));
    let least = signed(x.format().least_normal());
    // Raising the exponent carries infinities and NaNs out of its field, and leaves negatives low.
    (x.bitcast(least.prim()) + least).lt(least + least)
}

/// The logarithm that `of` works out for a positive, finite number.
fn logarithm<'a>(x: Val<'a>, of: impl Fn(Split<'a>) -> Val<'a>) -> Val<'a> {
    with_special_values(x, of(Split::of(x))).usually(of(Split::of_normal(x)), is_special(x))
}

pub(super) fn ln(x: Val) -> Val {
    logarithm(x, |split| split.k.mul_add(LN_2, split.ln_significand()))
}

pub(super) fn log2(x: Val) -> Val {
    logarithm(x, |split| split.ln_significand().mul_add(LOG2_E, split.k))
}

pub(super) fn log10(x: Val) -> Val {
    logarithm(x, |split| {
        let tail = split.k * x.pick(-1.432_098_9e-8, -2.803_728_127_785_170_4e-18);
        split.k.mul_add(LOG10_2, split.ln_significand().mul_add(LOG10_E, tail))
    })
}

/// `ln(u)` for the rounded `u = 1 + x`, plus what the rounding lost times the slope there.
fn unsigned_ln_1p(x: Val) -> Val {
    let u = x + 1.0;
    let split = Split::of_normal(u);
    with_special_values(u, split.k.mul_add(LN_2, split.ln_significand() + (x - (u - 1.0)) / u))
}

pub(super) fn ln_1p(x: Val) -> Val {
    unless_tiny(x, unsigned_ln_1p(x))
}

/// `ln(1 + excess)`, or `ln(2a)` where `a` is so large that the two agree and squares may overflow.
fn inverse_hyperbolic<'a>(a: Val<'a>, excess: Val<'a>) -> Val<'a> {
    let is_large = a.gt(a.format().integral());
    unsigned_ln_1p(is_large.select(a, excess)) + is_large.select(a.real(LN_2), a.real(0.0))
}

pub(super) fn asinh(x: Val) -> Val {
    let a = x.abs();
    let excess = a.mul_add(a / (a.mul_add(a, 1.0).sqrt() + 1.0), a);
    inverse_hyperbolic(a, excess).flip_sign(x.sign_bit())
}

pub(super) fn acosh(x: Val) -> Val {
    let excess = x - 1.0 + x.mul_add(x, -1.0).sqrt();
    x.lt(1.0).select(x.real(f64::NAN), inverse_hyperbolic(x, excess))
}

pub(super) fn atanh(x: Val) -> Val {
    let a = x.abs();
    (unsigned_ln_1p(a / (x.real(1.0) - a) * 2.0) * 0.5).flip_sign(x.sign_bit())
}

/// `exp(y ln |x|)`. An absolute error in the exponent is a relative one in the result, so the
/// exponent is carried as a pair.
pub(super) fn powf<'a>(x: Val<'a>, y: Val<'a>) -> Val<'a> {
    let ln = Split::of_normal(x).precise_ln();
    let exponent = Pair::product(y, ln.high);
    let usual = normal_exp_of_sum(exponent.high, y.mul_add(ln.low, exponent.low));
    any_powf(x, y).usually(usual, is_special(x) | !exponent.high.abs().lt(normal_limit(x)))
}

fn any_powf<'a>(x: Val<'a>, y: Val<'a>) -> Val<'a> {
    let a = x.abs();
    let ln = Split::of(a).precise_ln();
    // Every larger exponent gives the same, and a finite one keeps `(-1)^∞` from being NaN.
    let limit = x.pick(f32::MAX.into(), f64::MAX);
    let y = y.at_least(-limit).at_most(limit);
    let exponent = Pair::product(y, with_special_values(a, ln.high));
    let magnitude = exp_of_sum(exponent.high, y.mul_add(ln.low, exponent.low));

    let (is_whole, half) = (y.trunc().eq(y), y * 0.5);
    let is_odd = is_whole & half.trunc().ne(half);
    let signed = is_odd.select(magnitude.flip_sign(x.sign_bit()), magnitude);
    let is_complex = x.lt(0.0) & a.lt(f64::INFINITY) & !is_whole;
    (x.eq(1.0) | y.eq(0.0)).select(x.real(1.0), is_complex.select(x.real(f64::NAN), signed))
}
