//! Instruction selection: arithmetic and conversions.

use super::{
    Selector,
    opcode::{Bank, Form},
    select::{by_precision, by_size},
    table,
};
use crate::{
    array::Prim::{self, F32, F64, I32, I64, U32, U64},
    codegen::jit::machine::{Lanes, Select, Value},
    graph::Op,
};

/// In the mode of a rounding instruction, the bit that keeps it from flagging an inexact result.
const QUIET: i32 = 8;

impl Selector {
    pub(super) fn bitwise(&mut self, op: Op, ty: Lanes, a: Value, b: Value) -> Value {
        let family = match op {
            Op::And => table::AND,
            Op::Or => table::OR,
            _ => table::XOR,
        };
        self.vector(family, ty.bytes()).unordered(a, b).value()
    }

    pub(super) fn float_operation(
        &mut self,
        op: Op,
        ty: Lanes,
        operands: &[Value],
    ) -> Option<Value> {
        let (precision, bytes) = (by_precision(ty), ty.bytes());
        let (a, b) = (operands[0], operands[1.min(operands.len() - 1)]);
        let rounding = [Op::RoundTiesEven, Op::Floor, Op::Ceil, Op::Trunc];
        let draft = match op {
            Op::Add => self.vector(table::ADD_FLOATS[precision], bytes).unordered(a, b),
            Op::Mul => self.vector(table::MUL_FLOATS[precision], bytes).unordered(a, b),
            Op::Sub => self.vector(table::SUB_FLOATS[precision], bytes).ordered(a, b),
            Op::Div => self.vector(table::DIV_FLOATS[precision], bytes).ordered(a, b),
            Op::Sqrt => self.vector(table::SQRT[precision], bytes).either(a),
            Op::MulAdd => {
                let draft = self.vector(table::MUL_ADD_231[precision], bytes);
                draft.form(Form::MulAdd(ty.prim == F64)).either(a).either(b).either(operands[2])
            }
            Op::Minimum | Op::Maximum => return Some(self.extreme(op, ty, a, b)),
            _ => {
                let mode = rounding.iter().position(|&rounding| rounding == op)? as i32;
                self.vector(table::ROUND[precision], bytes).either(a).immediate(mode | QUIET)
            }
        };
        Some(draft.value())
    }

    /// The instructions give their second operand for a NaN or two zeros, so doing both orders
    /// shows those cases.
    fn extreme(&mut self, op: Op, ty: Lanes, a: Value, b: Value) -> Value {
        let (precision, bytes) = (by_precision(ty), ty.bytes());
        let family =
            if op == Op::Minimum { table::MIN_FLOATS } else { table::MAX_FLOATS }[precision];
        for (constant, other) in [(a, b), (b, a)] {
            let Some(bits) = self.code.splat_bits(constant) else { continue };
            let number = match ty.prim {
                F32 => f32::from_bits(bits as u32).into(),
                _ => f64::from_bits(bits),
            };
            if bits == 0 || (number != 0.0 && !number.is_nan()) {
                let extreme = self.vector(family, bytes).ordered(constant, other).value();
                if bits != 0 || op == Op::Minimum {
                    return extreme;
                }
                // Adding 0 makes -0 positive.
                return self
                    .vector(table::ADD_FLOATS[precision], bytes)
                    .unordered(extreme, constant)
                    .value();
            }
        }
        let [one, other] =
            [(a, b), (b, a)].map(|(a, b)| self.vector(family, bytes).ordered(a, b).value());
        let either = self.bitwise(Op::Or, ty, one, other);
        if op == Op::Minimum {
            return either;
        }
        // Zeros of both signs leave -0 in each, and -0 - -0 is 0.
        let difference = self.bitwise(Op::Xor, ty, one, other);
        self.vector(table::SUB_FLOATS[precision], bytes).ordered(either, difference).value()
    }

