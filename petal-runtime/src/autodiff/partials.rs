//! The one table of scalar derivatives: an instruction in, a [`Partial`] for each operand out.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use smallvec::{SmallVec, smallvec};

use crate::{
    graph::{
        Instr, Op,
        op::{Function, Val},
    },
    index::Range,
};

/// How a change passes between one operand and the result. The same serves both directions.
#[derive(Clone, Copy)]
pub(super) enum Partial<'a> {
    Zero,
    One,
    MinusOne,
    /// A factor, which may be infinite or NaN where there is no change to multiply.
    Times(Val<'a>),
    /// A finite share. Where it is 0 the branch is not taken, and not even a NaN passes.
    Share(Val<'a>),
    /// A factor of which both of the above hold.
    Gate(Val<'a>),
    /// One where the condition holds, and else a branch not taken.
    If(Val<'a>),
    /// The other branch of [`Self::If`].
    Unless(Val<'a>),
    /// One, but a fault unless the index is in the range.
    Checked(Val<'a>, Range),
}

impl<'a> Partial<'a> {
    /// This partial, but its faultless twin `safe` where `cotangent` is 0, which includes every
    /// branch that is not taken. The other kinds are not looked at there.
    pub fn or_where_idle(self, cotangent: Val<'a>, safe: Self) -> Self {
        let pick = |own: Val<'a>, safe: Val<'a>| match own.reg() == safe.reg() {
            true => own,
            false => cotangent.eq(0.0).select(safe, own),
        };
        match (self, safe) {
            (Self::Share(own), Self::Share(safe)) => Self::Share(pick(own, safe)),
            (Self::Gate(own), Self::Gate(safe)) => Self::Gate(pick(own, safe)),
            (Self::If(own), Self::If(safe)) => Self::If(pick(own, safe)),
            (Self::Unless(own), Self::Unless(safe)) => Self::Unless(pick(own, safe)),
            _ => self,
        }
    }
}

pub(super) type Partials<'a> = SmallVec<[Partial<'a>; 3]>;

/// The partials of a float `result` by its leading operands. The others are [`Partial::Zero`].
pub(super) fn partials<'a>(instr: &Instr, operands: &[Val<'a>], result: Val<'a>) -> Partials<'a> {
    match *instr {
        Instr::Apply(op, _) => of_op(op, operands, result),
        Instr::Call(function, _) => of_function(function, operands, result),
        Instr::Within { range, .. } => smallvec![Partial::Checked(operands[1], range)],
        _ => smallvec![],
    }
}

fn recip(value: Val<'_>) -> Val<'_> {
    value.real(1.0) / value
}

/// `1 - a²`, without cancellation.
fn one_less_square(a: Val<'_>) -> Val<'_> {
    (a.real(1.0) - a) * (a + 1.0)
}

/// The operand that is the result gets everything. A tie, or a NaN that wins, is shared.
fn extreme<'a>(a: Val<'a>, a_wins: Val<'a>, b_wins: Val<'a>) -> Partials<'a> {
    let share = |wins: Val<'a>, loses: Val<'a>| {
        Partial::Share(wins.select(a.real(1.0), loses.select(a.real(0.0), a.real(0.5))))
    };
    smallvec![share(a_wins, b_wins), share(b_wins, a_wins)]
}

/// Of `a - n * b` for a whole number `n`.
fn remainder<'a>(a: Val<'a>, b: Val<'a>, result: Val<'a>) -> Partials<'a> {
    smallvec![Partial::One, Partial::Times(((result - a) / b).apply(Op::RoundTiesEven, &[]))]
}

fn of_op<'a>(op: Op, operands: &[Val<'a>], y: Val<'a>) -> Partials<'a> {
    use Partial::{If, MinusOne, One, Share, Times, Unless, Zero};
    let (a, b) = (operands[0], operands[1.min(operands.len() - 1)]);
    match op {
        Op::Cast => smallvec![One],
        Op::Neg => smallvec![MinusOne],
        Op::Abs => {
            let [up, down, flat] = [1.0, -1.0, 0.0].map(|slope| a.real(slope));
            smallvec![Share(a.gt(0.0).select(up, a.lt(0.0).select(down, flat)))]
        }
        Op::Add => smallvec![One, One],
        Op::Sub => smallvec![One, MinusOne],
        Op::Mul => smallvec![Times(b), Times(a)],
        Op::MulAdd => smallvec![Times(b), Times(a), One],
        Op::Div => smallvec![Times(recip(b)), Times(-y * recip(b))],
        Op::Rem => remainder(a, b, y),
        Op::Sqrt => smallvec![Times(a.real(0.5) / y)],
        Op::Minimum => extreme(a, a.lt(b), b.lt(a)),
        Op::Maximum => extreme(a, b.lt(a), a.lt(b)),
        Op::Select => smallvec![Zero, If(a), Unless(a)],
        Op::Floor | Op::Ceil | Op::Trunc | Op::RoundTiesEven | Op::Bitcast => smallvec![],
        Op::Not | Op::And | Op::Or | Op::Xor | Op::Shl | Op::Shr => smallvec![],
        Op::Eq | Op::Ne | Op::Lt | Op::Le => smallvec![],
        Op::Library(_) | Op::Patch(_) | Op::Shortcut => unreachable!("only expansions have {op:?}"),
    }
}

