//! The chain rule inside a map: derivatives of its inputs or outputs in, those of the others out.
//!
//! The derivative repeats whatever it needs of the expression, except that it reads a costly result.

use smallvec::SmallVec;

use super::{
    invert::Readers,
    partials::{Partial, partials},
    sheet::{Sheet, working},
    template::Shares,
    term::{Access, Term},
    trace::Site,
};
use crate::{
    array::{DType, Prim},
    error::Result,
    graph::{
        Instr, Key, Map, Op, Reg, Typed, Value,
        op::{Function, Val},
    },
    index::Shape,
};

/// The factors that need no guard against `0 * inf`, besides finite constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unguarded {
    Nothing,
    Scalars,
}

impl Unguarded {
    pub fn of(map: &Map, site: &Site) -> Self {
        let are_finite = map.expr.instrs().iter().all(|it| match it.instr {
            Instr::Scalar(slot) => is_finite(it.prim, site.scalars[slot as usize]),
            _ => true,
        });
        if are_finite { Self::Scalars } else { Self::Nothing }
    }
}

/// Whether a map only multiplies elements, and has more of them than any of its inputs.
pub(super) fn is_outer_product(map: &Map, site: &Site) -> bool {
    let instrs = map.expr.instrs();
    let is_load = |reg: &Reg| matches!(instrs[reg.index()].instr, Instr::Load { .. });
    let size = |value: &Value| value.shape().size().unwrap_or(usize::MAX);
    let is_product = |it: &Typed<Instr>| match &it.instr {
        Instr::Apply(Op::Mul, factors)
        | Instr::Call(Function::ChainMul | Function::GateMul, factors) => {
            factors.iter().all(is_load)
        }
        Instr::Apply(Op::Add | Op::Sub, terms) => !terms.iter().any(is_load),
        other => matches!(other, Instr::Load { .. }),
    };
    instrs.iter().all(is_product) && site.inputs.iter().all(|it| size(it) < size(&site.outputs[0]))
}

fn is_finite(prim: Prim, bits: u64) -> bool {
    match prim {
        Prim::F64 => f64::from_bits(bits).is_finite(),
        Prim::F32 => f32::from_bits(bits as u32).is_finite(),
        _ => true,
    }
}

/// A map's expression, copied onto a sheet.
struct Chain<'a> {
    map: &'a Map,
    site: &'a Site<'a>,
    sheet: &'a Sheet,
    unguarded: Unguarded,
    values: Vec<Val<'a>>,
}

fn is_costly(step: &Typed<Instr>) -> bool {
    use Function::{ChainMul, GateMul, Max, Min};
    step.prim.is_float()
        && match step.instr {
            Instr::Call(function, _) => !matches!(function, ChainMul | GateMul | Max | Min),
            Instr::Apply(op, _) => matches!(op, Op::Div | Op::Sqrt | Op::Rem),
            _ => false,
        }
}

/// The output and the part that each of a map's results is.
fn results<'a>(map: &'a Map, site: &'a Site) -> impl Iterator<Item = (Reg, usize, u8)> + 'a {
    let outputs = site.outputs.iter().enumerate();
    let parts =
        outputs.flat_map(|(at, it)| (0..it.dtype().parts() as u8).map(move |part| (at, part)));
    map.expr.results().iter().zip(parts).map(|(&reg, (output, part))| (reg, output, part))
}

fn add<'a>(sum: &mut Option<Val<'a>>, term: Val<'a>) {
    *sum = Some(match *sum {
        Some(sum) => term.negated().map_or_else(|| sum + term, |term| sum - term),
        None => term,
    });
}

/// Whether the copy of an expression keeps its faults.
#[derive(Clone, Copy, PartialEq)]
enum Faults {
    Kept,
    Ignored,
}

impl<'a> Chain<'a> {
    fn new(
        map: &'a Map,
        site: &'a Site,
        sheet: &'a Sheet,
        unguarded: Unguarded,
        faults: Faults,
    ) -> Self {
        let mut values: Vec<Val> = Vec::with_capacity(map.expr.instrs().len());
        for (reg, step) in map.expr.instrs().iter().enumerate() {
            let mut instr = step.instr.clone();
            instr.for_each_operand_mut(|operand| *operand = values[operand.index()].reg());
            let stored = results(map, site).find(|it| it.0.index() == reg && is_costly(step));
            if let Some((_, output, part)) = stored {
                instr = Instr::Load { read: sheet.read(site.outputs[output].clone().into()), part };
            } else if let Instr::Load { read, .. } | Instr::Gather { read, .. } = &mut instr {
                let source = &map.reads[*read as usize];
                let value = site.inputs[source.input as usize].clone();
                *read = sheet.read(Access { value, map: source.map.clone() });
            }
            if let Instr::Apply(Op::Div | Op::Rem, regs)
            | Instr::Call(Function::DivEuclid | Function::RemEuclid, regs) = &mut instr
                && faults == Faults::Ignored
                && step.prim.is_integer()
            {
                let divisor = values[step.instr.operands()[1].index()];
                regs[1] = divisor.eq(0).select(divisor.int(1), divisor).reg();
            }
            values.push(match step.instr {
                Instr::Index(axis) => {
                    let range = site.outputs[0].shape().ranges()[axis];
                    sheet.position(axis) * sheet.size(range.stride()) + sheet.size(range.first())
                }
                Instr::Within { value, .. } if faults == Faults::Ignored => values[value.index()],
                _ => sheet.emitter.emit(step.prim, instr),
            });
        }
        Self { map, site, sheet, unguarded, values }
    }

