//! Operations on vectors of numbers: the instruction set's own, or else made from simpler ones, or
//! else a call of the function that defines them.

use smallvec::SmallVec;

use super::{
    Builder,
    cast::{bits_of, signed, unsigned},
};
use crate::{
    array::Prim,
    codegen::jit::machine::{
        Call, Class, Condition, Instruction, Kind, Lanes, Select, Source, Value,
    },
    graph::Op,
};

fn sign_bit(ty: Lanes) -> u64 {
    1 << (8 * ty.size() - 1)
}

/// The 16-bit lanes that pairs of bytes make.
fn byte_pairs(ty: Lanes) -> Lanes {
    Lanes { prim: Prim::U16, count: ty.count.div_ceil(2) }
}

impl<S: Select> Builder<'_, S> {
    /// An operation whose operands and result have one type.
    pub(super) fn apply(&mut self, op: Op, ty: Lanes, operands: &[Value]) -> Value {
        if let (Op::Shl | Op::Shr, &[a, amount]) = (op, operands)
            && let Some(amount) = self.isa.code().splat_bits(amount)
        {
            return self.shift(op, ty, a, amount);
        }
        if let Some(result) = self.isa.apply(op, ty, operands) {
            return result;
        }
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            Op::Neg if ty.prim.is_float() => self.apply_by(Op::Xor, ty, a, sign_bit(ty)),
            Op::Abs if ty.prim.is_float() => self.apply_by(Op::And, ty, a, !sign_bit(ty)),
            Op::Neg => {
                let zero = self.constant(ty.prim, 0);
                self.apply(Op::Sub, ty, &[zero, a])
            }
            Op::Abs if ty.prim.is_signed() => self.unless_negative(ty, a, |this, sign, flipped| {
                this.apply(Op::Sub, ty, &[flipped, sign])
            }),
            Op::Not => self.apply_by(Op::Xor, ty, a, u64::MAX),
            Op::Minimum | Op::Maximum => {
                let less = self.compare(Op::Lt, ty, a, b);
                let (then, otherwise) = if op == Op::Minimum { (a, b) } else { (b, a) };
                self.isa.select(ty, less, then, otherwise)
            }
            Op::Div | Op::Rem if ty.prim.is_integer() => self.divide(op, ty, a, b),
            Op::Rem => self.float_remainder(ty, a, b),
            Op::Mul if ty.size() == 1 => self.multiply_bytes(ty, a, b),
            Op::Shr if ty.prim.is_signed() => self.unless_negative(ty, a, |this, sign, flipped| {
                let shifted = this.apply(op, ty.of(unsigned(ty.size())), &[flipped, b]);
                this.apply(Op::Xor, ty, &[shifted, sign])
            }),
            Op::Shl | Op::Shr => self.shift_bit_by_bit(op, ty, a, b),
            _ => self.call(op, ty, operands),
        }
    }

    /// An operation on a vector and the same bits in every lane.
    pub(super) fn apply_by(&mut self, op: Op, ty: Lanes, a: Value, bits: u64) -> Value {
        let b = self.constant(ty.prim, bits);
        self.apply(op, ty, &[a, b])
    }

    /// Gives `then` all ones where `a` is negative, and `a` with its bits flipped there.
    fn unless_negative(
        &mut self,
        ty: Lanes,
        a: Value,
        then: impl FnOnce(&mut Self, Value, Value) -> Value,
    ) -> Value {
        let sign = self.shift(Op::Shr, ty, a, u64::MAX);
        let flipped = self.apply(Op::Xor, ty, &[a, sign]);
        then(self, sign, flipped)
    }

    /// Divides as floats, whose quotient truncates to the right integer if both have bits to spare.
    fn divide(&mut self, op: Op, ty: Lanes, a: Value, b: Value) -> Value {
        let (floats, digits) =
            if ty.size() < 4 { (ty.of(Prim::F32), 23) } else { (ty.of(Prim::F64), 52) };
        let words = ty.of(unsigned(floats.size()));
        // Added to this, a whole number of either sign shows in the low bits.
        let magic = bits_of(floats.prim, (3u64 << (digits - 1)) as f64);
        let operands = [a, b].map(|operand| {
            let wide = self.cast(ty, words.prim, operand);
            let biased = self.apply_by(Op::Add, words, wide, magic);
            self.apply_by(Op::Sub, floats, biased, magic)
        });
        let quotient = self.apply(Op::Div, floats, &operands);
        let whole = self.apply(Op::Trunc, floats, &[quotient]);
        let biased = self.apply_by(Op::Add, floats, whole, magic);
        let wide = self.apply_by(Op::Sub, words, biased, magic);
        let mut result = self.cast(words, ty.prim, wide);
        if op == Op::Rem {
            let product = self.apply(Op::Mul, ty, &[result, b]);
            result = self.apply(Op::Sub, ty, &[a, product]);
        }
        let zero = self.constant(ty.prim, 0);
        let by_zero = self.compare(Op::Eq, ty, b, zero);
        let result = self.isa.select(ty, by_zero, zero, result);
        if ty.size() < 8 {
            return result;
        }
        let bias = if ty.prim.is_signed() { 1 << 50 } else { 0 };
        let biased = [a, b].map(|operand| self.apply_by(Op::Add, words, operand, bias));
        let either = self.apply(Op::Or, words, &biased);
        let excess = self.shift(Op::Shr, words, either, 51);
        let is_large = self.compare(Op::Ne, words, excess, zero);
        self.call_where(is_large, op, ty, &[a, b], result)
    }

    /// Exact while the quotient is a small whole number, or one more where its rounding carried.
    fn float_remainder(&mut self, ty: Lanes, a: Value, b: Value) -> Value {
        let [size, divisor] = [a, b].map(|operand| self.apply(Op::Abs, ty, &[operand]));
        let quotient = self.apply(Op::Div, ty, &[size, divisor]);
        let whole = self.apply(Op::Trunc, ty, &[quotient]);
        let back = self.apply(Op::Neg, ty, &[divisor]);
        let rest = self.apply(Op::MulAdd, ty, &[whole, back, size]);
        let zero = self.constant(ty.prim, 0);
        let overshot = self.compare(Op::Lt, ty, rest, zero);
        let excess = self.isa.select(ty, overshot, divisor, zero);
        let rest = self.apply(Op::Add, ty, &[rest, excess]);
        let sign = self.apply_by(Op::And, ty, a, sign_bit(ty));
        let signed = self.apply(Op::Or, ty, &[rest, sign]);
        let digits = if ty.size() == 4 { 23 } else { 52 };
        let limit = self.constant(ty.prim, bits_of(ty.prim, (1u64 << digits) as f64));
        let is_small = self.compare(Op::Lt, ty, quotient, limit);
        let is_number = self.compare(Op::Eq, ty, rest, rest);
        let is_exact = self.isa.combine_masks(Op::And, ty, is_small, is_number);
        let is_hard = self.not(ty, is_exact);
        self.call_where(is_hard, Op::Rem, ty, &[a, b], signed)
    }

    /// `usual`, but a call's result in the lanes of a mask. There is no call if it has none.
    pub(super) fn call_where(
        &mut self,
        mask: Value,
        op: Op,
        ty: Lanes,
        operands: &[Value],
        usual: Value,
    ) -> Value {
        let result = self.isa.code().variable(usual);
        let (any, zero) = (self.isa.any(ty, mask), self.isa.code().int(0));
        self.when((any, Condition::NotEqual, zero), |this| {
            let pinned = operands.iter().map(|&operand| this.isa.code().pin(operand));
            let pinned: SmallVec<[Value; 3]> = pinned.collect();
            let (called, usual) = (this.call(op, ty, &pinned), this.isa.code().pin(result));
            let patched = this.isa.select(ty, mask, called, usual);
            this.isa.code().assign(result, patched);
        });
        self.isa.code().pin(result)
    }

    fn multiply_bytes(&mut self, ty: Lanes, a: Value, b: Value) -> Value {
        let pairs = byte_pairs(ty);
        let even = self.apply(Op::Mul, pairs, &[a, b]);
        let even = self.apply_by(Op::And, pairs, even, 0x00ff);
        let high = [self.shift(Op::Shr, pairs, a, 8), self.apply_by(Op::And, pairs, b, 0xff00)];
        let odd = self.apply(Op::Mul, pairs, &high);
        self.apply(Op::Or, pairs, &[even, odd])
    }

    /// A shift by a constant of any size.
    pub(super) fn shift(&mut self, op: Op, ty: Lanes, a: Value, amount: u64) -> Value {
        let width = 8 * ty.size() as u64;
        let is_arithmetic = op == Op::Shr && ty.prim.is_signed();
        if amount >= width && !is_arithmetic {
            return self.constant(ty.prim, 0);
        }
        let amount = amount.min(width - 1) as u32;
        if let Some(result) = self.isa.shift(op, ty, a, amount) {
            return result;
        }
        if is_arithmetic {
            let shifted = self.shift(op, ty.of(unsigned(ty.size())), a, amount.into());
            let flipped = self.apply_by(Op::Xor, ty, shifted, sign_bit(ty) >> amount);
            return self.apply_by(Op::Sub, ty, flipped, sign_bit(ty) >> amount);
        }
        let shifted = self.shift(op, byte_pairs(ty), a, amount.into());
        self.apply_by(
            Op::And,
            ty,
            shifted,
            if op == Op::Shl { 0xff << amount } else { 0xff >> amount },
        )
    }

    /// A logical shift, as one for each bit of the amount. The masks hoist if the amount does.
    fn shift_bit_by_bit(&mut self, op: Op, ty: Lanes, mut a: Value, amount: Value) -> Value {
        let (width, zero) = (8 * ty.size() as u64, self.constant(ty.prim, 0));
        for step in (0..=width.ilog2()).map(|bit| 1 << bit) {
            let bits =
                self.apply_by(Op::And, ty, amount, if step == width { !(width - 1) } else { step });
            let stays = self.compare(Op::Eq, ty, bits, zero);
            let shifted = self.shift(op, ty, a, step);
            a = self.isa.select(ty, stays, a, shifted);
        }
        a
    }

    fn call(&mut self, op: Op, ty: Lanes, operands: &[Value]) -> Value {
        let call = Call { function: op.strip(ty.prim, ty.prim) as usize, lanes: ty.count as u8 };
        let sources: SmallVec<[Source; 3]> =
            operands.iter().copied().map(Source::Register).collect();
        let instruction = Instruction::new(Kind::Call(call), &sources);
        self.isa.code().pure(Class::Vector, ty.register_bytes(), instruction)
    }

    /// The mask of a comparison.
    pub(super) fn compare(&mut self, op: Op, ty: Lanes, a: Value, b: Value) -> Value {
        if let Some(mask) = self.isa.compare(op, ty, a, b) {
            return mask;
        }
        let opposite = match op {
            Op::Ne => self.compare(Op::Eq, ty, a, b),
            Op::Le => self.compare(Op::Lt, ty, b, a),
            _ => {
                let [a, b] =
                    [a, b].map(|operand| self.apply_by(Op::Xor, ty, operand, sign_bit(ty)));
                return self.compare(op, ty.of(signed(ty.size())), a, b);
            }
        };
        self.not(ty, opposite)
    }

    /// The other lanes than a mask's.
    pub(super) fn not(&mut self, ty: Lanes, mask: Value) -> Value {
        let all = self.isa.constant_mask(ty, u64::MAX);
        self.isa.combine_masks(Op::Xor, ty, mask, all)
    }
}
