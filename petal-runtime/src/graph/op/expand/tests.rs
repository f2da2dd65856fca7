//! Holds the exact expansions, and the operations under them, to Rust's own methods.

use crate::{
    array::Prim,
    graph::{
        Expr, ExprBuilder, Instr, Op, Reg,
        op::{Function, Function::*},
    },
};

/// A Rust type that operations work on.
trait Lane: Copy {
    const PRIM: Prim;

    /// The zero-extended bits.
    fn lane(self) -> u64;
}

macro_rules! lanes {
    ($($type:ty, $prim:ident, $bits:expr;)*) => {$(
        impl Lane for $type {
            const PRIM: Prim = Prim::$prim;

            fn lane(self) -> u64 {
                $bits(self).into()
            }
        }
    )*};
}

lanes! {
    bool, Bool, u8::from; u8, U8, u8::from; u16, U16, u16::from; u32, U32, u32::from;
    u64, U64, u64::from; i8, I8, i8::cast_unsigned; i16, I16, i16::cast_unsigned;
    i32, I32, i32::cast_unsigned; i64, I64, i64::cast_unsigned;
    f32, F32, f32::to_bits; f64, F64, f64::to_bits;
}

fn expression(operands: &[Prim], f: impl FnOnce(&mut ExprBuilder, &[Reg]) -> Reg) -> Expr {
    let mut builder = ExprBuilder::default();
    let scalar = |(at, &prim): (usize, &Prim)| builder.push(prim, Instr::Scalar(at as u32));
    let operands: Vec<Reg> = operands.iter().enumerate().map(scalar).collect();
    let result = f(&mut builder, &operands);
    builder.finish(vec![result])
}

fn evaluate(expr: &Expr, scalars: &[u64]) -> u64 {
    let (expr, mut values) = (expr.expanded(), Vec::<u64>::new());
    for step in expr.instrs() {
        values.push(match &step.instr {
            Instr::Const(bits) => *bits,
            Instr::Scalar(at) => scalars[*at as usize],
            Instr::Apply(op, operands) => {
                let operand = |at: usize| operands[at.min(operands.len() - 1)].index();
                let bits = [0, 1, 2].map(|at| values[operand(at)]);
                op.eval(expr.instrs()[operand(2)].prim, step.prim, bits)
            }
            other => panic!("{other:?} is left"),
        });
    }
    values[expr.results()[0].index()]
}

#[derive(Clone, Copy, Debug)]
enum Subject {
    Unary(Function),
    Binary(Function),
    Operation(Op),
}
use Subject::{Binary, Operation, Unary};

/// Compares on every pair of `samples`. Any NaN stands for any other.
fn check<T: Lane + std::fmt::Debug, R: Lane>(samples: &[T], subject: Subject, f: fn(T, T) -> R) {
    let expr = expression(&[T::PRIM; 2], |builder, x| match subject {
        Unary(function) => builder.call(function, &x[..1]),
        Binary(function) => builder.call(function, x),
        Operation(op) => builder.apply(op, x),
    });
    assert_eq!(expr.expanded().instrs()[expr.expanded().results()[0].index()].prim, R::PRIM);
    let number = |bits| Some(bits).filter(|_| Op::Eq.eval(R::PRIM, Prim::Bool, [bits; 3]) == 1);
    for &a in samples {
        for &b in if matches!(subject, Unary(_)) { &samples[..1] } else { samples } {
            let found = evaluate(&expr, &[a.lane(), b.lane()]);
            assert_eq!(number(found), number(f(a, b).lane()), "{subject:?} of {a:?} and {b:?}");
        }
    }
}

macro_rules! unary {
    ($samples:ident: $($function:ident $method:ident),*) => {
        $(check(&$samples, Unary($function), |a, _| a.$method());)*
    };
}

