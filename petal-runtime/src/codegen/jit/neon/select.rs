//! Instruction selection: integers, memory and masks, and the way in to the rest.
//!
//! An access takes a base and either an index or a displacement. So the index is added to the base
//! by a pure instruction, which all the vectors of a row share.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    MACHINE,
    opcode::{Opcode, family, floats, integers, sized, word},
};
use crate::{
    array::Prim,
    codegen::jit::machine::{
        Address, BLOCK, Class, Code, Instruction, IntOp, Kind, Lanes, Machine, Pick, Select,
        Source, Value, Write,
    },
    graph::Op,
};

/// How a vector was made, where its reader may do that step too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Complement(Value),
    ShiftedLeft { vector: Value, size: usize, amount: u32 },
    ShiftedRight { vector: Value, size: usize, amount: u32 },
    Picked { rest: Option<Value>, vector: Value, bytes: [Option<u8>; BLOCK] },
}

/// Writes Arm code on virtual registers.
#[derive(Default)]
pub struct Selector {
    pub(super) code: Code<Opcode>,
    pub(super) origins: HashMap<Value, Origin>,
}

fn instruction(opcode: Opcode, operands: &[Value]) -> Instruction<Opcode> {
    let sources: SmallVec<[Source; 3]> = operands.iter().copied().map(Source::Register).collect();
    Instruction::new(Kind::Op(opcode), &sources)
}

impl Selector {
    pub(super) fn vector(&mut self, word: u32, operands: &[Value]) -> Value {
        self.code.pure(Class::Vector, BLOCK, instruction(Opcode::Vector(word), operands))
    }

    /// What an instruction makes of `first`, which can be loaded straight into the result.
    pub(super) fn update(&mut self, word: u32, first: Value, operands: &[Value]) -> Value {
        let others = operands.iter().copied().map(Source::Register);
        let sources: SmallVec<[Source; 3]> =
            [Source::Either(first)].into_iter().chain(others).collect();
        let mut instruction = Instruction::new(Kind::Op(Opcode::Update(word)), &sources);
        instruction.updates_first = true;
        self.code.pure(Class::Vector, BLOCK, instruction)
    }

    fn integer(&mut self, word: u32, operands: &[Value]) -> Value {
        self.code.pure(Class::Int, 8, instruction(Opcode::Int(word), operands))
    }

    /// The instruction for an operation with a constant, if one can hold it.
    fn with_immediate(op: IntOp, b: i64) -> Option<u32> {
        let (bits, magnitude) = (b as u64, b.unsigned_abs());
        Some(match (op, b) {
            (IntOp::Add, 0..4096) => word!(add x0, x0, magnitude as u32),
            (IntOp::Add, -4095..0) => word!(sub x0, x0, magnitude as u32),
            (IntOp::Mul, 1..) if bits.is_power_of_two() => word!(lsl x0, x0, bits.ilog2()),
            (IntOp::Shr, _) => word!(lsr x0, x0, bits as u32),
            (IntOp::And, _)
                if dynasmrt::aarch64::encode_logical_immediate_64bit(bits).is_some() =>
            {
                word!(and x0, x0, bits)
            }
            _ => return None,
        })
    }

    fn without_index(&mut self, address: Address) -> Address {
        let Some((index, scale)) = address.index else { return address };
        let add = word!(add x0, x0, x0, lsl scale.ilog2());
        Address::new(self.integer(add, &[address.base, index])).plus(address.displacement)
    }

    /// An address that an access of `bytes` can hold.
    fn direct(&mut self, bytes: usize, address: Address) -> Address {
        match address {
            Address { index: Some((_, scale)), displacement: 0, .. }
                if bytes < BLOCK && [1, bytes].contains(&scale.into()) =>
            {
                address
            }
            _ => self.without_index(address),
        }
    }

    fn load_bytes(&mut self, bytes: usize, address: Address) -> Value {
        let load = Instruction::new(Kind::Op(Opcode::Load(bytes as u8)), &[Source::Memory]);
        self.code.pure(Class::Vector, BLOCK, load.at(address))
    }

    fn store_bytes(&mut self, bytes: usize, address: Address, vector: Value) {
        let sources = [Source::Memory, Source::Register(vector)];
        let address = self.direct(bytes, address);
        self.code
            .effect(Instruction::new(Kind::Op(Opcode::Store(bytes as u8)), &sources).at(address));
    }

    fn is_zero(&self, vector: Value) -> bool {
        self.code.splat_bits(vector) == Some(0)
    }
}

impl Select for Selector {
    type Opcode = Opcode;

