//! Moves pairs of 32-bit numbers as one: a [`Nest`] that copies complex numbers in, one that copies
//! words out. Otherwise the parts would be taken apart, only to be put together again.

use crate::{
    array::Prim,
    codegen::{Loops, Nest, Operand},
    graph::{Reg, Typed},
    lower::{Body, Step},
};

/// The body and the loops that do the same, if all that a nest does is to copy adjacent pairs.
pub fn as_words(nest: &Nest) -> Option<(Body, Loops)> {
    let Nest { body, loops, .. } = nest;
    let first_of_each = |operands: &[Operand]| {
        let is_pair = |[low, high]: &[Operand; 2]| {
            (low.base, &low.bytes.strides) == (high.base, &high.bytes.strides)
                && high.bytes.offset.wrapping_sub(low.bytes.offset) == 4
                && low.bytes.strides.iter().all(|stride| stride % 8 == 0)
        };
        let (pairs, []) = operands.as_chunks() else { return None };
        pairs.iter().all(is_pair).then(|| pairs.iter().map(|it| it[0].clone()).collect::<Vec<_>>())
    };
    let copies = |prim, count: usize| Body {
        steps: (0..count as u32).map(|load| Typed { prim, instr: Step::Load(load) }).collect(),
        results: (0..count as u32).map(Reg).collect(),
        fault: None,
        folding: None,
        shortcut: None,
    };
    let count = loops.stores.len();
    if count < 2 || body.steps.len() != count || ***body != copies(Prim::F32, count) {
        return None;
    }
    let (loads, stores) = (first_of_each(&loops.loads)?, first_of_each(&loops.stores)?.into());
    Some((copies(Prim::U64, count / 2), Loops { axes: loops.axes.clone(), loads, stores }))
}
