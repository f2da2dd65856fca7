//! Lays a body out for tiles: its steps in, a [`Program`] with a place for each value out.
//!
//! Each step runs as seldom as what it depends on allows. A value that is the same in all lanes of
//! a tile takes one block, and the others share strips of scratch once their last reader is done.

use smallvec::SmallVec;

use super::{
    grid::{Pitch, Tile},
    sweep::{Streams, Sweep},
    tiling::Tiling,
};
use crate::{
    codegen::{Nest, ScalarSource, StoreMode},
    graph::{
        Fold, Op, Reg,
        op::{BLOCK, BlockFn, summing},
    },
    lower::{Body, Step},
};

/// The scratch that a tile should stay within: most of an L1 cache.
const SCRATCH_BYTES: usize = 24 << 10;
/// The bytes of a block of the widest type.
const BLOCK_BYTES: usize = 8 * BLOCK;

/// A value, by its place among the body's steps.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub value: usize,
    /// The bytes of each lane.
    pub size: usize,
    /// Whether lanes may differ. If not, there is one block of them.
    pub varies: bool,
}

/// How a value comes about. `Repeat` is a load that is the same in every lane.
pub(super) enum Work {
    Splat(ScalarSource),
    Repeat { stream: usize },
    Index { stream: usize, pitch: Pitch },
    Load { stream: usize, pitch: Pitch, may_borrow: bool },
    Gather { stream: usize, pitch: Pitch, offsets: Lanes },
    Apply { blocks: BlockFn, operands: [usize; 3], moving: u8 },
}

pub(super) struct Instruction {
    pub out: Lanes,
    pub work: Work,
}

pub(super) struct Store {
    pub result: Lanes,
    pub stream: usize,
    pub pitch: Pitch,
    /// Whether the result's step may write straight to memory.
    pub is_direct: bool,
}

/// The fold of one store.
pub(super) struct Accumulator {
    pub combine: BlockFn,
    /// Folds what two values make into the partial results.
    pub take: BlockFn,
    pub taken: [Lanes; 2],
    pub identity: u64,
    /// Where in scratch its partial results are.
    pub home: usize,
}

/// A value that a fold takes as it is.
#[derive(Clone, Copy)]
pub(super) struct Feed {
    pub lanes: Lanes,
    /// Unless it stays the same, its stream, the pitch of a tile there, and the step to the next.
    pub load: Option<(usize, Pitch, i64)>,
}

impl Feed {
    /// Whether the lanes of a tile can be read where they lie.
    pub fn is_dense(&self, tile: Tile) -> bool {
        !self.lanes.varies || self.load.is_none_or(|it| it.1.is_dense(self.lanes.size, tile))
    }
}

/// How often a step runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Call,
    /// Once before the folded loops.
    Result,
    Tile,
}

pub(super) struct Program {
    stages: [Vec<Instruction>; 3],
    pub stores: SmallVec<[Store; 2]>,
    pub accumulators: SmallVec<[Accumulator; 2]>,
    /// What the one fold takes, if nothing else happens in the folded loops.
    pub feeds: Option<[Feed; 2]>,
    pub fault: Option<Lanes>,
    /// How many partial results each result has, if tiles span folded elements and not results.
    pub partials: Option<usize>,
    /// Where in scratch old elements go, if folds are combined with them.
    pub previous: Option<usize>,
    /// Where in scratch each value is, unless it is borrowed or written straight to memory.
    pub homes: Vec<usize>,
    /// The most iterations of a tile.
    pub lanes: usize,
    pub scratch_bytes: usize,
}