#[test]
fn integers_match_rust() {
    macro_rules! integers {
        ($($T:ident)*) => {$({
            let root = (1 as $T) << ($T::BITS / 2);
            let large = [$T::MIN, $T::MIN + 1, $T::MAX, $T::MAX / 2, $T::MAX / 3, root, root / 2];
            let small = [0, 1, 2, 3, 7, 33, 64, -1, -2, -7, 0x1234_5678_9abc_def0_i64].map(|k| k as $T);
            let x = [&large[..], &small, &[root - 1, root + 1, root.wrapping_neg()]].concat();
            unary!(x: SwapBytes swap_bytes, ReverseBits reverse_bits, CountOnes count_ones);
            unary!(x: CountZeros count_zeros, LeadingZeros leading_zeros, TrailingZeros trailing_zeros);
            check(&x, Binary(SaturatingAdd), $T::saturating_add);
            check(&x, Binary(SaturatingSub), $T::saturating_sub);
            check(&x, Binary(SaturatingMul), $T::saturating_mul);
            check(&x, Binary(AbsDiff), $T::abs_diff);
            check(&x, Binary(Max), $T::max);
            check(&x, Binary(Min), $T::min);
            check(&x, Binary(Pow), |a, b| a.wrapping_pow(b as u32));
            check(&x, Binary(RotateLeft), |a, b| a.rotate_left(b as u32));
            check(&x, Binary(RotateRight), |a, b| a.rotate_right(b as u32));
            check(&x, Operation(Op::Shl), |a, b| a.unbounded_shl(b.lane().min(64) as u32));
            check(&x, Operation(Op::Shr), |a, b| a.unbounded_shr(b.lane().min(64) as u32));
            let divisors: Vec<$T> = x.into_iter().filter(|&b| b != 0).collect();
            check(&divisors, Binary(DivEuclid), $T::wrapping_div_euclid);
            check(&divisors, Binary(RemEuclid), $T::wrapping_rem_euclid);
        })*};
    }
    integers!(i8 i16 i32 i64 u8 u16 u32 u64);
    check(&[i32::MIN, -1, 0, 5], Unary(Signum), |a, _| a.signum());
}

#[test]
fn exact_float_functions_match_rust() {
    macro_rules! floats {
        ($($T:ident)*) => {$({
            let whole = 1.0 / $T::EPSILON;
            let x = [
                0.0, $T::from_bits(1), $T::MIN_POSITIVE, (0.5 as $T).next_down(), 0.5, 1.0, 1.1, 2.5,
                7.3, whole - 0.5, whole + 1.0, $T::MAX, $T::INFINITY, $T::NAN,
            ];
            let x = [x, x.map(|a| -a)].concat();
            unary!(x: Round round, Fract fract, Signum signum, IsNan is_nan, IsFinite is_finite);
            unary!(x: IsInfinite is_infinite, IsNormal is_normal, IsSubnormal is_subnormal);
            unary!(x: IsSignNegative is_sign_negative, IsSignPositive is_sign_positive);
            check(&x, Unary(Powi(0)), |a, _| a.powi(0));
            check(&x, Unary(Powi(11)), |a, _| a.powi(11));
            check(&x, Unary(Powi(-6)), |a, _| a.powi(-6));
            check(&x, Binary(Copysign), $T::copysign);
            check(&x, Binary(DivEuclid), $T::div_euclid);
            check(&x, Binary(RemEuclid), $T::rem_euclid);
            check(&x, Binary(ChainMul), |g, d| if g == 0.0 { 0.0 } else { g * d });
            check(&x, Binary(GateMul), |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b });
            fn ordered(a: $T, b: $T) -> [$T; 2] {
                let pair = if a.total_cmp(&b).is_le() { [a, b] } else { [b, a] };
                if a.is_nan() || b.is_nan() { [$T::NAN; 2] } else { pair }
            }
            check(&x, Operation(Op::Minimum), |a, b| ordered(a, b)[0]);
            check(&x, Operation(Op::Maximum), |a, b| ordered(a, b)[1]);
            // Rust leaves open which of two zeros these give.
            check(&x[1..], Binary(Max), $T::max);
            check(&x[1..], Binary(Min), $T::min);
        })*};
    }
    floats!(f32 f64);
}