    /// Each float operand of a float instruction, with the partial by it.
    fn links(&self, reg: usize) -> SmallVec<[(usize, Partial<'a>); 3]> {
        let step = &self.map.expr.instrs()[reg];
        if !step.prim.is_float() {
            return SmallVec::new();
        }
        let regs = step.instr.operands();
        let values: SmallVec<[Val; 3]> = regs.iter().map(|it| self.values[it.index()]).collect();
        let links =
            regs.iter().map(|it| it.index()).zip(partials(&step.instr, &values, self.values[reg]));
        links.filter(|&(operand, _)| self.values[operand].prim().is_float()).collect()
    }

    /// `change` times a partial, in the working type of the value `to`.
    ///
    /// The product has its true slope by `change` even where that is 0, as it is at an optimum.
    fn pass(&self, change: Val<'a>, partial: Partial<'a>, to: usize) -> Option<Val<'a>> {
        let zero = change.real(0.0);
        let passed = match partial {
            Partial::Zero => return None,
            Partial::One => change,
            Partial::MinusOne => -change,
            Partial::Times(factor) if self.is_unguarded(factor) => {
                // A sign that stays outside makes the sum that follows a difference, for nothing.
                change.negated().map_or_else(|| change * factor, |change| -(change * factor))
            }
            Partial::Times(factor) => change.call(Function::ChainMul, &[factor]),
            Partial::Share(share) => share.call(Function::ChainMul, &[change]),
            Partial::Gate(factor) => factor.call(Function::GateMul, &[change]),
            Partial::If(condition) => condition.select(change, zero),
            Partial::Unless(condition) => condition.select(zero, change),
            Partial::Checked(index, range) => {
                let within = Instr::Within { value: change.reg(), index: index.reg(), range };
                change.eq(zero).select(change, self.sheet.emitter.emit(change.prim(), within))
            }
        };
        Some(passed.cast(working(self.values[to].prim())))
    }

    fn is_unguarded(&self, factor: Val) -> bool {
        match factor.instr() {
            Instr::Const(bits) => is_finite(factor.prim(), bits),
            Instr::Scalar(_) => self.unguarded == Unguarded::Scalars,
            _ => false,
        }
    }

    /// The read, the part and the keys of an instruction that loads.
    fn load(&self, reg: usize) -> Option<(usize, u8, &'a [Key])> {
        match &self.map.expr.instrs()[reg].instr {
            Instr::Load { read, part } => Some((*read as usize, *part, &[])),
            Instr::Gather { read, part, keys } => Some((*read as usize, *part, keys)),
            _ => None,
        }
    }
}

/// The tangent of each output that has one, from those of the inputs.
pub(super) fn push(
    map: &Map,
    site: &Site,
    unguarded: Unguarded,
    given: &[Option<Value>],
) -> Shares {
    let sheet = Sheet::default();
    let chain = Chain::new(map, site, &sheet, unguarded, Faults::Kept);
    let mut tangents: Vec<Option<Val>> = vec![None; chain.values.len()];
    for reg in 0..tangents.len() {
        if let Some((read, part, keys)) = chain.load(reg) {
            let read = &map.reads[read];
            let key =
                |key: &Key| Key { position: chain.values[key.position.index()].reg(), ..*key };
            let keys: Vec<Key> = keys.iter().map(key).collect();
            let load = |value| sheet.load(Access { value, map: read.map.clone() }, part, &keys);
            tangents[reg] = given[read.input as usize].clone().map(load);
        }
        for (operand, partial) in chain.links(reg) {
            if let Some(term) = tangents[operand].and_then(|it| chain.pass(it, partial, reg)) {
                add(&mut tangents[reg], term);
            }
        }
    }
    let tangent = |(output, value): (usize, &Value)| {
        let of_output = || results(map, site).filter(move |it| it.1 == output);
        let part = |part: u8| tangents[of_output().nth(part.into())?.0.index()];
        of_output().find_map(|it| part(it.2))?;
        let dims = value.shape().dimensions();
        let access = sheet.formula(value.dtype(), part).over(&dims, site.at);
        Some((output, Term::new(Shape::from_dimensions(&dims), access)))
    };
    site.outputs.iter().enumerate().filter_map(tangent).collect()
}

/// What one element that a map reads is sent back.
struct Sent<'a> {
    read: usize,
    keys: &'a [Key],
    parts: [Option<Val<'a>>; 2],
}

