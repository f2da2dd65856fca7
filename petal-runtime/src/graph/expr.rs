//! Scalar expressions: what a map computes at each position.

use std::{
    hash::{Hash, Hasher},
    sync::OnceLock,
};

use smallvec::SmallVec;

use super::op::{Function, Op, expand};
use crate::{array::Prim, index::Range};

/// The value of the instruction at this place in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(pub u32);

impl Reg {
    /// The place in the list.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An instruction and the type of its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Typed<I> {
    /// The type of the value.
    pub prim: Prim,
    /// How the value comes about.
    pub instr: I,
}

/// A computed subscript of a gather.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The axis of the array. The read's own map must give 0 there.
    pub axis: usize,
    /// An `I64` position, which is clamped to the axis. [`Instr::Within`] reports bad ones.
    pub position: Reg,
}

/// One step of an [`Expr`]. Operands come earlier in the list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Instr {
    /// Bits that belong to the algorithm, and may be compiled in.
    Const(u64),
    /// Bits that follow from shapes, and are kept out of code so that a new size compiles nothing.
    Size(u64),
    /// One of the scalars of the node's recipe.
    Scalar(u32),
    /// The `I64` index (not the position) along an axis of the node's shape.
    Index(usize),
    /// An element through one of the map's reads; `part` is 1 for an imaginary part.
    Load { read: u32, part: u8 },
    /// A load whose position is computed on some axes. Those axes are not empty.
    Gather { read: u32, part: u8, keys: Box<[Key]> },
    /// A primitive operation.
    Apply(Op, SmallVec<[Reg; 3]>),
    /// An operation that [`Expr::expanded`] replaces by primitive ones.
    Call(Function, SmallVec<[Reg; 3]>),
    /// `value`, with a fault unless the `I64` `index` is a member of `range`.
    Within { value: Reg, index: Reg, range: Range },
}

impl Instr {
    /// The earlier values that it reads.
    pub fn operands(&self) -> SmallVec<[Reg; 3]> {
        match self {
            Self::Apply(_, operands) | Self::Call(_, operands) => operands.clone(),
            Self::Gather { keys, .. } => keys.iter().map(|key| key.position).collect(),
            Self::Within { value, index, .. } => [*value, *index].into_iter().collect(),
            _ => SmallVec::new(),
        }
    }

    /// Visits each value that this instruction reads.
    pub fn for_each_operand_mut(&mut self, f: impl FnMut(&mut Reg)) {
        match self {
            Self::Apply(_, operands) | Self::Call(_, operands) => operands.iter_mut().for_each(f),
            Self::Gather { keys, .. } => keys.iter_mut().map(|key| &mut key.position).for_each(f),
            Self::Within { value, index, .. } => [value, index].into_iter().for_each(f),
            _ => {}
        }
    }
}

/// A list of instructions, and which of them are the results.
///
/// A value is *faulty* if it divides an integer by zero, fails an [`Instr::Within`] or has a faulty
/// operand, except that a select ignores the branch that it does not take. A faulty value is an
/// error only if it reaches a result of the whole computation.
#[derive(Debug)]
pub struct Expr {
    instrs: Vec<Typed<Instr>>,
    results: Vec<Reg>,
    expanded: OnceLock<Option<Box<Expr>>>,
}

impl Expr {
    /// The instructions, each after its operands.
    pub fn instrs(&self) -> &[Typed<Instr>] {
        &self.instrs
    }

    /// One value for each part of each of the node's outputs, in order.
    pub fn results(&self) -> &[Reg] {
        &self.results
    }

    /// The same expression without [`Instr::Call`]s, and with 16-bit floats as `U16` bits.
    pub fn expanded(&self) -> &Self {
        self.expanded.get_or_init(|| expand(self).map(Box::new)).as_deref().unwrap_or(self)
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.instrs == other.instrs && self.results == other.results
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.instrs, &self.results).hash(state);
    }
}

/// Writes an [`Expr`], one instruction at a time.
#[derive(Debug, Default)]
pub struct ExprBuilder {
    instrs: Vec<Typed<Instr>>,
}

impl ExprBuilder {
    /// Appends an instruction whose value has the type `prim`.
    pub fn push(&mut self, prim: Prim, instr: Instr) -> Reg {
        self.instrs.push(Typed { prim, instr });
        Reg(self.instrs.len() as u32 - 1)
    }

    /// The type of a value.
    pub fn prim(&self, value: Reg) -> Prim {
        self.instrs[value.index()].prim
    }

    /// Appends an operation whose result type follows from its operands: any but the casts.
    pub fn apply(&mut self, op: Op, operands: &[Reg]) -> Reg {
        let prim = op.result(self.prim(operands[operands.len() - 1]));
        self.push(prim, Instr::Apply(op, operands.into()))
    }

    /// Appends a function, whose result type follows from its operands.
    pub fn call(&mut self, function: Function, operands: &[Reg]) -> Reg {
        let prim = function.result(self.prim(operands[0]));
        self.push(prim, Instr::Call(function, operands.into()))
    }

    /// The finished expression.
    pub fn finish(self, results: Vec<Reg>) -> Expr {
        Expr { instrs: self.instrs, results, expanded: OnceLock::new() }
    }
}
