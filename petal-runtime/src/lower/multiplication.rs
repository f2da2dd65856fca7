//! Recognises a product, bare or behind the chain rule's guards: a value in, its factors out.
//!
//! A guard matters only where the bare product is NaN. So a sum of guarded products can run as a sum
//! of bare ones, and be done again in the rare case that it comes out as NaN.

use smallvec::SmallVec;

use super::{Body, Step};
use crate::graph::{Op, Reg};

/// A product of two values.
#[derive(Clone, Copy, Debug)]
pub struct Multiplication {
    /// The values.
    pub factors: [Reg; 2],
    /// For each, whether its being 0 makes the product 0 even if the other is infinite or NaN.
    pub absorbs: [bool; 2],
}

/// As much of a value's definition as matters here.
pub(super) enum Definition {
    Zero,
    Apply(Op, SmallVec<[Reg; 3]>),
    Other,
}

impl Multiplication {
    pub(super) fn of(value: Reg, define: impl Fn(Reg) -> Definition) -> Option<Self> {
        let operands = |wanted: Op, value: Reg| match define(value) {
            Definition::Apply(op, operands) if op == wanted => Some(operands),
            _ => None,
        };
        let is_zero = |value: Reg| matches!(define(value), Definition::Zero);
        let (mut product, mut tests) = (value, SmallVec::<[Reg; 2]>::new());
        while let Some(&[test, zero, rest]) = operands(Op::Select, product).as_deref()
            && is_zero(zero)
        {
            tests.push(test);
            product = rest;
        }
        let factors: [Reg; 2] = operands(Op::Mul, product)?[..].try_into().ok()?;
        let mut absorbs = [false; 2];
        for test in tests {
            let compared = operands(Op::Eq, test).filter(|it| is_zero(it[1]))?[0];
            absorbs[factors.iter().position(|&factor| factor == compared)?] = true;
        }
        Some(Self { factors, absorbs })
    }
}

impl Body {
    /// The product that a step is, if it is one.
    pub fn multiplication(&self, step: Reg) -> Option<Multiplication> {
        Multiplication::of(step, |step| match &self.steps[step.index()].instr {
            Step::Const(0) => Definition::Zero,
            Step::Apply(op, operands) => Definition::Apply(*op, operands.clone()),
            _ => Definition::Other,
        })
    }
}
