//! Scalar code: a [`Body`] in, C++ statements with the meaning of the operation table out.

use super::writer::{Writer, name, put};
use crate::{
    array::Prim,
    graph::{Fold, Op, Reg, op::Library},
    lower::{Body, Step},
    schedule::gpu::{Nest, Word},
};

/// The type of the value for each store.
pub(super) fn result_types(body: &Body) -> Vec<Prim> {
    body.results.iter().map(|result| body.steps[result.index()].prim).collect()
}

/// Each load that is not a gather, with its type.
pub(super) fn loads(body: &Body) -> impl Iterator<Item = (usize, Prim)> + '_ {
    body.steps.iter().filter_map(|step| match step.instr {
        Step::Load(load) => Some((load as usize, step.prim)),
        _ => None,
    })
}

/// The variable that holds a value.
pub(super) fn value(reg: Reg) -> String {
    format!("v{}", reg.0)
}

pub(super) fn constant(prim: Prim, bits: u64) -> String {
    format!("bitcast<{}>({bits:#x}ull)", name(prim))
}

/// Whether the body sets the variable `flag`: at a fault, or at an angle so large that only the
/// host's library gives the host's bits.
fn can_flag(body: &Body) -> bool {
    let is_inexact = |op: Op| matches!(op, Op::Library(it) | Op::Patch(it) if it != Library::Cbrt);
    body.fault.is_some()
        || body.steps.iter().any(|it| matches!(it.instr, Step::Apply(op, _) if is_inexact(op)))
}

/// Writes what `code` does, and then raises the run's flag if the body has asked for that.
pub(super) fn flagging(out: &mut Writer, body: &Body, code: impl FnOnce(&mut Writer)) {
    if !can_flag(body) {
        return code(out);
    }
    put!(out, "bool flag = false;");
    code(out);
    put!(out, "if (flag) *at<u32>({}) = 1;", out.word(Word::Flag));
}

/// Writes a nest's body at the iteration `i0, i1, ..`. `load` gives the value of a load.
pub(super) fn write_nest(
    out: &mut Writer,
    nest: &Nest,
    mut load: impl FnMut(&mut Writer, usize, Prim) -> String,
) {
    write(out, &nest.body, &nest.scalars, |out, step, prim| match *step {
        Step::Gather { load, offset } => {
            format!("gather({}, {})", out.operand(nest, load as usize, prim), value(offset))
        }
        Step::Index(index) => {
            let row = nest.buffers.len() + index as usize;
            let own = out.index(nest.map.offset(row), nest.map.row(row), |axis| format!("i{axis}"));
            format!("(u64){own} + {}", out.past_first_band(row, "u64"))
        }
        Step::Load(number) => load(out, number as usize, prim),
        _ => unreachable!("the body itself has the other steps"),
    });
}

/// Declares each value of a body. `input` gives those of its loads, gathers and indices.
pub(super) fn write(
    out: &mut Writer,
    body: &Body,
    scalars: &[Word],
    mut input: impl FnMut(&mut Writer, &Step, Prim) -> String,
) {
    for (number, step) in (0..).zip(&body.steps) {
        let prim = name(step.prim);
        let text = match &step.instr {
            &Step::Const(bits) => constant(prim, bits),
            &Step::Scalar(it) => format!("bitcast<{prim}>({})", out.word(scalars[it as usize])),
            Step::Apply(op, operands) => {
                let last = body.steps[operands[operands.len() - 1].index()].prim;
                let names: Vec<String> = operands.iter().copied().map(value).collect();
                apply(*op, last, step.prim, &names)
            }
            other => input(out, other, step.prim),
        };
        put!(out, "const {prim} {} = {text};", value(Reg(number)));
    }
    body.fault.inspect(|&fault| put!(out, "flag |= {};", value(fault)));
}

