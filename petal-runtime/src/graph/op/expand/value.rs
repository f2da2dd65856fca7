//! Arithmetic that writes instructions, so that an expansion reads like its formula.

use std::{cell::RefCell, ops};

use foldhash::HashMap;

use super::half::is_half;
use crate::{
    array::Prim,
    graph::{
        Expr, ExprBuilder, Instr, Op, Reg, Typed,
        op::{Function, function::unsigned},
    },
};

/// Collects instructions, each only once.
#[derive(Default)]
pub(crate) struct Emitter {
    instrs: RefCell<Vec<Typed<Instr>>>,
    known: RefCell<HashMap<Typed<Instr>, Reg>>,
}

impl Emitter {
    pub fn emit(&self, prim: Prim, instr: Instr) -> Val<'_> {
        let mut instrs = self.instrs.borrow_mut();
        if let Instr::Apply(Op::Cast | Op::Bitcast, operands) = &instr
            && instrs[operands[0].index()].prim == prim
        {
            return Val { emitter: self, reg: operands[0], prim };
        }
        let instr = folded(&instrs, prim, &instr).map_or(instr, Instr::Const);
        let mut known = self.known.borrow_mut();
        let reg = *known.entry(Typed { prim, instr }).or_insert_with_key(|step| {
            instrs.push(step.clone());
            Reg(instrs.len() as u32 - 1)
        });
        Val { emitter: self, reg, prim }
    }

    /// Has a value come from an instruction without operands from now on.
    pub fn redefine(&self, value: Val, instr: Instr) {
        self.instrs.borrow_mut()[value.reg.index()].instr = instr;
    }

    /// The expression of the instructions that `results` need.
    pub fn finish(&self, results: Vec<Reg>) -> Expr {
        let mut instrs = self.instrs.borrow().clone();
        let mut is_live = vec![false; instrs.len()];
        results.iter().for_each(|result| is_live[result.index()] = true);
        for (at, step) in instrs.iter_mut().enumerate().rev() {
            if is_live[at] {
                step.instr.for_each_operand_mut(|operand| is_live[operand.index()] = true);
            }
        }
        let mut builder = ExprBuilder::default();
        let mut renamed = vec![Reg(0); instrs.len()];
        for (at, mut step) in instrs.into_iter().enumerate().filter(|&(at, _)| is_live[at]) {
            step.instr.for_each_operand_mut(|operand| *operand = renamed[operand.index()]);
            renamed[at] = builder.push(step.prim, step.instr);
        }
        builder.finish(results.iter().map(|result| renamed[result.index()]).collect())
    }
}

/// The value of an operation on constants. Divisions stay, since they may be faults.
fn folded(instrs: &[Typed<Instr>], prim: Prim, instr: &Instr) -> Option<u64> {
    let Instr::Apply(op, operands) = instr else { return None };
    let mut bits = [0; 3];
    for (bits, operand) in bits.iter_mut().zip(operands) {
        let Instr::Const(constant) = instrs[operand.index()].instr else { return None };
        *bits = constant;
    }
    let operand = instrs[operands.last()?.index()].prim;
    let is_expanded = prim == Prim::Bool && *op == Op::Cast || is_half(prim) || is_half(operand);
    (!matches!(op, Op::Div | Op::Rem) && !is_expanded).then(|| op.eval(operand, prim, bits))
}

/// The fields of a floating-point type.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    /// The number of stored bits of the significand.
    pub fraction: i64,
    /// What is added to an exponent to store it.
    pub bias: i64,
}

impl Format {
    pub fn of(prim: Prim) -> Self {
        let (fraction, bias) = match prim {
            Prim::F16 => (10, 15),
            Prim::Bf16 => (7, 127),
            Prim::F32 => (23, 127),
            _ => (52, 1023),
        };
        Self { fraction, bias }
    }

    pub fn least_normal(self) -> f64 {
        two_to(1 - self.bias)
    }

    /// From here up to twice this, floats are the whole numbers, and their low bits count them.
    pub fn integral(self) -> f64 {
        two_to(self.fraction)
    }
}

/// A normal power of two.
pub(super) fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The coefficients of one approximation in each precision.
pub(crate) struct Polynomial {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

/// The value of an emitted instruction.
#[derive(Clone, Copy)]
pub(crate) struct Val<'a> {
    emitter: &'a Emitter,
    reg: Reg,
    prim: Prim,
}

/// A value, or a number that becomes a constant of the other operand's type.
pub(crate) trait Operand<'a>: Copy {
    fn like(self, other: Val<'a>) -> Val<'a>;
}

