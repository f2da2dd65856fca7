//! Makes a loop keep what its adjoint needs: a loop and a budget in, loops with the same results out.
//!
//! A loop whose states fit collects them all. Otherwise it becomes a loop over stretches, and
//! collects only the state before each. Its adjoint then runs each stretch again, as a loop that is
//! treated in the same way. The innermost stretches of a large state are unrolled, so that the steps
//! that are run again fuse with their adjoints and never leave the cache.

use std::{ops::Range as Span, sync::Arc};

use num_integer::Roots;

use super::{
    Trace,
    flow::LoopFlow,
    loops::{Backward, leaves, row_types, step, types},
    trace::Site,
};
use crate::{
    error::{Error, Result},
    graph::{
        ArrayType, Direction, Kind, Loop, Op, Value,
        build::{self, Turn},
    },
    index::{Affine, Range, Shape},
};

/// How much memory the states that one loop keeps for its adjoint may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// About the square root of the number of steps, counted in states.
    SquareRoot,
    /// At most this many bytes.
    Bytes(usize),
}

/// [`Budget::SquareRoot`] allows at least this much, since running a loop again costs more.
const MIN_BYTES: usize = 64 << 20;
/// States from this size on leave the cache when they are collected.
const MIN_UNROLLED_BYTES: usize = 256 << 10;
const UNROLLED_STEPS: usize = 8;
const MAX_UNROLLED_NODES: usize = 512;

pub(super) fn bytes(array: &ArrayType) -> usize {
    array.shape.size().unwrap_or(usize::MAX).saturating_mul(array.dtype.size())
}

/// A graph from the inputs of a loop to its outputs, whose loops collect their states.
pub(super) struct Taped {
    pub trace: Trace,
    /// The address of each such loop, with the budget for the loops in its body.
    pub loops: Vec<(usize, Budget)>,
}

impl Taped {
    pub fn new(it: &Loop, site: &Site, flow: &LoopFlow, budget: Budget) -> Result<Self> {
        let mut read = Backward::new(it, site, flow, Budget::SquareRoot)?.body.rows().to_vec();
        read.retain(|&row| row < it.state);
        let size = |state: usize| bytes(site.inputs[state].array());
        let is_local = |kind: &Kind| matches!(kind, Kind::Map(_) | Kind::Fuse(_));
        let read_bytes = read.iter().map(|&state| size(state)).fold(0, usize::saturating_add);
        let unrolls = read_bytes >= MIN_UNROLLED_BYTES
            && it.body.entries.len() * UNROLLED_STEPS <= MAX_UNROLLED_NODES
            && it.body.entries.iter().all(|entry| is_local(entry.form.kind()));
        let state_bytes = (0..it.state).map(size).fold(0, usize::saturating_add);
        let block = if unrolls { UNROLLED_STEPS } else { 1 };
        let mut taper =
            Taper { it, site, read, read_bytes, state_bytes, block, budget, loops: Vec::new() };
        let bytes = match budget {
            Budget::Bytes(bytes) => bytes,
            Budget::SquareRoot => {
                let states = 2 * ((it.steps / block).isqrt() + 2) + block;
                state_bytes.saturating_mul(states).max(MIN_BYTES)
            }
        };
        let outputs = taper.steps(0..it.steps, &site.inputs[..it.state], bytes)?;
        Ok(Self { trace: Trace::new(outputs, &site.inputs), loops: taper.loops })
    }
}

/// How the steps of a stretch are taken.
#[derive(Clone, Copy)]
enum Stretch {
    Single,
    Unrolled(usize),
    Loop(usize),
}

impl Stretch {
    fn len(self) -> usize {
        match self {
            Self::Single => 1,
            Self::Unrolled(len) | Self::Loop(len) => len,
        }
    }
}

struct Taper<'a> {
    it: &'a Loop,
    site: &'a Site<'a>,
    /// The arrays of the state that the adjoint of a step reads, and their size.
    read: Vec<usize>,
    read_bytes: usize,
    state_bytes: usize,
    /// How many steps to unroll.
    block: usize,
    budget: Budget,
    loops: Vec<(usize, Budget)>,
}

