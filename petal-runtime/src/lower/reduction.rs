//! Shapes reductions: picks the axis that vectors span, and cuts long folds into levels.
//!
//! Both choices fix the order of a float sum, so they look at shapes and layouts alone. Short runs
//! whose results are folded again make a sum as accurate as a pairwise one, and give threads
//! independent work without the number of threads entering the result.

use smallvec::SmallVec;

use super::{
    BufferId, FoldOrder, Home, Program, Reason,
    draft::{Draft, Job, Origin, Reduction, Sketch, Source, Term},
    product, seams, strides_in_order, volume,
};
use crate::index::{Affine, Dims};

/// The longest run that is folded into the lanes of a few vectors.
const LANES_RUN: usize = 4096;
/// The longest run that is folded element by element.
const SERIAL_RUN: usize = 128;
/// How many long rows one loop folds. Prefetchers follow only so many at once, and rows a round
/// pitch apart evict each other, so further loops add further rows to the same results.
const ROWS_AT_ONCE: usize = 4;
/// The pitch from which rows count as long, and the size from which an array streams from memory.
const LONG_ROW_BYTES: f64 = 1024.0;
const STREAMING_BYTES: f64 = 4e6;

/// The run of a matrix product with so few results that it is cut.
const PRODUCT_RUN: usize = 2048;
const FEW_PRODUCT_RESULTS: f64 = 262_144.0;

/// How often each element must be read before a copy in a better layout pays.
const MIN_REUSE_TO_REPACK: f64 = 16.0;

/// The vector width that the choices assume. It is the same on every machine, so that they are.
const VECTOR_BYTES: f64 = 32.0;

/// Appends the stages that do one reduction.
pub(super) fn shape(program: &mut Program, sketch: Sketch, stages: &mut Vec<Sketch>) {
    let (products, rest) = product::separate(program, sketch, stages);
    products.into_iter().for_each(|product| shape_product(program, product, stages));
    rest.into_iter().for_each(|rest| shape_loops(program, rest, stages));
}

/// A contraction packs its own factors and blocks its own sums. It is cut into runs only where its
/// few results would leave threads idle.
fn shape_product(program: &mut Program, mut sketch: Sketch, stages: &mut Vec<Sketch>) {
    let Job::Reduce(reduction) = &mut sketch.job else { unreachable!("it is a reduction") };
    order_folded_axes(program, reduction, &mut sketch.drafts, 0);
    let is_narrow = volume(program[sketch.outputs[0]].dims()) <= FEW_PRODUCT_RESULTS;
    let rest = is_narrow.then(|| cut_into_runs(program, &mut sketch, PRODUCT_RUN)).flatten();
    start_from_identity(program, &mut sketch);
    stages.push(sketch);
    rest.into_iter().for_each(|rest| shape_loops(program, rest, stages));
}

fn shape_loops(program: &mut Program, mut sketch: Sketch, stages: &mut Vec<Sketch>) {
    loop {
        let Job::Reduce(reduction) = &mut sketch.job else { unreachable!("it is a reduction") };
        let drafts = &mut sketch.drafts;
        let kept = reduction.space.len() - reduction.axes;
        let mut axis = vector_axis(program, largest(drafts), kept, drafts.len() == 1);
        if let [draft] = &mut drafts[..] {
            stages.extend(repack(program, draft, axis, sketch.entry));
        }
        reduction.order = if axis < kept { FoldOrder::Serial } else { FoldOrder::Lanes };
        axis = order_folded_axes(program, reduction, drafts, axis);
        let streams = axis < kept && streams_rows(program, largest(drafts), kept);
        let run = match reduction.order {
            FoldOrder::Lanes => lanes_run(volume(&reduction.space)),
            FoldOrder::Serial if streams => SERIAL_RUN / 2,
            FoldOrder::Serial => SERIAL_RUN,
        };
        let rest = cut_into_runs(program, &mut sketch, run);
        if streams {
            fold_few_rows_at_once(&mut sketch);
        }
        if axis < kept {
            let leading = program[sketch.outputs[0]].dims().len() - kept;
            sketch.outputs.iter().for_each(|&it| make_fastest(program, it, leading + axis));
        }
        start_from_identity(program, &mut sketch);
        stages.push(sketch);
        match rest {
            Some(rest) => sketch = rest,
            None => return,
        }
    }
}

pub(super) fn largest(drafts: &[Draft]) -> &Draft {
    drafts.iter().max_by(|a, b| a.volume().total_cmp(&b.volume())).expect("a stage has drafts")
}

