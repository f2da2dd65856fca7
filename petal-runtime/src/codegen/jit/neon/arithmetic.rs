//! Instruction selection: arithmetic and conversions.

use super::{
    Selector,
    opcode::{family, floats, integers, sized, word},
    select::Origin,
};
use crate::{
    array::Prim::{self, F32, F64, I64, U64},
    codegen::jit::machine::{BLOCK, Lanes, Value},
    graph::Op,
};

impl Selector {
    pub(super) fn complement(&mut self, a: Value) -> Value {
        let result = self.vector(word!(mvn v0.b16, v0.b16), &[a]);
        self.origins.insert(result, Origin::Complement(a));
        result
    }

    pub(super) fn bitwise(&mut self, op: Op, a: Value, b: Value) -> Value {
        for (a, b) in [(a, b), (b, a)] {
            match (op, self.origins.get(&a).copied(), self.origins.get(&b).copied()) {
                (Op::And, _, Some(Origin::Complement(b))) => {
                    return self.vector(word!(bic v0.b16, v0.b16, v0.b16), &[a, b]);
                }
                // In a rotation, one shift can insert its bits below those of the other.
                (
                    Op::Or,
                    Some(Origin::ShiftedLeft { size, amount: left, .. }),
                    Some(Origin::ShiftedRight { vector, size: other, amount }),
                ) if size == other && (left + amount) as usize == 8 * size => {
                    let insert = sized!(size, ($v:tt $l:tt) => (sri v0.$v, v0.$v, amount));
                    return self.update(insert, a, &[vector]);
                }
                _ => {}
            }
        }
        let word = match op {
            Op::And => word!(and v0.b16, v0.b16, v0.b16),
            Op::Or => word!(orr v0.b16, v0.b16, v0.b16),
            _ => word!(eor v0.b16, v0.b16, v0.b16),
        };
        self.vector(word, &[a, b])
    }

    pub(super) fn float_operation(
        &mut self,
        op: Op,
        ty: Lanes,
        operands: &[Value],
    ) -> Option<Value> {
        let word = match op {
            // These two take longer the more lanes they have.
            Op::Div if ty.count == 1 => {
                [word!(fdiv s0, s0, s0), word!(fdiv d0, d0, d0)][ty.size() / 8]
            }
            Op::Sqrt if ty.count == 1 => [word!(fsqrt s0, s0), word!(fsqrt d0, d0)][ty.size() / 8],
            Op::Add => floats!(3, fadd, ty),
            Op::Sub => floats!(3, fsub, ty),
            Op::Mul => floats!(3, fmul, ty),
            Op::Div => floats!(3, fdiv, ty),
            Op::Minimum => floats!(3, fmin, ty),
            Op::Maximum => floats!(3, fmax, ty),
            Op::Neg => floats!(2, fneg, ty),
            Op::Abs => floats!(2, fabs, ty),
            Op::Sqrt => floats!(2, fsqrt, ty),
            Op::Floor => floats!(2, frintm, ty),
            Op::Ceil => floats!(2, frintp, ty),
            Op::Trunc => floats!(2, frintz, ty),
            Op::RoundTiesEven => floats!(2, frintn, ty),
            Op::MulAdd => {
                return Some(self.update(floats!(3, fmla, ty), operands[2], &operands[..2]));
            }
            _ => return None,
        };
        Some(self.vector(word, operands))
    }

    pub(super) fn integer_operation(
        &mut self,
        op: Op,
        ty: Lanes,
        operands: &[Value],
    ) -> Option<Value> {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let size = ty.size().ilog2() as usize;
        let word = match (op, ty.prim.is_signed()) {
            (Op::Not, _) => return Some(self.complement(a)),
            (Op::Mul, _) => return Some(self.multiply(ty, a, b)),
            (Op::Shl | Op::Shr, _) => return Some(self.shift_each(op, ty, a, b)),
            (Op::Add, _) => integers!(3, add, ty),
            (Op::Sub, _) => integers!(3, sub, ty),
            (Op::Neg, _) => integers!(2, neg, ty),
            (Op::Abs, true) => integers!(2, abs, ty),
            (Op::Minimum, true) => *family!(3, smin: b16 h8 s4).get(size)?,
            (Op::Minimum, false) => *family!(3, umin: b16 h8 s4).get(size)?,
            (Op::Maximum, true) => *family!(3, smax: b16 h8 s4).get(size)?,
            (Op::Maximum, false) => *family!(3, umax: b16 h8 s4).get(size)?,
            _ => return None,
        };
        Some(self.vector(word, operands))
    }

    fn multiply(&mut self, ty: Lanes, a: Value, b: Value) -> Value {
        let (a, b) = if self.code.splat_bits(a).is_some() { (b, a) } else { (a, b) };
        let constant = self.code.splat_bits(b);
        if let Some(bits) = constant.filter(|bits| bits.is_power_of_two()) {
            return self.shift_by(Op::Shl, ty, a, bits.ilog2());
        }
        if let Some(&word) = family!(3, mul: b16 h8 s4).get(ty.size().ilog2() as usize) {
            return self.vector(word, &[a, b]);
        }
        // There is no 64-bit product. The cross terms are made in place, in the high halves.
        let raised = self.shift_by(Op::Shl, ty, b, 32);
        let mut cross = self.vector(word!(mul v0.s4, v0.s4, v0.s4), &[a, raised]);
        if constant.is_none_or(|bits| bits >> 32 != 0) {
            let raised = self.shift_by(Op::Shl, ty, a, 32);
            cross = self.update(word!(mla v0.s4, v0.s4, v0.s4), cross, &[raised, b]);
        }
        let halves = [a, b].map(|factor| self.resize(ty, 4, factor));
        self.update(word!(umlal v0.d2, v0.s2, v0.s2), cross, &halves)
    }

