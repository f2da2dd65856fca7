//! The faults of a map: its expression in, one that raises no flag and one for each shadow out.

use crate::{
    array::Prim,
    error::Location,
    graph::{
        ArrayType, Expr, Instr, Map, Op, Reg,
        op::{Emitter, Val},
    },
    index::Range,
};

use super::code::{Site, Sites};

/// What stands in for a map that can be faulty.
pub(super) struct Shadowed {
    pub values: Expr,
    /// For each output that can be faulty, the code of each element.
    pub shadows: Vec<Option<Expr>>,
}

/// `shadow_reads` gives, for each read of an array with a shadow, the number of that shadow's read.
pub(super) fn shadowed(
    map: &Map,
    outputs: &[ArrayType],
    shadow_reads: &[Option<u32>],
    sites: &Sites,
    at: Location,
) -> Option<Shadowed> {
    let (expr, emitter) = (map.expr.expanded(), Emitter::default());
    let sound = emitter.emit(Prim::I64, Instr::Const(0));
    let (mut values, mut codes): (Vec<Val>, Vec<Option<Val>>) = (Vec::new(), Vec::new());
    for step in expr.instrs() {
        let (value, code) = (|reg: Reg| values[reg.index()], |reg: Reg| codes[reg.index()]);
        let mut instr = step.instr.clone();
        instr.for_each_operand_mut(|operand| *operand = value(*operand).reg());
        let mut causes: Vec<Option<Val>> = step.instr.operands().into_iter().map(code).collect();
        match (&step.instr, &mut instr) {
            (_, Instr::Load { read, .. }) => {
                let load = |read| emitter.emit(Prim::I64, Instr::Load { read, part: 0 });
                causes.push(shadow_reads[*read as usize].map(load));
            }
            (_, Instr::Gather { read, keys, .. }) => {
                let gather = |read| Instr::Gather { read, part: 0, keys: keys.clone() };
                let shadow = shadow_reads[*read as usize];
                causes.push(shadow.map(|read| emitter.emit(Prim::I64, gather(read))));
            }
            (&Instr::Within { value: guarded, index, range }, _) => {
                let own = sites.encode(Site::Subscript(at, range), value(index));
                let own = is_outside(value(index), range).select(own, sound);
                causes = vec![code(index), Some(own), code(guarded)];
                instr = value(guarded).instr();
            }
            (Instr::Apply(Op::Select, operands), _) => {
                let branches = [causes.remove(1), causes.remove(1)];
                let [yes, no] = branches.map(|it| it.unwrap_or(sound));
                let is_open = branches.iter().any(Option::is_some);
                causes.push(is_open.then(|| value(operands[0]).select(yes, no)));
            }
            (Instr::Apply(Op::Div | Op::Rem, operands), Instr::Apply(_, safe))
                if step.prim.is_integer() && value(operands[1]).constant().unwrap_or(0) == 0 =>
            {
                let (divisor, own) = (value(operands[1]), sites.encode(Site::Division(at), sound));
                safe[1] = divisor.eq(0).select(divisor.int(1), divisor).reg();
                causes.push(Some(divisor.eq(0).select(own, sound)));
            }
            _ => {}
        }
        values.push(emitter.emit(step.prim, instr));
        codes.push(first(causes));
    }
    let mut results = expr.results().iter();
    let shadow = |output: &ArrayType| {
        let parts = results.by_ref().take(output.dtype.parts());
        first(parts.map(|it| codes[it.index()])).map(|code| emitter.finish(vec![code.reg()]))
    };
    let shadows: Vec<Option<Expr>> = outputs.iter().map(shadow).collect();
    shadows.iter().any(Option::is_some).then(|| Shadowed {
        values: emitter.finish(expr.results().iter().map(|it| values[it.index()].reg()).collect()),
        shadows,
    })
}

/// The first of some codes that is not 0.
fn first<'a>(codes: impl IntoIterator<Item = Option<Val<'a>>>) -> Option<Val<'a>> {
    let either = |a: Val<'a>, b: Val<'a>| if a.reg() == b.reg() { a } else { a.eq(0).select(b, a) };
    codes.into_iter().flatten().reduce(either)
}

fn is_outside(index: Val, range: Range) -> Val {
    let outside = index.lt(range.first()) | index.gt(range.greatest());
    match range.stride() {
        1 => outside,
        stride => outside | ((index - range.first()) % stride).ne(0),
    }
}