/// How many elements a load moves on for one step along an axis.
fn stride(program: &Program, buffer: BufferId, source: &Source, axis: usize) -> u64 {
    let terms = source.map.rows().zip(&program[buffer].layout.strides);
    let sum = terms.fold(0i64, |sum, ((_, row), &stride)| {
        sum.saturating_add(row[axis].saturating_mul(stride as i64))
    });
    sum.unsigned_abs()
}

/// How many times each element is read, if the load could be served from a repacked copy.
fn reuse(draft: &Draft, source: &Source) -> Option<f64> {
    let map = &source.map;
    let is_window = (0..map.outputs()).any(|output| map.terms(output).count() > 1);
    let unused = (0..map.inputs()).filter(|&axis| !map.uses(axis));
    let reuse: f64 = unused.map(|axis| draft.extents[axis] as f64).product();
    (!is_window && source.gathered == 0 && reuse >= MIN_REUSE_TO_REPACK).then_some(reuse)
}

/// The axis along which an iteration is estimated to cost least.
fn vector_axis(program: &Program, draft: &Draft, kept: usize, can_repack: bool) -> usize {
    let widest = draft.terms.iter().map(|term| term.prim.size()).max().unwrap_or(8);
    let lanes = VECTOR_BYTES / widest as f64;
    let folded = volume(&draft.extents[kept..]);
    let is_operation = |term: &&crate::graph::Typed<Term>| matches!(term.instr, Term::Apply(..));
    let arithmetic = 0.5 * (1 + draft.terms.iter().filter(is_operation).count()) as f64;
    let cost = |axis: usize| {
        let load = |(buffer, source): (BufferId, &Source)| {
            let direct = match stride(program, buffer, source, axis) {
                0 | 1 => return 0.5,
                2 => 1.5,
                // Blocks of it are transposed in registers.
                _ if axis < kept
                    && (kept..draft.extents.len())
                        .any(|it| stride(program, buffer, source, it) == 1) =>
                {
                    2.5
                }
                _ => lanes,
            };
            let repacked = reuse(draft, source).filter(|_| can_repack);
            repacked.map_or(direct, |reuse| 0.5 + direct / reuse)
        };
        let vector = arithmetic + draft.loads().map(load).sum::<f64>();
        let len = draft.extents[axis] as f64;
        // A row that is shorter than a vector wastes lanes, and any row has a start and an end.
        let vectors = (len / lanes).ceil() + 0.25;
        let combining = if axis < kept { 0.0 } else { 8.0 * draft.sinks.len() as f64 / folded };
        vector * vectors / len + combining
    };
    let axes = (0..draft.extents.len()).rev();
    axes.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).expect("a reduction has an axis")
}

/// Has much-read loads that are strided along `axis` read copies that are not. Returns the stages
/// that make the copies.
fn repack(
    program: &mut Program,
    draft: &mut Draft,
    axis: usize,
    entry: Option<u32>,
) -> Vec<Sketch> {
    let mut copies: Vec<(Source, Sketch)> = Vec::new();
    for at in 0..draft.sources.len() {
        let source = draft.sources[at].clone();
        let Origin::Buffer(buffer) = source.origin else { continue };
        if stride(program, buffer, &source, axis) <= 1 || reuse(draft, &source).is_none() {
            continue;
        }
        let rank = draft.extents.len();
        let used: Dims = (0..rank).filter(|&it| source.map.uses(it)).collect();
        let is_same = |(it, _): &(Source, Sketch)| {
            (it.origin, it.part, &it.map) == (source.origin, source.part, &source.map)
        };
        let copy = copies.iter().position(is_same).unwrap_or_else(|| {
            let dims: Dims = used.iter().map(|&it| draft.extents[it]).collect();
            let prim = program[buffer].dtype.prim().expect("only numbers are reduced");
            let packed =
                program.add_temporary(crate::array::DType::Prim(prim), &dims, Reason::Repacked);
            make_fastest(program, packed, used.iter().filter(|&&it| it < axis).count());
            let mut spread = Affine::zero(used.len(), rank);
            used.iter().enumerate().for_each(|(input, &it)| spread.row_mut(it)[input] = 1);
            let mut copy = Draft::over(&dims);
            let value = copy.load(prim, source.origin, source.part, source.map.after(&spread));
            copy.store(packed, 0, Affine::identity(dims.len()), value);
            let outputs = [packed].into_iter().collect();
            let sketch = Sketch { entry, outputs, job: Job::Evaluate, drafts: vec![copy] };
            copies.push((source.clone(), sketch));
            copies.len() - 1
        });
        let origin = Origin::Buffer(copies[copy].1.outputs[0]);
        draft.sources[at] =
            Source { origin, part: 0, map: Affine::selecting(rank, used), gathered: 0 };
    }
    copies.into_iter().map(|(_, sketch)| sketch).collect()
}