impl Program {
    pub fn new(nest: &Nest, streams: &Streams, tiling: &Tiling) -> Self {
        let body = &**nest.body;
        let (values, stages) = classify(nest, streams, tiling);
        let intakes: SmallVec<[Intake; 2]> =
            (0..body.results.len()).map(|it| intake(body, it)).collect();
        let readers = count_readers(body, &intakes);
        let (units, bytes_per_lane) = share_strips(nest, &values, &stages, readers.clone());
        let folded_bytes: usize = match body.folding {
            Some(_) => body.results.iter().map(|result| values[result.index()].size).sum(),
            None => 0,
        };
        let fitting = SCRATCH_BYTES / (bytes_per_lane + folded_bytes).max(1);
        let lanes = 1 << fitting.clamp(128, 1024).ilog2();

        let mut scratch_bytes = bytes_per_lane * lanes;
        let mut reserve = |bytes: usize| {
            let home = scratch_bytes;
            scratch_bytes += bytes.next_multiple_of(BLOCK_BYTES);
            home
        };
        let home =
            |unit: &Option<usize>| unit.map_or_else(|| reserve(BLOCK_BYTES), |at| at * lanes);
        let homes = units.iter().map(home).collect();
        let folds = body.folding.iter().flat_map(|folding| &folding.folds);
        let accumulators =
            folds.zip(&body.results).zip(&intakes).map(|((fold, result), intake)| {
                let prim = body.steps[result.index()].prim;
                let home = reserve(prim.size() * lanes.max(tiling.partials));
                Accumulator {
                    combine: fold.op().blocks(prim, prim),
                    take: intake.fused.unwrap_or(fold.op().blocks(prim, prim)),
                    taken: intake.values.map(|it| values[it.index()]),
                    identity: fold.identity(prim),
                    home,
                }
            });
        let accumulators: SmallVec<[Accumulator; 2]> = accumulators.collect();
        let accumulates = body.folding.as_ref().is_some_and(|folding| folding.accumulate);
        let previous = accumulates.then(|| reserve(8 * lanes));

        let mut staged = [const { Vec::new() }; 3];
        for (&out, &stage) in values.iter().zip(&stages).filter(|(it, _)| readers[it.value] > 0) {
            let work = work(nest, streams, tiling, &values, out.value);
            staged[stage as usize].push(Instruction { out, work });
        }
        let store = |(stream, result): (usize, &Reg)| {
            let result = values[result.index()];
            // In place, a later step may still need the element that the store replaces.
            let is_last = result.value + 1 == values.len() && body.results.len() == 1;
            let is_safe = nest.mode != StoreMode::InPlace || (is_last && body.fault.is_none());
            let is_computed = matches!(body.steps[result.value].instr, Step::Apply(..));
            let is_direct = is_safe && is_computed && result.varies;
            Store { result, stream, pitch: tiling.results.pitch(stream), is_direct }
        };
        let spans_folded = tiling.folded.as_ref().is_some_and(|folded| folded.is_tiled());
        let feeds = match (&accumulators[..], &tiling.folded_runs, body.fault) {
            ([fold], Some(runs), None) => feeds(fold, &staged[Stage::Tile as usize], runs),
            _ => None,
        };
        Self {
            feeds,
            stages: staged,
            stores: streams.stores().zip(&body.results).map(store).collect(),
            accumulators,
            fault: body.fault.map(|fault| values[fault.index()]),
            partials: spans_folded.then_some(tiling.partials),
            previous,
            homes,
            lanes,
            scratch_bytes,
        }
    }

    pub fn stage(&self, stage: Stage) -> &[Instruction] {
        &self.stages[stage as usize]
    }
}

fn operands(step: &Step) -> &[Reg] {
    match step {
        Step::Apply(_, operands) => operands,
        Step::Gather { offset, .. } => std::slice::from_ref(offset),
        _ => &[],
    }
}

fn feeds(fold: &Accumulator, instructions: &[Instruction], runs: &Sweep) -> Option<[Feed; 2]> {
    let mut feeds = fold.taken.map(|lanes| Feed { lanes, load: None });
    for Instruction { out, work } in instructions {
        let (stream, pitch) = match *work {
            Work::Load { stream, pitch, .. } => (stream, pitch),
            Work::Repeat { stream } => (stream, Pitch::default()),
            _ => return None,
        };
        for feed in feeds.iter_mut().filter(|feed| feed.lanes.value == out.value) {
            feed.load = Some((stream, pitch, runs.pitch(stream).col));
        }
    }
    Some(feeds)
}

/// What a store is made from: its result, or the operands of the last steps before a sum.
struct Intake {
    values: [Reg; 2],
    fused: Option<BlockFn>,
}

/// A float sum takes a product, or a squared difference, in the same loop.
fn intake(body: &Body, store: usize) -> Intake {
    let result = body.results[store];
    let pair = |step: Reg, wanted: Op| match &body.steps[step.index()].instr {
        Step::Apply(op, operands) if *op == wanted => Some([operands[0], operands[1]]),
        _ => None,
    };
    let fused = || {
        body.folding.as_ref().filter(|folding| folding.folds[store] == Fold::Sum)?;
        let factors = pair(result, Op::Mul)?;
        let terms = pair(factors[0], Op::Sub).filter(|_| factors[0] == factors[1]);
        let fused = summing(body.steps[result.index()].prim, terms.is_some())?;
        Some(Intake { values: terms.unwrap_or(factors), fused: Some(fused) })
    };
    fused().unwrap_or(Intake { values: [result; 2], fused: None })
}

