//! The meaning of a map's instructions: a position in, a value or a fault for each one out.

use std::rc::Rc;

use super::{nodes::Operation, stored::Outcome, window::Position};
use crate::{
    error::Error,
    graph::{Instr, Key, Map, Op, Reg, Typed},
};

impl Operation<'_> {
    /// The value of one instruction of `map` at `position`, given those of the earlier ones.
    pub(super) fn step(
        &self,
        map: &Map,
        step: &Typed<Instr>,
        position: &[i64],
        earlier: &[Outcome],
    ) -> Outcome {
        let value = |reg: Reg| earlier[reg.index()].clone();
        let low_bits = |bits: u64| Ok(bits & u64::MAX >> (64 - 8 * step.prim.size()));
        let load = |read: u32, part: u8, keys: &[Key]| {
            let read = &map.reads[read as usize];
            let input = &self.inputs[read.input as usize];
            let mut from: Position = read.map.apply(position).collect();
            for key in keys {
                let last = input.window().0[key.axis].end - 1;
                from[key.axis] = (value(key.position)? as i64).clamp(0, last);
            }
            input.bits(&from, part.into())
        };
        match &step.instr {
            Instr::Const(bits) | Instr::Size(bits) => low_bits(*bits),
            Instr::Scalar(scalar) => low_bits(self.scalars[*scalar as usize]),
            Instr::Index(axis) => {
                let range = self.form.outputs()[0].shape.ranges()[*axis];
                let distance = position[*axis].wrapping_mul(range.stride());
                Ok(range.first().wrapping_add(distance) as u64)
            }
            Instr::Load { read, part } => load(*read, *part, &[]),
            Instr::Gather { read, part, keys } => load(*read, *part, keys),
            Instr::Within { value: guarded, index, range } => {
                let index = value(*index)? as i64;
                if !range.contains(index) {
                    return Err(Rc::new(Error::OutOfRange { index, range: *range, at: self.at }));
                }
                value(*guarded)
            }
            Instr::Apply(Op::Select, operands) => {
                value(operands[if value(operands[0])? != 0 { 1 } else { 2 }])
            }
            Instr::Apply(op, operands) => {
                let mut bits = [0; 3];
                for (bits, &operand) in bits.iter_mut().zip(operands) {
                    *bits = value(operand)?;
                }
                let last = operands[operands.len() - 1];
                let operand = map.expr.expanded().instrs()[last.index()].prim;
                if matches!(op, Op::Div | Op::Rem) && operand.is_integer() && bits[1] == 0 {
                    return Err(Rc::new(Error::DivisionByZero { at: self.at }));
                }
                Ok(op.eval(operand, step.prim, bits))
            }
            Instr::Call(..) => unreachable!("an expanded expression has no calls"),
        }
    }
}