fn cast(from: Prim, to: Prim) -> impl Fn(u64) -> u64 {
    let expr = expression(&[from], |builder, x| builder.push(to, Instr::Apply(Op::Cast, x.into())));
    move |bits| evaluate(&expr, &[bits])
}

#[test]
fn halves_widen_exactly_and_narrow_to_the_nearest_even() {
    for (half, fraction, bias) in [(Prim::F16, 10, 15), (Prim::Bf16, 7, 127)] {
        let infinity = (2 * bias + 1) << fraction;
        let value = |bits: u64| {
            let exponent = (bits >> fraction).max(1);
            let significand = bits - ((exponent - 1) << fraction);
            significand as f64 * 2f64.powi(exponent as i32 - bias as i32 - fraction)
        };
        let (widen, from_double) = (cast(half, Prim::F64), cast(Prim::F64, half));
        let from_single = cast(Prim::F32, half);
        for bits in (0..infinity).step_by(29).chain([1, (1 << fraction) - 1, infinity - 1]) {
            assert_eq!(widen(bits | 0x8000), (-value(bits)).lane());
            let tie = (value(bits) + value(bits + 1)) / 2.0;
            let expected = [bits, bits + bits % 2, bits + 1];
            assert_eq!(
                [tie.next_down(), tie, tie.next_up()].map(|x| from_double(x.lane())),
                expected
            );
            let tie = -tie as f32;
            let found =
                [tie.next_up(), tie, tie.next_down()].map(|x| from_single(x.lane()) ^ 0x8000);
            assert_eq!(found, expected);
        }
        assert_eq!(widen(infinity), f64::INFINITY.lane());
        assert_eq!(from_double(1e300.lane()), infinity);
        assert!(f64::from_bits(widen(from_single(f32::NAN.lane()))).is_nan());
    }
    let (just_past_a_tie, from_integer) = ((257i64 << 52) + 1, cast(Prim::I64, Prim::Bf16));
    let rounded = |integer: i64| cast(Prim::Bf16, Prim::I64)(from_integer(integer.lane())) as i64;
    assert_eq!([just_past_a_tie, -just_past_a_tie, -3].map(rounded), [258 << 52, -258 << 52, -3]);
}

#[test]
fn random_bits_are_those_of_the_published_threefry_vectors() {
    let expr = expression(&[Prim::U64; 2], |builder, x| builder.call(RandomBits, x));
    assert_eq!(evaluate(&expr, &[0, 0]), 0x8bd5_0731_9d1c_5ec6);
    let (seed, counter) = (0x0370_7344_1319_8a2e, 0x85a3_08d3_243f_6a88);
    assert_eq!(evaluate(&expr, &[seed, counter]), 0xf27d_669e_ba3e_4725);
}

#[test]
fn expansions_share_work_and_stay_short() {
    // `way` lists the operands that are taken of a shortcut.
    let operations = |way: &[usize], functions: &[Function]| {
        let expr = expression(&[Prim::F64], |builder, x| {
            let calls: Vec<Reg> = functions.iter().map(|&f| builder.call(f, x)).collect();
            calls.into_iter().reduce(|a, b| builder.apply(Op::Add, &[a, b])).unwrap()
        });
        let (instrs, mut count) = (expr.expanded().instrs(), 0);
        let mut is_live = vec![false; instrs.len()];
        is_live[expr.expanded().results()[0].index()] = true;
        for (at, step) in instrs.iter().enumerate().rev() {
            let (true, Instr::Apply(op, operands)) = (is_live[at], &step.instr) else { continue };
            let taken = (0..operands.len()).filter(|it| *op != Op::Shortcut || way.contains(it));
            taken.for_each(|it| is_live[operands[it].index()] = true);
            count += usize::from(!matches!(op, Op::Bitcast | Op::Shortcut));
        }
        count
    };
    let exact = [&[Exp][..], &[Ln], &[Erf], &[Sin], &[Sin, Cos]].map(|it| operations(&[1], it));
    assert_eq!(exact, [26, 29, 48, 29, 36]);
    assert_eq!([Exp, Ln].map(|it| operations(&[0, 2], &[it])), [20, 21]);
}