    pub(super) fn shift_by(&mut self, op: Op, ty: Lanes, vector: Value, amount: u32) -> Value {
        let size = ty.size();
        let (word, origin) = match op {
            _ if amount == 0 => return vector,
            Op::Shl => (
                sized!(size, ($v:tt $l:tt) => (shl v0.$v, v0.$v, amount)),
                Some(Origin::ShiftedLeft { vector, size, amount }),
            ),
            _ if ty.prim.is_signed() => {
                (sized!(size, ($v:tt $l:tt) => (sshr v0.$v, v0.$v, amount)), None)
            }
            _ => (
                sized!(size, ($v:tt $l:tt) => (ushr v0.$v, v0.$v, amount)),
                Some(Origin::ShiftedRight { vector, size, amount }),
            ),
        };
        let result = self.vector(word, &[vector]);
        self.origins.extend(origin.map(|origin| (result, origin)));
        result
    }

    /// The instructions read a signed byte of the amount, so it is first saturated to 7 bits.
    fn shift_each(&mut self, op: Op, ty: Lanes, a: Value, amount: Value) -> Value {
        let (size, excess) = (ty.size(), 8 * ty.size() as u32 - 7);
        let up = sized!(size, ($v:tt $l:tt) => (uqshl v0.$v, v0.$v, excess));
        let down = sized!(size, ($v:tt $l:tt) => (ushr v0.$v, v0.$v, excess));
        let saturated = self.vector(up, &[amount]);
        let mut amount = self.vector(down, &[saturated]);
        if op == Op::Shr {
            amount = self.vector(integers!(2, neg, ty), &[amount]);
        }
        let word =
            if ty.prim.is_signed() { integers!(3, sshl, ty) } else { integers!(3, ushl, ty) };
        self.vector(word, &[a, amount])
    }

    /// Rust's `as`, unless it would round twice.
    pub(super) fn conversion(&mut self, from: Lanes, to: Prim, a: Value) -> Option<Value> {
        Some(match (from.prim, to) {
            (F32, F64) => self.vector(word!(fcvtl v0.d2, v0.s2), &[a]),
            (F64, F32) => self.vector(word!(fcvtn v0.s2, v0.d2), &[a]),
            (F32, I64 | U64) => {
                let double = self.conversion(from, F64, a)?;
                self.integer_of_float(from.of(F64), to, double)
            }
            (F32 | F64, _) => self.integer_of_float(from, to, a),
            (_, F32) if from.size() > to.size() => return None,
            (_, F32 | F64) => {
                let wide = self.resize(from, to.size(), a);
                let word = match from.prim.is_signed() {
                    true => floats!(2, scvtf, to),
                    false => floats!(2, ucvtf, to),
                };
                self.vector(word, &[wide])
            }
            _ => self.resize(from, to.size(), a),
        })
    }

    /// Each step saturates, and NaN gives 0.
    fn integer_of_float(&mut self, from: Lanes, to: Prim, a: Value) -> Value {
        let (word, narrowings) = match to.is_signed() {
            true => (
                floats!(2, fcvtzs, from),
                [word!(sqxtn v0.b8, v0.h8), word!(sqxtn v0.h4, v0.s4), word!(sqxtn v0.s2, v0.d2)],
            ),
            false => (
                floats!(2, fcvtzu, from),
                [word!(uqxtn v0.b8, v0.h8), word!(uqxtn v0.h4, v0.s4), word!(uqxtn v0.s2, v0.d2)],
            ),
        };
        let whole = self.vector(word, &[a]);
        let steps = &narrowings[to.size().ilog2() as usize..from.size().ilog2() as usize];
        steps.iter().rev().fold(whole, |vector, &word| self.vector(word, &[vector]))
    }

    /// Integers, extended or cut to `size` bytes.
    fn resize(&mut self, from: Lanes, size: usize, a: Value) -> Value {
        let (old, new) = (from.size().ilog2() as usize, size.ilog2() as usize);
        let is_picked = matches!(self.origins.get(&a), Some(Origin::Picked { .. }));
        let steps = match from.prim.is_signed() {
            true if new >= old => {
                [word!(sxtl v0.h8, v0.b8), word!(sxtl v0.s4, v0.h4), word!(sxtl v0.d2, v0.s2)]
            }
            _ if old.abs_diff(new) > usize::from(!is_picked) => {
                return self.pick_again(a, &|place| {
                    let (lane, byte) = (place / size, place % size);
                    Some(lane * from.size() + byte).filter(|&at| byte < from.size() && at < BLOCK)
                });
            }
            _ if new >= old => {
                [word!(uxtl v0.h8, v0.b8), word!(uxtl v0.s4, v0.h4), word!(uxtl v0.d2, v0.s2)]
            }
            _ => [word!(xtn v0.b8, v0.h8), word!(xtn v0.h4, v0.s4), word!(xtn v0.s2, v0.d2)],
        };
        steps[old.min(new)..old.max(new)]
            .iter()
            .fold(a, |vector, &word| self.vector(word, &[vector]))
    }
}
