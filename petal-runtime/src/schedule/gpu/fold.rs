//! Spreads a reduction over threads: a [`Nest`] in, one [`Reduction`] for each level out.
//!
//! The *lanes* of a result are threads of one block, which take its elements in turn and then
//! combine as a tree. A long fold is also *split* over blocks, whose partial results the next level
//! folds. No thread folds a long run, so a sum is about as accurate as a pairwise one, and there are
//! no atomics, so it always has the same bits.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Forced, Job, Nest, Pass, Planner, SECTOR_BITS, Scope, THREAD_BITS, WARP_BITS,
    nest::{bits_for, count},
};
use crate::{
    array::DType,
    graph::{Reg, Typed},
    index::Affine,
    lower::{Body, Folding, Reason, Step},
};

/// How many elements a thread should fold, so that the tree is cheap beside them, and the most.
const MIN_RUN: usize = 16;
const MAX_RUN: usize = 512;
/// More partial results than this are avoided, at the cost of narrower accesses.
const MAX_PARTIALS: usize = 1 << 24;

/// One level of a reduction.
#[derive(Clone, Debug)]
pub struct Reduction {
    /// It has at least one parallel axis and one folded one.
    pub nest: Nest,
    /// How many bits of a thread's number are its lane.
    pub lane_bits: u32,
    /// Whether those are the low bits, so that neighbouring threads read along the fold.
    pub is_along_fold: bool,
    /// How many elements of a result one block folds: a multiple of the lanes.
    pub run: usize,
    /// How many values apart the results of one run and the next are stored.
    pub run_stride: usize,
    /// Whether it only replaces the results that are NaN.
    pub is_repair: bool,
    /// Whether offsets need 64 bits.
    pub is_wide: bool,
}

impl Reduction {
    pub(super) fn new(mut nest: Nest, scope: Scope, forced: Option<Forced>) -> Self {
        nest.simplify(nest.loads(), [1, 1]);
        let folded = nest.parallel..nest.extents.len();
        let [results, len] =
            [&nest.extents[..folded.start], &nest.extents[folded.clone()]].map(count);
        let moves = |&load: &usize| folded.clone().any(|axis| nest.stride(load, axis) != 0);
        let sectors =
            |axis| nest.loads().filter(moves).map(|it| nest.stride(it, axis).min(32)).sum::<u64>();
        let is_along_fold =
            results == 1 || len >= MIN_RUN && sectors(folded.end - 1) < sectors(folded.start - 1);
        let (least, most) = match is_along_fold {
            true if scope == Scope::Block => (SECTOR_BITS, THREAD_BITS),
            true => (bits_for(len / MIN_RUN).clamp(SECTOR_BITS, THREAD_BITS), THREAD_BITS),
            false => (0, THREAD_BITS - bits_for(results).min(WARP_BITS)),
        };
        let (min_run, max_run) = forced.map_or((MIN_RUN, MAX_RUN), |it| (it.run, it.run));
        let threads = |bits: u32| results.saturating_mul(1 << bits);
        let is_enough = |&bits: &u32| {
            len >> bits <= max_run
                && (threads(bits) >= scope.threads() || len >> bits <= min_run / 2)
        };
        let mut lane_bits = (least..most).find(is_enough).unwrap_or(most);
        let splits = |bits: u32| {
            let wanted = (2 * scope.threads() / threads(bits)).min((len >> bits) / min_run);
            if scope == Scope::Block {
                1
            } else {
                wanted.max((len >> bits).div_ceil(max_run)).max(1)
            }
        };
        while lane_bits < THREAD_BITS
            && (splits(lane_bits) - 1).saturating_mul(results) > MAX_PARTIALS
        {
            lane_bits += 1;
        }
        if forced.is_some() {
            lane_bits = lane_bits.min(2);
        }
        let run = len.div_ceil(splits(lane_bits)).next_multiple_of(1 << lane_bits);
        Self {
            is_wide: nest.is_wide(forced),
            nest,
            lane_bits,
            is_along_fold,
            run,
            run_stride: 0,
            is_repair: false,
        }
    }

