//! Rust's `as` between any two numeric types, from the few conversions that an instruction set has.

use super::Builder;
use crate::{
    array::Prim::{self, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64},
    codegen::jit::machine::{Lanes, Select, Value},
    graph::Op,
};

/// The signed integer type of a size.
pub fn signed(size: usize) -> Prim {
    [I8, I16, I32, I64][size.ilog2() as usize]
}

/// The unsigned integer type of a size.
pub fn unsigned(size: usize) -> Prim {
    [U8, U16, U32, U64][size.ilog2() as usize]
}

/// The bits of a number in a type that holds it exactly.
pub fn bits_of(prim: Prim, number: f64) -> u64 {
    match prim {
        F32 => (number as f32).to_bits().into(),
        F64 => number.to_bits(),
        _ => number as i64 as u64,
    }
}

fn two_to(power: u32) -> f64 {
    (1u128 << power) as f64
}

impl<S: Select> Builder<'_, S> {
    /// `a as to`.
    pub(super) fn cast(&mut self, from: Lanes, to: Prim, a: Value) -> Value {
        match (from.prim.is_float(), to.is_float()) {
            (true, false) => self.saturate(from, to, a),
            (floats, to_floats) if floats == to_floats && from.size() == to.size() => a,
            _ => self.isa.convert(from, to, a).unwrap_or_else(|| self.float_of_int(from, to, a)),
        }
    }

    fn by_number(&mut self, op: Op, ty: Lanes, a: Value, number: f64) -> Value {
        self.apply_by(op, ty, a, bits_of(ty.prim, number))
    }

    /// Each way splits the integer into parts that convert exactly, so that it rounds only once.
    fn float_of_int(&mut self, from: Lanes, to: Prim, a: Value) -> Value {
        let (floats, words) = (from.of(to), from.of(U64));
        match (from.prim, to) {
            (U32, F32) => {
                let halves =
                    [self.shift(Op::Shr, from, a, 16), self.apply_by(Op::And, from, a, 0xffff)];
                let [high, low] = halves.map(|half| self.cast(from.of(I32), F32, half));
                let high = self.by_number(Op::Mul, floats, high, two_to(16));
                self.apply(Op::Add, floats, &[high, low])
            }
            (U32, _) => {
                let wide = self.cast(from, U64, a);
                let biased = self.apply_by(Op::Or, words, wide, two_to(52).to_bits());
                self.by_number(Op::Sub, floats, biased, two_to(52))
            }
            (I64 | U64, F64) => {
                // Each half becomes the low bits of a float with a known exponent.
                let (sign, bias) = if from.prim == I64 { (1 << 31, two_to(63)) } else { (0, 0.0) };
                let high = self.shift(Op::Shr, words, a, 32);
                let high = self.apply_by(Op::Xor, words, high, two_to(84).to_bits() | sign);
                let high = self.by_number(Op::Sub, floats, high, two_to(84) + bias + two_to(52));
                let low = self.apply_by(Op::And, words, a, u32::MAX.into());
                let low = self.apply_by(Op::Or, words, low, two_to(52).to_bits());
                self.apply(Op::Add, floats, &[high, low])
            }
            (I64 | U64, _) => {
                // Where an `f64` would round, the bits that it lacks are folded into one that it has.
                let lost = self.apply_by(Op::And, words, a, 0x7ff);
                let sticky = self.apply_by(Op::Add, words, lost, 0x7ff);
                let odd = self.apply(Op::Or, words, &[a, sticky]);
                let odd = self.apply_by(Op::And, words, odd, !0x7ff);
                let above =
                    self.apply_by(Op::Add, words, a, if from.prim == I64 { 1 << 52 } else { 0 });
                let (above, zero) = (self.shift(Op::Shr, words, above, 53), self.constant(U64, 0));
                let is_exact = self.compare(Op::Eq, words, above, zero);
                let exact = self.isa.select(words, is_exact, a, odd);
                let double = self.cast(from, F64, exact);
                self.cast(from.of(F64), F32, double)
            }
            _ => {
                let wide = self.cast(from, I32, a);
                self.cast(from.of(I32), to, wide)
            }
        }
    }

    /// A float as an integer: 0 for NaN, and the nearest one for a float that is out of range.
    fn saturate(&mut self, from: Lanes, to: Prim, a: Value) -> Value {
        if let Some(result) = self.isa.saturate(from, to, a) {
            return result;
        }
        if (from.prim, to.size()) == (F32, 8) {
            let double = self.cast(from, F64, a);
            return self.saturate(from.of(F64), to, double);
        }
        let bits = 8 * to.size() as u32 - u32::from(to.is_signed());
        let least = if to.is_signed() { -two_to(bits) } else { 0.0 };
        let [least, limit] =
            [least, two_to(bits)].map(|x| self.constant(from.prim, bits_of(from.prim, x)));
        // NaN fails the test for being above the least number, which suits if that is 0.
        let raised = (!to.is_signed()).then(|| self.isa.select_by_order(from, least, a, true));
        let number = raised.flatten().unwrap_or_else(|| {
            let (is_number, zero) = (self.compare(Op::Eq, from, a, a), self.constant(from.prim, 0));
            let number = self.isa.select(from, is_number, a, zero);
            self.apply(Op::Maximum, from, &[number, least])
        });
        if to.size() < from.size() {
            let clamped = self.by_number(Op::Minimum, from, number, two_to(bits) - 1.0);
            return self.truncate(from, to, clamped);
        }
        let (truncated, greatest) =
            (self.truncate(from, to, number), self.constant(to, u64::MAX >> (64 - bits)));
        let overflows = self.compare(Op::Le, from, limit, number);
        self.isa.select(from.of(to), overflows, greatest, truncated)
    }

    /// A float that is within the range of `to` as an integer.
    fn truncate(&mut self, from: Lanes, to: Prim, a: Value) -> Value {
        if let Some(result) = self.isa.convert(from, to, a) {
            return result;
        }
        match (from.prim, to) {
            (_, I64 | U64) => {
                // Added to 1.5 * 2^52, a small whole number shows in the low bits.
                let (words, magic) = (from.of(U64), 1.5 * two_to(52));
                let whole = self.apply(Op::Trunc, from, &[a]);
                let high = self.by_number(Op::Mul, from, whole, two_to(32).recip());
                let high = self.apply(Op::Floor, from, &[high]);
                let scale = self.constant(F64, (-two_to(32)).to_bits());
                let low = self.apply(Op::MulAdd, from, &[high, scale, whole]);
                let [high, low] =
                    [high, low].map(|half| self.by_number(Op::Add, from, half, magic));
                let halves = [
                    self.shift(Op::Shl, words, high, 32),
                    self.apply_by(Op::And, words, low, u32::MAX.into()),
                ];
                self.apply(Op::Or, words, &halves)
            }
            (F32, U32) => {
                let half = self.constant(F32, bits_of(F32, two_to(31)));
                let (is_low, lowered) =
                    (self.compare(Op::Lt, from, a, half), self.apply(Op::Sub, from, &[a, half]));
                let [low, high] = [a, lowered].map(|part| self.truncate(from, I32, part));
                let high = self.apply_by(Op::Xor, from.of(U32), high, 1 << 31);
                self.isa.select(from.of(U32), is_low, low, high)
            }
            _ => {
                let through = if to == U32 { I64 } else { I32 };
                let wide = self.truncate(from, through, a);
                self.cast(from.of(through), to, wide)
            }
        }
    }
}