    pub(super) fn integer_operation(
        &mut self,
        op: Op,
        ty: Lanes,
        operands: &[Value],
    ) -> Option<Value> {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let families = match (op, ty.prim.is_signed()) {
            (Op::Mul, _) if ty.size() == 8 && !self.has_masks() => {
                return self.multiply_words(ty, a, b);
            }
            (Op::Add, _) => table::ADD,
            (Op::Sub, _) => table::SUB,
            (Op::Mul, _) => table::MUL,
            (Op::Abs, true) => table::ABS,
            (Op::Minimum, true) => table::MIN_SIGNED,
            (Op::Minimum, false) => table::MIN_UNSIGNED,
            (Op::Maximum, true) => table::MAX_SIGNED,
            (Op::Maximum, false) => table::MAX_UNSIGNED,
            (Op::Shl, _) => table::SHIFT_EACH_LEFT,
            (Op::Shr, true) => table::SHIFT_EACH_RIGHT_SIGNED,
            (Op::Shr, false) => table::SHIFT_EACH_RIGHT,
            _ => return None,
        };
        let draft = self.optional(families[by_size(ty.prim)], ty.bytes())?;
        Some(match op {
            Op::Abs => draft.either(a).value(),
            Op::Sub | Op::Shl | Op::Shr => draft.ordered(a, b).value(),
            _ => draft.unordered(a, b).value(),
        })
    }

    /// A 64-bit product from three of 32 bits.
    fn multiply_words(&mut self, ty: Lanes, a: Value, b: Value) -> Option<Value> {
        let ty = ty.of(U64);
        let (a_high, b_high) = (self.shift(Op::Shr, ty, a, 32)?, self.shift(Op::Shr, ty, b, 32)?);
        let [low, one, other] = [(a, b), (a_high, b), (a, b_high)]
            .map(|(a, b)| self.vector(table::MUL_HALVES, ty.bytes()).unordered(a, b).value());
        let cross = self.apply(Op::Add, ty, &[one, other])?;
        let high = self.shift(Op::Shl, ty, cross, 32)?;
        self.apply(Op::Add, ty, &[low, high])
    }

    pub(super) fn conversion(&mut self, from: Lanes, to: Prim, a: Value) -> Option<Value> {
        let (narrow, wide) = (from.size().min(to.size()), from.size().max(to.size()));
        let pair = [(1, 2), (1, 4), (1, 8), (2, 4), (2, 8), (4, 8)]
            .iter()
            .position(|&pair| pair == (narrow, wide));
        let narrows = from.prim.is_integer() && to.is_integer() && to.size() < from.size();
        let family = match (from.prim, to) {
            (F32, F64) => table::F32_TO_F64,
            (F64, F32) => table::F64_TO_F32,
            (I32, F32) => table::I32_TO_F32,
            (I32, F64) => table::I32_TO_F64,
            (U32, F32) => table::U32_TO_F32,
            (I64, F32) => table::I64_TO_F32,
            (I64, F64) => table::I64_TO_F64,
            (U64, F32) => table::U64_TO_F32,
            (U64, F64) => table::U64_TO_F64,
            (F32, I32) => table::F32_TO_I32,
            (F32, U32) => table::F32_TO_U32,
            (F64, I32) => table::F64_TO_I32,
            (F64, I64) => table::F64_TO_I64,
            (F64, U64) => table::F64_TO_U64,
            _ if from.prim.is_float() || to.is_float() => return None,
            _ if narrows && !self.has_masks() => return Some(self.low_bytes(from, to, a)),
            _ if narrows => table::NARROW[pair?],
            _ if from.prim.is_signed() => table::SIGN_EXTEND[pair?],
            _ => table::ZERO_EXTEND[pair?],
        };
        let (source, result) = (Bank::vectors(from.bytes()), Bank::vectors(from.of(to).bytes()));
        let draft = self.optional(family, wide * from.count)?;
        let draft = if narrows { draft.register_in(source, a) } else { draft.either_in(source, a) };
        Some(draft.value_in(result))
    }
}