/// Makes an axis of a temporary the one that is contiguous in memory.
fn make_fastest(program: &mut Program, buffer: BufferId, axis: usize) {
    let buffer = &mut program.buffers[buffer.index()];
    if buffer.home == Home::Temporary && buffer.reason != Reason::RustCode {
        let others = (0..buffer.dims().len()).filter(|&other| other != axis);
        let order: Dims = others.chain([axis]).collect();
        buffer.layout.strides = strides_in_order(buffer.dims(), &order);
    }
}

/// Sorts the folded axes as they lie in memory, with a vector axis last. Returns its new number.
fn order_folded_axes(
    program: &Program,
    reduction: &mut Reduction,
    drafts: &mut [Draft],
    vector: usize,
) -> usize {
    let (rank, main) = (reduction.space.len(), largest(drafts));
    let kept = rank - reduction.axes;
    let distance = |axis| main.loads().map(|(it, source)| stride(program, it, source, axis)).max();
    let mut order: Dims = (0..rank).collect();
    order[kept..].sort_by_key(|&axis| (axis == vector, std::cmp::Reverse(distance(axis))));
    let to_new = Affine::selecting(rank, order.iter().copied());
    let new_axis = |old| order.iter().position(|&it| it == old).expect("it is a permutation");
    let to_old = Affine::selecting(rank, (0..rank).map(new_axis));
    let permuted = |dims: &Dims| order.iter().map(|&axis| dims[axis]).collect::<Dims>();
    for draft in drafts {
        draft.reindex(&permuted(&draft.extents), &to_old);
        draft.place = to_new.after(&draft.place);
    }
    reduction.space = permuted(&reduction.space);
    new_axis(vector)
}

/// Shorter in a small reduction, so that threads can still share its runs evenly.
fn lanes_run(iterations: f64) -> usize {
    ((iterations / 32.0) as usize).clamp(LANES_RUN / 4, LANES_RUN)
}

/// Whether the one folded axis goes through long rows of a large array, each of which is read once.
fn streams_rows(program: &Program, draft: &Draft, kept: usize) -> bool {
    let streams = |(buffer, source): (BufferId, &Source)| {
        let (it, last) = (&program[buffer], draft.extents.len() - 1);
        let pitch = stride(program, buffer, source, last) as f64 * it.dtype.size() as f64;
        volume(it.dims()) * 2.0 >= draft.volume()
            && pitch >= LONG_ROW_BYTES
            && it.bytes() >= STREAMING_BYTES
    };
    draft.extents.len() == kept + 1 && draft.loads().any(streams)
}

fn fold_few_rows_at_once(sketch: &mut Sketch) {
    let Job::Reduce(reduction) = &mut sketch.job else { unreachable!("it is a reduction") };
    for draft in std::mem::take(&mut sketch.drafts) {
        let (last, rows) = (draft.extents.len() - 1, draft.extents[draft.extents.len() - 1]);
        reduction.accumulate |= rows > 2 * ROWS_AT_ONCE;
        let at_once = if rows > 2 * ROWS_AT_ONCE { ROWS_AT_ONCE } else { rows };
        for first in (0..rows).step_by(at_once) {
            let (mut part, mut region) = (draft.clone(), seams::whole(&draft.extents));
            region[last] = seams::span(first as i64, 1, at_once.min(rows - first));
            part.restrict(&region);
            sketch.drafts.push(part);
        }
    }
}