/// How often each step is read by the stores, the fault flag and the steps that those need.
fn count_readers(body: &Body, intakes: &[Intake]) -> Vec<usize> {
    let mut readers = vec![0; body.steps.len()];
    let roots = intakes.iter().flat_map(|it| it.values).chain(body.fault);
    roots.for_each(|root| readers[root.index()] += 1);
    for (value, step) in body.steps.iter().enumerate().rev() {
        if readers[value] > 0 {
            operands(&step.instr).iter().for_each(|operand| readers[operand.index()] += 1);
        }
    }
    readers
}

/// Whether each value varies within a tile, and how often it changes.
fn classify(nest: &Nest, streams: &Streams, tiling: &Tiling) -> (Vec<Lanes>, Vec<Stage>) {
    let steps = &nest.body.steps;
    let mut values: Vec<Lanes> = Vec::with_capacity(steps.len());
    let mut stages: Vec<Stage> = Vec::with_capacity(steps.len());
    for (value, step) in steps.iter().enumerate() {
        let stream = match step.instr {
            Step::Load(load) | Step::Gather { load, .. } => Some(load as usize),
            Step::Index(index) => Some(streams.index(index)),
            _ => None,
        };
        let strides = stream.map_or(&[][..], |stream| streams.strides(stream));
        let mut stage = match strides.iter().rposition(|&stride| stride != 0) {
            None => Stage::Call,
            Some(axis) if tiling.folded.is_some() && axis < tiling.folded_axes.start => {
                Stage::Result
            }
            Some(_) => Stage::Tile,
        };
        let mut varies = stream.is_some_and(|at| tiling.tiled().pitch(at) != Pitch::default());
        for operand in operands(&step.instr) {
            stage = stage.max(stages[operand.index()]);
            varies |= values[operand.index()].varies;
        }
        values.push(Lanes { value, size: step.prim.size(), varies });
        stages.push(stage);
    }
    (values, stages)
}

/// Where the strip of each varying value starts, and the size of all strips, in bytes per lane.
fn share_strips(
    nest: &Nest,
    values: &[Lanes],
    stages: &[Stage],
    mut readers: Vec<usize>,
) -> (Vec<Option<usize>>, usize) {
    let body = nest.body;
    let mut free: [Vec<usize>; 4] = Default::default();
    let class = |value: usize| values[value].size.ilog2() as usize;
    let mut units: Vec<Option<usize>> = Vec::with_capacity(values.len());
    let mut total = 0;
    for (value, step) in body.steps.iter().enumerate() {
        if readers[value] == 0 {
            units.push(None);
            continue;
        }
        for operand in operands(&step.instr).iter().map(|operand| operand.index()) {
            readers[operand] -= 1;
            // A value from before the folded loops is read again in their next turn.
            if readers[operand] == 0 && stages[operand] == Stage::Tile {
                free[class(operand)].extend(units[operand]);
            }
        }
        units.push(values[value].varies.then(|| {
            let reused = if stages[value] == Stage::Tile { free[class(value)].pop() } else { None };
            reused.unwrap_or_else(|| {
                total += values[value].size;
                total - values[value].size
            })
        }));
    }
    (units, total)
}

fn work(nest: &Nest, streams: &Streams, tiling: &Tiling, values: &[Lanes], value: usize) -> Work {
    let body = nest.body;
    let pitch = |stream: usize| tiling.tiled().pitch(stream);
    match &body.steps[value].instr {
        &Step::Const(bits) => Work::Splat(ScalarSource::Fixed(bits)),
        &Step::Scalar(scalar) => Work::Splat(nest.scalars[scalar as usize]),
        &Step::Index(index) => {
            let stream = streams.index(index);
            Work::Index { stream, pitch: pitch(stream) }
        }
        &Step::Load(load) if !values[value].varies => Work::Repeat { stream: load as usize },
        &Step::Load(load) => {
            // In place, one store may replace the elements that the next has yet to copy.
            let is_stored = || body.results.contains(&Reg(value as u32));
            let may_borrow = nest.mode != StoreMode::InPlace || !is_stored();
            Work::Load { stream: load as usize, pitch: pitch(load as usize), may_borrow }
        }
        &Step::Gather { load, offset } => {
            let stream = load as usize;
            Work::Gather { stream, pitch: pitch(stream), offsets: values[offset.index()] }
        }
        Step::Apply(op, given) => {
            let operands = [0, 1, 2].map(|at| given[at.min(given.len() - 1)].index());
            let moving = (0..3).map(|at| u8::from(values[operands[at]].varies) << at).sum();
            let blocks = op.blocks(body.steps[operands[2]].prim, body.steps[value].prim);
            Work::Apply { blocks, operands, moving }
        }
    }
}
