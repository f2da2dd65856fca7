//! The circular functions and their inverses.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::{
    coefficients::{ATAN, COS, SIN},
    value::{Val, two_to},
};
use crate::graph::{Op, op::Library};

/// An angle as `k` quarter turns and a remainder of at most an eighth of a turn.
#[derive(Clone, Copy)]
struct Reduced<'a> {
    x: Val<'a>,
    /// An integer whose low bits are those of `k`.
    turns: Val<'a>,
    sin: Val<'a>,
    cos: Val<'a>,
}

impl<'a> Reduced<'a> {
    fn of(x: Val<'a>) -> Self {
        // Three floats that add up to π/2. All are positive, which keeps the sign of a zero.
        let quarter_turn = x.pick(
            [1.570_796_251_296_997, 7.549_789_4e-8, 5.390_302_5e-15],
            [FRAC_PI_2, 6.123_233_995_736_765e-17, 1.082_856_673_921_913_9e-32],
        );
        let magic = 1.5 * x.format().integral();
        let sum = x.mul_add(FRAC_2_PI, magic);
        let r = quarter_turn.into_iter().fold(x, |r, part| (sum - magic).mul_add(-part, r));
        let z = r * r;
        // Adding 0 makes a zero correction positive, so that `sin(-0)` keeps its sign.
        let sin = z.polynomial(&SIN).mul_add(z, 0.0).mul_add(r, r);
        let cos = z.polynomial(&COS).mul_add(z, -0.5).mul_add(z, 1.0);
        Self { x, turns: sum.bits(), sin, cos }
    }

    fn is_even(self) -> Val<'a> {
        (self.turns & 1).eq(0)
    }

    /// The sign bit of the half turn that `turns` quarter turns end in.
    fn half_turn(turns: Val<'a>) -> Val<'a> {
        (turns << (turns.width() - 2)).sign_bit()
    }

    /// Asks the library where three floats are too few for π/2.
    fn patched(self, function: Library, value: Val<'a>) -> Val<'a> {
        let is_huge = self.x.abs().gt(self.x.pick(1e5, 1e12));
        is_huge.apply(Op::Patch(function), &[self.x, value])
    }
}

pub(super) fn sin(x: Val) -> Val {
    let angle = Reduced::of(x);
    let magnitude = angle.is_even().select(angle.sin, angle.cos);
    angle.patched(Library::Sin, magnitude.flip_sign(Reduced::half_turn(angle.turns)))
}

pub(super) fn cos(x: Val) -> Val {
    let angle = Reduced::of(x);
    let magnitude = angle.is_even().select(angle.cos, angle.sin);
    angle.patched(Library::Cos, magnitude.flip_sign(Reduced::half_turn(angle.turns + 1)))
}

pub(super) fn tan(x: Val) -> Val {
    let angle @ Reduced { sin, cos, .. } = Reduced::of(x);
    let is_even = angle.is_even();
    angle.patched(Library::Tan, is_even.select(sin, -cos) / is_even.select(cos, sin))
}

/// The angle of the point `(x, y)`, neither of which is negative. `ratio` divides the lesser
/// coordinate by the greater.
fn first_quadrant<'a>(y: Val<'a>, x: Val<'a>, ratio: fn(Val<'a>, Val<'a>) -> Val<'a>) -> Val<'a> {
    let t = ratio(y.at_most(x), x.at_least(y));
    let z = t * t;
    let angle = z.polynomial(&ATAN).mul_add(z * t, t);
    x.lt(y).select(x.real(FRAC_PI_2) - angle, angle)
}

pub(super) fn atan(x: Val) -> Val {
    first_quadrant(x.abs(), x.real(1.0), |a, b| a / b).flip_sign(x.sign_bit())
}

/// `√(1 - x²)`.
fn other_leg(x: Val) -> Val {
    x.mul_add(-x, 1.0).sqrt()
}

pub(super) fn asin(x: Val) -> Val {
    first_quadrant(x.abs(), other_leg(x), |a, b| a / b).flip_sign(x.sign_bit())
}

pub(super) fn acos(x: Val) -> Val {
    let angle = first_quadrant(other_leg(x), x.abs(), |a, b| a / b);
    x.lt(0.0).select(x.real(PI) - angle, angle)
}

pub(super) fn atan2<'a>(y: Val<'a>, x: Val<'a>) -> Val<'a> {
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let angle = first_quadrant(y.abs(), x.abs(), |a, b| {
        a.eq(b).select(a.eq(0.0).select(a, a.real(1.0)), a / b)
    });
    x.is_sign_negative().select(x.real(PI) - angle, angle).flip_sign(y.sign_bit())
}

/// Scales by a power of two where the squares would overflow or lose bits.
pub(super) fn hypot<'a>(x: Val<'a>, y: Val<'a>) -> Val<'a> {
    let (a, b) = (x.abs(), y.abs());
    let (limit, shift) = x.pick((40, 90), (450, 600));
    let (is_large, is_small) = ((a + b).gt(two_to(limit)), (a + b).lt(two_to(-limit)));
    let scale = |shift: i64| {
        is_large.select(x.real(two_to(-shift)), is_small.select(x.real(two_to(shift)), x.real(1.0)))
    };
    let (p, q) = (a * scale(shift), b * scale(shift));
    let length = p.mul_add(p, q * q).sqrt() * scale(-shift);
    (a.eq(f64::INFINITY) | b.eq(f64::INFINITY)).select(x.real(f64::INFINITY), length)
}