/// If the fold is well over `run` elements long, makes the stage fold each run into a buffer of
/// partial results, and returns the stage that folds those.
fn cut_into_runs(program: &mut Program, sketch: &mut Sketch, run: usize) -> Option<Sketch> {
    let Job::Reduce(reduction) = &mut sketch.job else { unreachable!("it is a reduction") };
    let (space, rank) = (reduction.space.clone(), reduction.space.len());
    let kept = rank - reduction.axes;
    // Axes after `cut` are folded whole, `cut` in blocks, and those before it not yet.
    let cut = (kept..rank).rev().find(|&axis| volume(&space[axis..]) > 2.0 * run as f64)?;
    let block = (run / volume(&space[cut + 1..]) as usize).max(1);
    let mut results: Dims = space[..=cut].into();
    results[cut] = space[cut].div_ceil(block);
    // The results' axes, in the order of the partial buffers' own.
    let axes: Dims = match reduction.order {
        FoldOrder::Serial => (kept..=cut).chain(0..kept).collect(),
        FoldOrder::Lanes => (0..=cut).collect(),
    };
    let dims: Dims = axes.iter().map(|&axis| results[axis]).collect();
    let partial =
        |&it: &BufferId| program.add_temporary(program[it].dtype, &dims, Reason::PartialResult);
    let partials: SmallVec<[BufferId; 2]> = sketch.outputs.iter().map(partial).collect();

    let mut last = Draft::over(&results);
    for (&partial, &output) in partials.iter().zip(&sketch.outputs) {
        let prim = program[partial].dtype.prim().expect("only numbers are reduced");
        let map = Affine::selecting(cut + 1, axes.iter().copied());
        let value = last.load(prim, Origin::Buffer(partial), 0, map);
        last.store(output, 0, Affine::selecting(cut + 1, 0..kept), value);
    }
    let rest = Sketch {
        entry: sketch.entry,
        outputs: std::mem::replace(&mut sketch.outputs, partials.clone()),
        job: Job::Reduce(Reduction {
            space: results.clone(),
            axes: cut + 1 - kept,
            ..reduction.clone()
        }),
        drafts: vec![last],
    };

    reduction.accumulate = sketch.drafts.iter().any(|it| it.extents[cut..] != space[cut..]);
    reduction.space =
        results.into_iter().chain([block]).chain(space[cut + 1..].iter().copied()).collect();
    reduction.axes = rank - cut;
    for draft in std::mem::take(&mut sketch.drafts) {
        let (whole, left) = (draft.extents[cut] / block, draft.extents[cut] % block);
        for (first, blocks, len) in [(0, whole, block), (whole, 1, left)] {
            if blocks > 0 && len > 0 {
                let mut draft = draft.clone();
                let result = split_axis(&mut draft, cut, block, first..first + blocks, len);
                let map = Affine::selecting(cut + 1, axes.iter().copied()).after(&result);
                for (sink, &partial) in draft.sinks.iter_mut().zip(&partials) {
                    (sink.buffer, sink.map) = (partial, map.clone());
                }
                sketch.drafts.push(draft);
            }
        }
    }
    Some(rest)
}

/// Replaces an axis by two: one over `blocks`, and one over the first `len` of each block's
/// iterations. Returns the map from the new iterations to their partial results.
fn split_axis(
    draft: &mut Draft,
    axis: usize,
    block: usize,
    blocks: std::ops::Range<usize>,
    len: usize,
) -> Affine {
    let rank = draft.extents.len();
    let mut extents = draft.extents.clone();
    extents[axis] = blocks.len();
    extents.insert(axis + 1, len);
    let mut old = Affine::selecting(rank + 1, (0..rank).map(|it| it + usize::from(it >= axis)));
    *old.offset_mut(axis) = (blocks.start * block) as i64;
    old.row_mut(axis)[axis] = block as i64;
    draft.reindex(&extents, &old);
    let mut result = Affine::selecting(rank, 0..=axis).after(&draft.place);
    *result.offset_mut(axis) /= block as i64;
    result.row_mut(axis)[axis] /= block as i64;
    result.row_mut(axis)[axis + 1] = 0;
    result
}

/// Where seams cut the folded axes, has the drafts add to results that a first draft sets up.
fn start_from_identity(program: &Program, sketch: &mut Sketch) {
    let Job::Reduce(reduction) = &mut sketch.job else { unreachable!("it is a reduction") };
    if program[sketch.outputs[0]].reason != Reason::PartialResult {
        let kept = reduction.space.len() - reduction.axes;
        let is_cut = |draft: &Draft| draft.extents[kept..] != reduction.space[kept..];
        reduction.accumulate = sketch.drafts.iter().any(is_cut);
    }
    if reduction.accumulate {
        let mut first = Draft::over(program[sketch.outputs[0]].dims());
        for (&output, fold) in sketch.outputs.iter().zip(&reduction.folds) {
            let prim = program[output].dtype.prim().expect("only numbers are reduced");
            let identity = first.push(prim, Term::Const(fold.identity(prim)));
            first.store(output, 0, first.place.clone(), identity);
        }
        sketch.drafts.insert(0, first);
    }
}