impl Taper<'_> {
    /// The longest stretches that are not needlessly long, for keeping `steps` within `bytes`.
    fn stretch(&self, steps: usize, bytes: usize) -> Result<Stretch> {
        for block in [self.block, 1] {
            // The unrolled steps that are run again need room too.
            let states = (bytes / self.state_bytes.max(1)).saturating_sub(block - 1);
            let blocks = steps / block;
            match block {
                1 if steps.saturating_mul(self.read_bytes) <= bytes => return Ok(Stretch::Single),
                _ if blocks < 2 => continue,
                2.. if blocks <= states => return Ok(Stretch::Unrolled(block)),
                _ => {}
            }
            for levels in 2..=blocks.ilog2() + 1 {
                let count = (blocks - 1).nth_root(levels) + 1;
                if count * levels as usize <= states {
                    return Ok(Stretch::Loop(blocks.div_ceil(count) * block));
                }
            }
        }
        let needed = 2 * (self.it.steps.ilog2() as usize + 1);
        let problem = format!(
            "a checkpoint budget of {bytes} bytes is too small for this loop of {} steps, which needs \
             room for {needed} states of {} bytes",
            self.it.steps, self.state_bytes
        );
        Err(Error::invalid(problem, self.site.at))
    }

    /// The last state and the collected values of the steps in `span`, from `first` on.
    fn steps(&mut self, span: Span<usize>, first: &[Value], bytes: usize) -> Result<Vec<Value>> {
        let (state, stretch) = (self.it.state, self.stretch(span.len(), bytes)?);
        let count = span.len() / stretch.len();
        let tape =
            count * if let Stretch::Single = stretch { self.read_bytes } else { self.state_bytes };
        let (even, left) = (count * stretch.len(), bytes.saturating_sub(tape));
        // The steps that are left over come last.
        let (start, rest) = match self.it.direction {
            Direction::Ascending => (span.start, span.start + even..span.end),
            Direction::Descending => (span.end - even, span.start..span.end - even),
        };
        let budget = if let Stretch::Loop(_) = stretch { Budget::Bytes(left) } else { self.budget };
        let mut results = self.stretches(start, count, stretch, first, budget)?;
        if !rest.is_empty() {
            let mut last = self.steps(rest, &results[..state], left)?;
            for (early, late) in results.into_iter().zip(&mut last).skip(state) {
                let mut parts = [early, late.clone()];
                if self.it.direction == Direction::Descending {
                    parts.reverse();
                }
                *late = build::stack(0, &parts, self.site.at)?;
            }
            results = last;
        }
        Ok(results)
    }

    /// One loop over `count` stretches from the step `start`, which collects its states.
    fn stretches(
        &mut self,
        start: usize,
        count: usize,
        stretch: Stretch,
        first: &[Value],
        budget: Budget,
    ) -> Result<Vec<Value>> {
        let (it, site, at, len) = (self.it, self.site, self.site.at, stretch.len());
        let outer: &[usize] = if let Stretch::Single = stretch { &[count] } else { &[count, len] };
        let split = |whole: &Value| {
            let row = &whole.shape().ranges()[1..];
            let shape: Shape =
                outer.iter().map(|&len| Range::upto(len)).chain(row.iter().copied()).collect();
            let (rank, mut map) = (shape.rank(), Affine::zero(shape.rank(), 0));
            map.push(
                start as i64,
                (0..rank).map(|axis| [len as i64, 1][..outer.len()].get(axis).map_or(0, |it| *it)),
            );
            (outer.len()..rank)
                .for_each(|axis| map.push(0, (0..rank).map(|it| i64::from(it == axis))));
            super::term::Access { value: whole.clone(), map }.shaped(&shape, at)
        };
        let walked = site.inputs[it.walked()].iter().map(split).collect::<Result<Vec<_>>>()?;
        let turn = Turn::new(types(first), row_types(&walked), at);
        let scaled = build::apply(Op::Mul, &[(&turn.step).into(), (len as i64).into()], at)?;
        let origin = build::apply(Op::Add, &[(&scaled).into(), (start as i64).into()], at)?;
        let mut roots = match stretch {
            Stretch::Single => {
                let number = if start == 0 { &turn.step } else { &origin };
                step(it, site, &leaves(it, site, number, &turn.state, &turn.rows))
            }
            Stretch::Unrolled(_) => self.unrolled(len, &origin, &turn)?,
            Stretch::Loop(_) => {
                let inner = Turn::new(types(first), row_types(&turn.rows), at);
                let number = build::apply(Op::Add, &[(&origin).into(), (&inner.step).into()], at)?;
                let roots = step(it, site, &leaves(it, site, &number, &inner.state, &inner.rows));
                inner.close(&roots)?.repeat(
                    len,
                    it.direction,
                    &turn.state,
                    build::along(&turn.rows),
                )?
            }
        };
        match stretch {
            Stretch::Single => {
                roots.extend(self.read.iter().map(|&state| turn.state[state].clone()))
            }
            _ => roots.extend(turn.state.iter().cloned()),
        }
        let mut results =
            turn.close(&roots)?.repeat(count, it.direction, first, build::along(&walked))?;
        self.loops.push((Arc::as_ptr(&results[0].node).addr(), budget));
        results.truncate(site.outputs.len());
        for (result, whole) in
            results.iter_mut().zip(&site.outputs).skip(it.state).filter(|_| outer.len() > 1)
        {
            let shape = build::row_type(whole.array()).shape.enlarge(Range::upto(count * len));
            *result = build::rearrange(result, &shape, at)?;
        }
        Ok(results)
    }

    /// `len` steps from the step `origin`, on the state and rows of `turn`.
    fn unrolled(&self, len: usize, origin: &Value, turn: &Turn) -> Result<Vec<Value>> {
        let (it, site, at) = (self.it, self.site, self.site.at);
        let (mut state, mut collected) = (turn.state.clone(), vec![Vec::new(); len]);
        for done in 0..len {
            let place = if it.direction == Direction::Ascending { done } else { len - 1 - done };
            let number = build::apply(Op::Add, &[origin.into(), (place as i64).into()], at)?;
            let rows = turn.rows.iter().map(|rows| build::slice(rows, 0, place as i128, at));
            state = step(
                it,
                site,
                &leaves(it, site, &number, &state, &rows.collect::<Result<Vec<_>>>()?),
            );
            collected[place] = state.split_off(it.state);
        }
        for output in 0..collected[0].len() {
            let rows: Vec<Value> = collected.iter().map(|step| step[output].clone()).collect();
            state.push(build::stack_new_axis(0, &rows, at)?);
        }
        Ok(state)
    }
}