impl<'a> Operand<'a> for Val<'a> {
    fn like(self, _: Self) -> Self {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn like(self, other: Val<'a>) -> Val<'a> {
        other.real(self)
    }
}

impl<'a> Operand<'a> for i64 {
    fn like(self, other: Val<'a>) -> Val<'a> {
        other.int(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, B: Operand<'a>> ops::$trait<B> for Val<'a> {
            type Output = Self;

            fn $method(self, b: B) -> Self {
                self.apply(Op::$op, &[b.like(self)])
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr
);

impl ops::Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Op::Neg, &[])
    }
}

impl ops::Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply(Op::Not, &[])
    }
}

impl<'a> Val<'a> {
    pub fn reg(self) -> Reg {
        self.reg
    }

    pub fn prim(self) -> Prim {
        self.prim
    }

    /// The number of bits of the type.
    pub fn width(self) -> i64 {
        8 * self.prim.size() as i64
    }

    pub fn format(self) -> Format {
        Format::of(self.prim)
    }

    /// The choice for this value's precision.
    pub fn pick<T>(self, single: T, double: T) -> T {
        if self.prim == Prim::F32 { single } else { double }
    }

    /// The instruction that gives it.
    pub fn instr(self) -> Instr {
        self.emitter.instrs.borrow()[self.reg.index()].instr.clone()
    }

    /// The value that this one negates, if that is how it comes about.
    pub fn negated(self) -> Option<Self> {
        let Instr::Apply(Op::Neg, operands) = self.instr() else { return None };
        Some(Self { reg: operands[0], ..self })
    }

    /// The bits of a constant.
    pub fn constant(self) -> Option<u64> {
        match self.emitter.instrs.borrow()[self.reg.index()].instr {
            Instr::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The nearest constant of this float type.
    pub fn real(self, number: f64) -> Self {
        self.int(self.pick((number as f32).to_bits().into(), number.to_bits() as i64))
    }

    /// The constant of this type with the same low bits.
    pub fn int(self, bits: i64) -> Self {
        self.emitter.emit(self.prim, Instr::Const(bits as u64 & u64::MAX >> (64 - self.width())))
    }

    /// Applies an operation other than a cast to this value and some more.
    pub fn apply(self, op: Op, more: &[Self]) -> Self {
        let operands = [self].iter().chain(more).map(|operand| operand.reg).collect();
        self.emitter.emit(op.result(more.last().unwrap_or(&self).prim), Instr::Apply(op, operands))
    }

    /// Calls a function, which stays whole, on this value and some more.
    pub fn call(self, function: Function, more: &[Self]) -> Self {
        let operands = [self].iter().chain(more).map(|operand| operand.reg).collect();
        self.emitter.emit(function.result(self.prim), Instr::Call(function, operands))
    }

    pub fn cast(self, to: Prim) -> Self {
        self.emitter.emit(to, Instr::Apply(Op::Cast, [self.reg][..].into()))
    }

    pub fn bitcast(self, to: Prim) -> Self {
        self.emitter.emit(to, Instr::Apply(Op::Bitcast, [self.reg][..].into()))
    }

    /// The same bits, unsigned.
    pub fn bits(self) -> Self {
        self.bitcast(unsigned(self.prim))
    }

    pub fn abs(self) -> Self {
        self.apply(Op::Abs, &[])
    }

    pub fn sqrt(self) -> Self {
        self.apply(Op::Sqrt, &[])
    }

    pub fn trunc(self) -> Self {
        self.apply(Op::Trunc, &[])
    }

    pub fn mul_add(self, b: impl Operand<'a>, c: impl Operand<'a>) -> Self {
        self.apply(Op::MulAdd, &[b.like(self), c.like(self)])
    }

    pub fn eq(self, b: impl Operand<'a>) -> Self {
        self.apply(Op::Eq, &[b.like(self)])
    }

    pub fn ne(self, b: impl Operand<'a>) -> Self {
        self.apply(Op::Ne, &[b.like(self)])
    }

    pub fn lt(self, b: impl Operand<'a>) -> Self {
        self.apply(Op::Lt, &[b.like(self)])
    }

    pub fn gt(self, b: impl Operand<'a>) -> Self {
        b.like(self).lt(self)
    }

    pub fn ge(self, b: impl Operand<'a>) -> Self {
        b.like(self).apply(Op::Le, &[self])
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn is_sign_negative(self) -> Self {
        self.bitcast(self.pick(Prim::I32, Prim::I64)).lt(0)
    }

    /// `if self { then } else { otherwise }`.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        self.apply(Op::Select, &[then, otherwise])
    }

    /// This value, which has the bits of `usual` wherever `rare` is false.
    pub fn usually(self, usual: Self, rare: Self) -> Self {
        rare.apply(Op::Shortcut, &[self, usual])
    }

    /// Keeps a NaN and ignores a NaN limit, which makes it one instruction on x86.
    pub fn at_most(self, limit: impl Operand<'a>) -> Self {
        self.gt(limit).select(limit.like(self), self)
    }

    /// See [`Self::at_most`].
    pub fn at_least(self, limit: impl Operand<'a>) -> Self {
        self.lt(limit).select(limit.like(self), self)
    }

    /// The bits of a float, with all but its sign cleared.
    pub fn sign_bit(self) -> Self {
        self.bits() & (1 << (self.width() - 1))
    }

    /// Negates a float where `sign_bit` is set.
    pub fn flip_sign(self, sign_bit: Self) -> Self {
        (self.bits() ^ sign_bit).bitcast(self.prim)
    }

    /// The value of a polynomial here.
    pub fn polynomial(self, polynomial: &Polynomial) -> Self {
        /// From this many terms, the latency of one chain outweighs the multiplication that two need.
        const LONG: usize = 8;
        let terms: Vec<Self> = match self.prim {
            Prim::F32 => polynomial.single.iter().map(|&term| self.real(term.into())).collect(),
            _ => polynomial.double.iter().map(|&term| self.real(term)).collect(),
        };
        let horner = |x: Self, first: usize, step: usize| {
            let terms = terms[first..].iter().step_by(step).rev().copied();
            terms.reduce(|sum, term| sum.mul_add(x, term)).expect("a polynomial has terms")
        };
        if terms.len() < LONG {
            return horner(self, 0, 1);
        }
        // The constant term comes last and alone, so that only one rounding is of its size.
        let square = self * self;
        horner(square, 2, 2).mul_add(self, horner(square, 1, 2)).mul_add(self, terms[0])
    }
}