/// The terms of the `wanted` inputs, from the cotangents of the outputs.
pub(super) fn pull(
    map: &Map,
    site: &Site,
    unguarded: Unguarded,
    given: &[Option<Access>],
    wanted: &[bool],
) -> Result<Shares> {
    let sheet = Sheet::default();
    // The cotangents are each derived map's first inputs, so that they are computed first, and the
    // values of the forward pass only when they are about to be used.
    let seeds: Vec<(Reg, Val)> = results(map, site)
        .filter_map(|(reg, output, part)| {
            Some((reg, sheet.load(given[output].clone()?, part, &[])))
        })
        .collect();
    let [chain, safe] =
        [Faults::Kept, Faults::Ignored].map(|it| Chain::new(map, site, &sheet, unguarded, it));
    let mut cotangents: Vec<Option<Val>> = vec![None; chain.values.len()];
    seeds.into_iter().for_each(|(reg, seed)| add(&mut cotangents[reg.index()], seed));
    let mut sent: Vec<Sent> = Vec::new();
    for reg in (0..cotangents.len()).rev() {
        let Some(cotangent) = cotangents[reg] else { continue };
        for ((operand, partial), (_, safe)) in chain.links(reg).into_iter().zip(safe.links(reg)) {
            let partial = partial.or_where_idle(cotangent, safe);
            if let Some(term) = chain.pass(cotangent, partial, operand) {
                add(&mut cotangents[operand], term);
            }
        }
        if let Some((read, part, keys)) = chain.load(reg)
            && wanted[map.reads[read].input as usize]
        {
            let known = sent.iter().position(|it| (it.read, it.keys) == (read, keys));
            let place = known.unwrap_or_else(|| {
                sent.push(Sent { read, keys, parts: [None; 2] });
                sent.len() - 1
            });
            add(&mut sent[place].parts[usize::from(part)], cotangent);
        }
    }
    for shared in &sent {
        safe.share(shared, &sent);
    }
    let mut made = Vec::new();
    let lone = given.iter().flatten().count() == 1;
    sent.iter().map(|sent| safe.send(sent, lone, &mut made)).collect()
}

/// A map that has been made, and the parts that it holds.
type Made = ((DType, [Option<Reg>; 2]), Access);

impl Chain<'_> {
    /// Makes a map of a value that several plain reads are sent, as a stencil's neighbours are. It
    /// will be stored, so whatever else is worked out from that value reads the map.
    fn share(&self, sent: &Sent, all: &[Sent]) {
        let [Some(value), None] = sent.parts else { return };
        let extents = self.site.outputs[0].shape().dimensions();
        let is_same = |it: &&Sent| {
            it.parts[0].is_some_and(|it| it.reg() == value.reg())
                && it.keys.is_empty()
                && Readers::new(extents.clone(), &self.map.reads[it.read].map).reversed().is_none()
        };
        if !matches!(value.instr(), Instr::Load { .. }) && all.iter().filter(is_same).count() > 1 {
            let formula = self.sheet.formula(DType::Prim(value.prim()), |_| Some(value));
            let read = self.sheet.read(formula.over(&extents, self.site.at));
            self.sheet.emitter.redefine(value, Instr::Load { read, part: 0 });
        }
    }

    /// `lone` says that the sheet's only cotangent is its read 0.
    fn send(&self, sent: &Sent, lone: bool, made: &mut Vec<Made>) -> Result<(usize, Term)> {
        let (read, at) = (&self.map.reads[sent.read], self.site.at);
        let (input, array) = (read.input as usize, self.site.inputs[read.input as usize].array());
        let readers = Readers::new(self.site.outputs[0].shape().dimensions(), &read.map);
        let mut formula = self.sheet.formula(array.dtype, |part| sent.parts[usize::from(part)]);
        // In a convolution only the cotangent slides, so it is padded and the products are not.
        if lone
            && sent.keys.is_empty()
            && let Some(reversed) = readers.reversed()
            && !reversed.sliding.iter().any(|&(axis, _)| formula.varies(axis, Some(0)))
        {
            formula.reads[0] = readers.widen(&formula.reads[0], &reversed, at)?;
            let products = formula.over(&reversed.readers.extents, at);
            return Ok((input, reversed.readers.invert(&products, &array.dims(), at)?));
        }
        let name = (array.dtype, sent.parts.map(|part| part.map(Val::reg)));
        let place = made.iter().position(|it| it.0 == name).unwrap_or_else(|| {
            made.push((name, formula.over(&readers.extents, at)));
            made.len() - 1
        });
        let keys: Vec<_> =
            sent.keys.iter().map(|it| (it.axis, self.values[it.position.index()])).collect();
        let term = match keys.is_empty() {
            true => readers.invert(&made[place].1, &array.dims(), at),
            false => readers.scatter(self.sheet, &keys, &made[place].1, &array.dims(), at),
        };
        Ok((input, term?))
    }
}