/// An operation on variables, the last of which has the type `prim`.
pub(super) fn apply(op: Op, prim: Prim, result: Prim, operands: &[String]) -> String {
    let [a, b, c] = [0, 1, 2].map(|at| operands.get(at).map_or("", String::as_str));
    let to = name(result);
    match op {
        Op::Eq => format!("{a} == {b}"),
        Op::Ne => format!("{a} != {b}"),
        Op::Lt => format!("{a} < {b}"),
        Op::Le => format!("{a} <= {b}"),
        Op::Select => format!("{a} ? {b} : {c}"),
        Op::Bitcast => format!("bitcast<{to}>({a})"),
        Op::Cast if prim.is_float() && !result.is_float() => {
            let [low, high] =
                [Fold::Maximum, Fold::Minimum].map(|fold| constant(to, fold.identity(to)));
            format!("saturate({a}, {low}, {high})")
        }
        Op::Cast => format!("({to}){a}"),
        Op::Not if prim == Prim::Bool => format!("!{a}"),
        _ if prim.is_float() => float(op, prim, [a, b, c]),
        _ => format!("({to})({})", integer(op, name(prim), a, b)),
    }
}

fn float(op: Op, prim: Prim, [a, b, c]: [&str; 3]) -> String {
    let (f, bits) = if prim == Prim::F32 { ("f", "u32") } else { ("", "u64") };
    // What is not finite gives a NaN, and anything else needs the host.
    let library = |function, x: &str| match function {
        Library::Cbrt => format!("({prim})cube_root({x})"),
        Library::Sin | Library::Cos | Library::Tan => {
            format!("(flag |= {x} - {x} == 0, {x} - {x})")
        }
    };
    match op {
        Op::Neg => format!("-{a}"),
        Op::Abs => format!("fabs{f}({a})"),
        Op::Add => format!("{a} + {b}"),
        Op::Sub => format!("{a} - {b}"),
        Op::Mul => format!("{a} * {b}"),
        Op::Div => format!("{a} / {b}"),
        Op::Rem => format!("fmod{f}({a}, {b})"),
        Op::MulAdd => format!("fma{f}({a}, {b}, {c})"),
        Op::Sqrt => format!("sqrt{f}({a})"),
        Op::Floor => format!("floor{f}({a})"),
        Op::Ceil => format!("ceil{f}({a})"),
        Op::Trunc => format!("trunc{f}({a})"),
        Op::RoundTiesEven => format!("rint{f}({a})"),
        Op::Minimum => format!("minimum<{bits}>({a}, {b})"),
        Op::Maximum => format!("maximum<{bits}>({a}, {b})"),
        Op::Library(function) => library(function, a),
        Op::Patch(function) => format!("{a} ? {} : {c}", library(function, b)),
        _ => unreachable!("there is no {op:?} of {prim}"),
    }
}

/// Whatever may overflow is done in an unsigned type that C++ does not promote.
fn integer(op: Op, prim: Prim, a: &str, b: &str) -> String {
    let bits = 8 * prim.size();
    let wide = format!("(u{})", bits.max(32));
    let (negated, is_short) =
        (format!("({prim})(0 - {wide}{a})"), format!("(u{bits}){b} < {bits}"));
    match op {
        Op::Neg => negated,
        Op::Abs => format!("{a} < 0 ? {negated} : {a}"),
        Op::Not => format!("~{a}"),
        Op::Add => format!("{wide}{a} + {wide}{b}"),
        Op::Sub => format!("{wide}{a} - {wide}{b}"),
        Op::Mul => format!("{wide}{a} * {wide}{b}"),
        Op::Div if prim.is_signed() => format!("{b} == 0 ? 0 : {b} == -1 ? {negated} : {a} / {b}"),
        Op::Div => format!("{b} == 0 ? 0 : {a} / {b}"),
        Op::Rem if prim.is_signed() => format!("{b} == 0 || {b} == -1 ? 0 : {a} % {b}"),
        Op::Rem => format!("{b} == 0 ? 0 : {a} % {b}"),
        Op::Minimum => format!("least({a}, {b})"),
        Op::Maximum => format!("greatest({a}, {b})"),
        Op::And => format!("{a} & {b}"),
        Op::Or => format!("{a} | {b}"),
        Op::Xor => format!("{a} ^ {b}"),
        Op::Shl => format!("{is_short} ? {wide}{a} << {b} : 0"),
        Op::Shr if prim.is_signed() => format!("{a} >> ({is_short} ? {b} : {})", bits - 1),
        Op::Shr => format!("{is_short} ? {a} >> {b} : 0"),
        _ => unreachable!("there is no {op:?} of {prim}"),
    }
}