    /// Folds again, with one thread each, the results that are NaN.
    pub(super) fn repair(mut nest: Nest, forced: Option<Forced>) -> Self {
        nest.simplify(nest.stores(), [1, 1]);
        let (run, is_wide) = (count(&nest.extents[nest.parallel..]), nest.is_wide(forced));
        Self {
            nest,
            lane_bits: 0,
            is_along_fold: false,
            run,
            run_stride: 0,
            is_repair: true,
            is_wide,
        }
    }

    /// The number of results, and of elements in each.
    pub fn size(&self) -> [usize; 2] {
        let (results, elements) = self.nest.extents.split_at(self.nest.parallel);
        [results, elements].map(count)
    }

    /// The number of runs, and of blocks for each run.
    pub fn grid(&self) -> [usize; 2] {
        let [results, len] = self.size();
        [len.div_ceil(self.run), results.div_ceil(1 << (THREAD_BITS - self.lane_bits))]
    }
}

impl Planner<'_> {
    pub(super) fn fold(&mut self, nest: Nest) {
        let mut next = Some(nest);
        while let Some(nest) = next {
            let mut level = Reduction::new(nest, Scope::Device, self.settings.forced);
            next = (level.grid()[0] > 1).then(|| self.store_partials(&mut level));
            level.is_wide |= level.nest.is_wide(self.settings.forced);
            self.push(Job::Pass(Pass::Fold(Box::new(level))));
        }
    }

    /// Has a level store the result of each run, and returns the nest that folds those.
    fn store_partials(&mut self, level: &mut Reduction) -> Nest {
        let ([results, _], [runs, _]) = (level.size(), level.grid());
        let nest = &mut level.nest;
        let folding = nest.body.folding.clone().expect("a reduction folds");
        let mut strides: SmallVec<[i64; 4]> = SmallVec::from_elem(0, nest.parallel);
        let mut step = if level.is_along_fold { runs as i64 } else { 1 };
        for (stride, &len) in strides.iter_mut().zip(&nest.extents).rev() {
            (*stride, step) = (step, step.wrapping_mul(len as i64));
        }
        level.run_stride = if level.is_along_fold { 1 } else { results };

        let (mut map, mut steps) = (Affine::zero(nest.parallel + 1, 0), Vec::new());
        for (load, result) in (0..).zip(&nest.body.results) {
            map.push(0, strides.iter().copied().chain([level.run_stride as i64]));
            steps.push(Typed {
                prim: nest.body.steps[result.index()].prim,
                instr: Step::Load(load),
            });
        }
        let (mut partials, mut outputs) = (Vec::new(), Vec::new());
        for (store, step) in nest.stores().zip(&steps) {
            let row = &mut nest.map.row_mut(store)[..nest.parallel];
            let old: SmallVec<[i64; 4]> = (&*row).into();
            row.copy_from_slice(&strides);
            map.push(std::mem::take(nest.map.offset_mut(store)), old.into_iter().chain([0]));
            let (dtype, dims) = (DType::Prim(step.prim), [runs, results]);
            let partial = self.program.add_temporary(dtype, &dims, Reason::PartialResult);
            partials.push(partial);
            outputs.push(std::mem::replace(&mut nest.buffers[store], partial));
        }
        Arc::make_mut(&mut nest.body).folding =
            Some(Folding { accumulate: false, ..folding.clone() });
        let results = (0..steps.len() as u32).map(Reg).collect();
        Nest {
            body: Arc::new(Body {
                steps,
                results,
                fault: None,
                folding: Some(folding),
                shortcut: None,
            }),
            extents: nest.extents[..nest.parallel].iter().copied().chain([runs]).collect(),
            parallel: nest.parallel,
            buffers: [partials, outputs].concat(),
            map,
            scalars: SmallVec::new(),
        }
    }
}