fn of_function<'a>(function: Function, operands: &[Val<'a>], y: Val<'a>) -> Partials<'a> {
    use Function as F;
    use Partial::{Gate, One, Share, Times};
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    let one = a.real(1.0);
    let slope = match function {
        F::Exp => y,
        F::Exp2 => y * LN_2,
        F::ExpM1 => a.call(F::Exp, &[]),
        F::Ln => recip(a),
        F::Ln1p => recip(a + 1.0),
        F::Log2 => recip(a * LN_2),
        F::Log10 => recip(a * LN_10),
        F::Sin => a.call(F::Cos, &[]),
        F::Cos => -a.call(F::Sin, &[]),
        F::Tan => y * y + 1.0,
        F::Asin => recip(one_less_square(a).sqrt()),
        F::Acos => -recip(one_less_square(a).sqrt()),
        F::Atan => recip(a * a + 1.0),
        F::Sinh => a.call(F::Cosh, &[]),
        F::Cosh => a.call(F::Sinh, &[]),
        F::Tanh => one_less_square(y),
        F::Asinh => recip(a.call(F::Hypot, &[one])),
        F::Acosh => recip((a - 1.0).sqrt() * (a + 1.0).sqrt()),
        F::Atanh => recip(one_less_square(a)),
        F::Sigmoid => y * (one - y),
        F::Erf => (-a * a).call(F::Exp, &[]) * FRAC_2_SQRT_PI,
        F::Cbrt => recip(y * y * 3.0),
        F::Powi(0) | F::Round | F::Signum | F::DivEuclid => return smallvec![],
        F::Powi(1) | F::Fract => return smallvec![One],
        F::Powi(i32::MIN) => y / a * f64::from(i32::MIN),
        F::Powi(power) => a.call(F::Powi(power - 1), &[]) * f64::from(power),
        F::Powf => {
            let by_base = b.call(F::ChainMul, &[a.call(F::Powf, &[b - 1.0])]);
            return smallvec![Times(by_base), Times(y.call(F::ChainMul, &[a.call(F::Ln, &[])]))];
        }
        F::Atan2 => {
            let radius = a.call(F::Hypot, &[b]);
            return smallvec![Times(b / radius / radius), Times(-a / radius / radius)];
        }
        F::Hypot => {
            return [a, b].iter().map(|&x| Times(y.eq(0.0).select(a.real(0.0), x / y))).collect();
        }
        F::Copysign => {
            return smallvec![Share(one.call(F::Copysign, &[a]) * one.call(F::Copysign, &[b]))];
        }
        F::ChainMul | F::GateMul => return smallvec![Times(b), Gate(a)],
        F::Max => return extreme(a, b.lt(a) | b.is_nan() & a.eq(a), a.lt(b) | a.is_nan()),
        F::Min => return extreme(a, a.lt(b) | b.is_nan() & a.eq(a), b.lt(a) | a.is_nan()),
        F::RemEuclid => return remainder(a, b, y),
        F::IsNan
        | F::IsInfinite
        | F::IsFinite
        | F::IsNormal
        | F::IsSubnormal
        | F::IsSignNegative
        | F::IsSignPositive
        | F::SwapBytes
        | F::ReverseBits
        | F::CountOnes
        | F::CountZeros
        | F::LeadingZeros
        | F::TrailingZeros
        | F::SaturatingAdd
        | F::SaturatingSub
        | F::SaturatingMul
        | F::AbsDiff
        | F::Pow
        | F::RotateLeft
        | F::RotateRight
        | F::RandomBits => unreachable!("{function:?} gives no float"),
    };
    smallvec![Times(slope)]
}