    fn machine(&self) -> &'static Machine {
        &MACHINE
    }

    fn code(&mut self) -> &mut Code<Opcode> {
        &mut self.code
    }

    fn into_code(self) -> Code<Opcode> {
        self.code
    }

    fn int(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        let constant = self.code.splat_bits(b).map(|bits| bits as i64);
        if let Some(word) = constant.and_then(|b| Self::with_immediate(op, b)) {
            return self.integer(word, &[a]);
        }
        let (word, b) = match (op, constant) {
            (IntOp::Mul, Some(-1)) => (word!(sub x0, xzr, x0), a),
            (IntOp::Mul, Some(3)) => (word!(add x0, x0, x0, lsl 1), a),
            (IntOp::Mul, _) => (word!(mul x0, x0, x0), b),
            (IntOp::Add, _) => (word!(add x0, x0, x0), b),
            (IntOp::And, _) => (word!(and x0, x0, x0), b),
            (IntOp::Or, _) => (word!(orr x0, x0, x0), b),
            (IntOp::Shr, _) => (word!(lsr x0, x0, x0), b),
            (IntOp::Min, _) => {
                return self.code.pure(Class::Int, 8, instruction(Opcode::Lesser, &[a, b]));
            }
        };
        self.integer(word, &[a, b])
    }

    fn int_of_address(&mut self, address: Address) -> Value {
        let base = self.without_index(address).base;
        if address.displacement == 0 {
            return base;
        }
        let displacement = self.code.int(address.displacement.into());
        self.int(IntOp::Add, base, displacement)
    }

    fn load_int(&mut self, address: Address) -> Value {
        let address = self.direct(8, address);
        self.code.load(Class::Int, 8, address)
    }

    fn compare_ints(&mut self, a: Value, b: Value) {
        self.code.effect(match self.code.splat_bits(b) {
            Some(b @ 0..4096) => instruction(Opcode::Int(word!(cmp x0, b as u32)), &[a]),
            _ => instruction(Opcode::Int(word!(cmp x0, x0)), &[a, b]),
        });
    }

    fn vector_of_int(&mut self, int: Value) -> Value {
        self.vector(word!(fmov d0, x0), &[int])
    }

    fn int_of_lane(&mut self, block: Value, lane: usize) -> Value {
        self.integer(word!(umov x0, v0.d[lane as u32]), &[block])
    }

    fn load(&mut self, _: Lanes, address: Address, mask: Option<Value>) -> Value {
        debug_assert!(mask.is_none());
        if let Address { base, index: Some((index, scale)), displacement: 0 } = address
            && self.code.outlives(index, base)
        {
            // The index is a stride, so its scaling is hoisted and nothing is added here.
            let index = match scale.ilog2() {
                0 => index,
                shift => self.integer(word!(lsl x0, x0, shift), &[index]),
            };
            return self.load_bytes(BLOCK, Address { index: Some((index, 1)), ..address });
        }
        let (address, block) = (self.without_index(address), BLOCK as i32);
        if address.displacement % block == 0 {
            // Neighbours that are loaded back to back become one instruction. One that is never
            // asked for is dropped with all unused code.
            let low = address.plus(-(address.displacement & block));
            self.load_bytes(BLOCK, low);
            self.load_bytes(BLOCK, low.plus(block));
        }
        self.load_bytes(BLOCK, address)
    }

    fn load_splat(&mut self, ty: Lanes, address: Address) -> Value {
        if ty.count == 1 {
            let address = self.direct(ty.size(), address);
            return self.load_bytes(ty.size(), address);
        }
        let address = self.int_of_address(address);
        self.vector(sized!(ty.size(), ($v:tt $l:tt) => (ld1r {v0.$v}, [x0])), &[address])
    }

    fn load_lane(&mut self, prim: Prim, block: Value, lane: usize, address: Address) -> Value {
        let word = sized!(prim.size(), ($v:tt $l:tt) => (ld1 {v0.$l}[lane as u32], [x0]));
        let address = self.int_of_address(address);
        self.update(word, block, &[address])
    }

    fn store(&mut self, _: Lanes, address: Address, vector: Value, write: Write) {
        match write {
            Write::Whole | Write::Streaming => self.store_bytes(BLOCK, address, vector),
            Write::Masked(mask) => unreachable!("no register holds the mask {mask:?}"),
        }
    }

    fn store_lane(&mut self, prim: Prim, address: Address, block: Value, lane: usize) {
        if lane == 0 {
            return self.store_bytes(prim.size(), address, block);
        }
        let word = sized!(prim.size(), ($v:tt $l:tt) => (st1 {v0.$l}[lane as u32], [x0]));
        let address = self.int_of_address(address);
        self.code.effect(instruction(Opcode::StoreLane(word), &[block, address]));
    }

    fn prefetch(&mut self, address: Address) {
        let address = self.without_index(address);
        self.code
            .effect(Instruction::new(Kind::Op(Opcode::Prefetch), &[Source::Memory]).at(address));
    }

    /// Every store is an ordinary one.
    fn fence(&mut self) {}

    fn splat(&mut self, ty: Lanes, vector: Value) -> Value {
        if ty.count == 1 {
            return vector;
        }
        self.vector(sized!(ty.size(), ($v:tt $l:tt) => (dup v0.$v, v0.$l[0])), &[vector])
    }

    fn block(&mut self, _: Lanes, _: Value, _: usize) -> Value {
        unreachable!("a vector is one block")
    }

    fn with_block(&mut self, _: Lanes, _: Value, _: usize, _: Value) -> Value {
        unreachable!("a vector is one block")
    }

    fn upper_half(&mut self, ty: Lanes, vector: Value) -> Value {
        self.window(vector, vector, ty.bytes() / 2)
    }

    fn zip(&mut self, ty: Lanes, a: Value, b: Value) -> [Value; 2] {
        [integers!(3, zip1, ty), integers!(3, zip2, ty)].map(|word| self.vector(word, &[a, b]))
    }

    fn window(&mut self, low: Value, high: Value, start: usize) -> Value {
        self.vector(word!(ext v0.b16, v0.b16, v0.b16, start as u32), &[low, high])
    }

    fn shuffle(&mut self, ty: Lanes, sources: &[Value], picks: &[Option<Pick>]) -> Value {
        self.pick_lanes(ty, sources, picks)
    }

    fn apply(&mut self, op: Op, ty: Lanes, operands: &[Value]) -> Option<Value> {
        match op {
            Op::And | Op::Or | Op::Xor => Some(self.bitwise(op, operands[0], operands[1])),
            _ if ty.prim.is_float() => self.float_operation(op, ty, operands),
            _ => self.integer_operation(op, ty, operands),
        }
    }

    fn shift(&mut self, op: Op, ty: Lanes, vector: Value, amount: u32) -> Option<Value> {
        Some(self.shift_by(op, ty, vector, amount))
    }

    fn convert(&mut self, from: Lanes, to: Prim, vector: Value) -> Option<Value> {
        self.conversion(from, to, vector)
    }

    fn saturate(&mut self, from: Lanes, to: Prim, vector: Value) -> Option<Value> {
        self.conversion(from, to, vector)
    }

    fn compare(&mut self, op: Op, ty: Lanes, a: Value, b: Value) -> Option<Value> {
        let word = match (op, ty.prim.is_float(), ty.prim.is_signed()) {
            (Op::Ne, false, _) if self.is_zero(b) => {
                return Some(self.vector(integers!(3, cmtst, ty), &[a, a]));
            }
            (Op::Ne, ..) => {
                let equal = self.compare(Op::Eq, ty, a, b)?;
                return Some(self.complement(equal));
            }
            (Op::Eq, true, _) => floats!(3, fcmeq, ty),
            (Op::Lt, true, _) => floats!(3, fcmgt, ty),
            (_, true, _) => floats!(3, fcmge, ty),
            (Op::Eq, ..) => integers!(3, cmeq, ty),
            (Op::Lt, _, true) => integers!(3, cmgt, ty),
            (Op::Lt, _, false) => integers!(3, cmhi, ty),
            (_, _, true) => integers!(3, cmge, ty),
            (_, _, false) => integers!(3, cmhs, ty),
        };
        Some(self.vector(word, &[b, a]))
    }

    fn combine_masks(&mut self, op: Op, _: Lanes, a: Value, b: Value) -> Value {
        match op == Op::Xor && b == self.code.splat(BLOCK, 1, u64::MAX) {
            true => self.complement(a),
            false => self.bitwise(op, a, b),
        }
    }

    fn constant_mask(&mut self, ty: Lanes, lanes: u64) -> Value {
        match lanes {
            u64::MAX => self.code.splat(BLOCK, 1, u64::MAX),
            _ => self.code.table(BLOCK, ty.size(), |lane| -i64::from(lanes >> lane & 1 == 1)),
        }
    }

    fn select(&mut self, _: Lanes, mask: Value, a: Value, b: Value) -> Value {
        let (mask, a, b) = match self.origins.get(&mask) {
            Some(&Origin::Complement(opposite)) => (opposite, b, a),
            _ => (mask, a, b),
        };
        if self.is_zero(b) {
            self.bitwise(Op::And, mask, a)
        } else if self.is_zero(a) {
            self.vector(word!(bic v0.b16, v0.b16, v0.b16), &[b, mask])
        } else {
            self.code.pure(Class::Vector, BLOCK, instruction(Opcode::Select, &[mask, a, b]))
        }
    }

    fn select_by_order(&mut self, ty: Lanes, a: Value, b: Value, greater: bool) -> Option<Value> {
        // For floats, a NaN must be what is selected, and the two must not both be zeros.
        let bound = self.code.splat_bits(if greater { b } else { a });
        let agrees = match ty.prim {
            Prim::F32 => f32::from_bits(bound? as u32).abs() > 0.0,
            Prim::F64 => f64::from_bits(bound?).abs() > 0.0,
            _ => true,
        };
        let op = if greater { Op::Maximum } else { Op::Minimum };
        agrees.then(|| self.apply(op, ty, &[a, b]))?
    }

    fn any(&mut self, ty: Lanes, mask: Value) -> Value {
        let word = match ty.bytes() {
            1 => word!(umov w0, v0.b[0]),
            2 => word!(umov w0, v0.h[0]),
            4 => word!(fmov w0, s0),
            _ => word!(fmov x0, d0),
        };
        let half = match ty.bytes() {
            BLOCK => self.vector(word!(umaxp v0.s4, v0.s4, v0.s4), &[mask, mask]),
            _ => mask,
        };
        self.integer(word, &[half])
    }
}
