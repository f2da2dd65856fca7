//! Pulls regions back through the affine maps: what a rank wants in, what it must compute and read out.
//!
//! Ghost layers are simply what this leaves outside a rank's own slab.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{
    ArrayId, Outline,
    outline::{Role, lane_axis},
    phase::Part,
    region::{common, merged, with_span},
};
use crate::{
    array::Layout,
    graph::{Instr, Kind, Read},
    index::{Affine, Range, Shape},
    lower::{embedding, image, whole, within},
};

/// One read of a region of a node.
pub(super) struct Pull {
    pub input: ArrayId,
    /// The positions of the input that it needs.
    pub region: Shape,
    /// From the reader's positions, counted within its region or its piece, to the input's.
    pub map: Affine,
    /// The part of a fuse's region that it fills, counted within that region.
    pub piece: Option<Shape>,
}

impl Pull {
    fn all_of(input: ArrayId, region: Shape) -> Self {
        Self { input, map: embedding(region.ranges()), region, piece: None }
    }
}

fn image_of(extents: &[usize], map: &Affine) -> Shape {
    let positions = whole(extents);
    (0..map.outputs()).map(|output| image(&positions, map, output)).collect()
}

/// `part`, counted within `region`, which covers it.
pub(super) fn counted_within(part: &Shape, region: &Shape) -> Shape {
    image_of(&part.dimensions(), &within(&embedding(part.ranges()), region.ranges()))
}

/// From the positions within `region` to their row-major numbers in an array of `dims`.
pub(super) fn numbering(dims: &[usize], region: &Shape) -> Affine {
    let mut numbers = Affine::zero(dims.len(), 0);
    numbers.push(0, Layout::row_major(dims).strides.iter().map(|&stride| stride as i64));
    numbers.after(&embedding(region.ranges()))
}

/// How many of its first axes a rearrangement leaves alone.
pub(super) fn shared_axes(from: &[usize], to: &[usize]) -> usize {
    from.iter().zip(to).take_while(|(from, to)| from == to).count()
}

pub(super) fn after_axes(region: &Shape, count: usize) -> Shape {
    region.ranges()[count..].iter().copied().collect()
}

/// The least run of whole rows of an array of `dims` that has these row-major numbers.
fn rows_holding(dims: &[usize], numbers: Range) -> Shape {
    let mut rows = Shape::from_dimensions(dims);
    for (axis, &stride) in Layout::row_major(dims).strides.iter().enumerate() {
        let position = |number: i64| number as usize / stride as usize % dims[axis];
        let (first, last) = (position(numbers.first()), position(numbers.greatest()));
        rows = with_span(&rows, axis, first..last + 1);
        if first != last {
            break;
        }
    }
    rows
}

/// The reads of one region of a node, in the order of its own. Only an indivisible node's is empty.
pub(super) fn pulls(outline: &Outline, node: u32, region: &Shape) -> SmallVec<[Pull; 6]> {
    let node = outline.node(node);
    let dims = |input: usize| outline.array(node.inputs[input]).dims();
    let through = |read: &Read, part: &Shape, piece| {
        let extents = part.dimensions();
        let map = read.map.after(&embedding(part.ranges())).normalized(&extents);
        let region = image_of(&extents, &map);
        Pull { input: node.inputs[read.input as usize], region, map, piece }
    };
    let each_input = |region: &dyn Fn(usize) -> Shape| {
        node.inputs.iter().enumerate().map(|(at, &it)| Pull::all_of(it, region(at))).collect()
    };
    match (node.form.kind(), node.role) {
        (_, Role::Indivisible) => each_input(&|at| Shape::from_dimensions(&dims(at))),
        (Kind::Map(map), _) => {
            let mut pulls: SmallVec<[Pull; 6]> =
                map.reads.iter().map(|read| through(read, region, None)).collect();
            for typed in map.expr.instrs() {
                let Instr::Gather { read, keys, .. } = &typed.instr else { continue };
                let pull = &mut pulls[*read as usize];
                for key in keys {
                    let len = outline.array(pull.input).dims()[key.axis];
                    pull.region = with_span(&pull.region, key.axis, 0..len);
                }
            }
            pulls
        }
        (Kind::Fuse(pieces), _) => (pieces.iter())
            .filter_map(|piece| {
                let part = common(&piece.region, region)?;
                let filled = Some(counted_within(&part, region));
                Some(through(&piece.read, &counted_within(&part, &piece.region), filled))
            })
            .collect(),
        (Kind::Reduce(reduce), role) => each_input(&|at| {
            let mut own = region.ranges().iter().copied();
            let folded = if matches!(role, Role::Partial(_)) { own.next() } else { None };
            let range = |(axis, len)| match reduce.axes.contains(&axis) {
                _ if role == Role::Partial(axis) => folded,
                true => Some(Range::upto(len)),
                false => own.next(),
            };
            dims(at).into_iter().enumerate().filter_map(range).collect()
        }),
        (Kind::Rearrange, _) => each_input(&|at| {
            let (from, to) = (dims(at), node.form.outputs()[0].dims());
            let kept = shared_axes(&from, &to);
            let rest = after_axes(region, kept);
            let numbers = image_of(&rest.dimensions(), &numbering(&to[kept..], &rest));
            let rows = rows_holding(&from[kept..], numbers.ranges()[0]);
            region.ranges()[..kept].iter().chain(rows.ranges()).copied().collect()
        }),
        _ => each_input(&|_| region.clone()),
    }
}

/// What one rank has yet to get, as a walk goes from the last node to the first.
pub(super) struct Sweep<'a> {
    outline: &'a Outline,
    wanted: BTreeMap<ArrayId, Vec<Shape>>,
}

/// Where a sweep ended.
#[derive(Default)]
pub(super) struct Cone {
    /// The regions of each node that the rank computes, from the last node to the first.
    pub computed: Vec<(u32, Vec<Shape>)>,
    /// What it reads of stored arrays.
    pub needs: Vec<Part>,
}

impl<'a> Sweep<'a> {
    pub fn new(outline: &'a Outline) -> Self {
        Self { outline, wanted: BTreeMap::new() }
    }

    pub fn want(&mut self, array: ArrayId, region: Shape) {
        if !region.is_empty() || self.outline.node(array.node).role == Role::Indivisible {
            self.wanted.entry(array).or_default().push(region);
        }
    }

    /// The regions in which a node must be computed for what is wanted of it so far.
    pub fn regions(&self, node: u32) -> Vec<Shape> {
        let wanted = self.outline.outputs(node).filter_map(|output| self.wanted.get(&output));
        let (it, wanted) = (self.outline.node(node), wanted.flatten());
        let dims = it.form.outputs()[0].dims();
        let lane = match it.form.kind() {
            _ if it.role == Role::Indivisible => {
                return wanted.take(1).map(|_| Shape::from_dimensions(&dims)).collect();
            }
            // Merged, they would fold some elements that are not theirs.
            _ if matches!(it.role, Role::Partial(_)) => return wanted.cloned().collect(),
            Kind::Routine(routine) => lane_axis(routine, dims.len()),
            _ => None,
        };
        let widened = |region: &Shape| match lane {
            Some(axis) => with_span(region, axis, 0..dims[axis]),
            None => region.clone(),
        };
        merged(wanted.map(widened).collect())
    }

    /// Computes a node in these regions, so that its inputs are wanted instead.
    pub fn pass(&mut self, node: u32, regions: &[Shape]) {
        self.outline.outputs(node).for_each(|output| _ = self.wanted.remove(&output));
        for pull in regions.iter().flat_map(|region| pulls(self.outline, node, region)) {
            self.want(pull.input, pull.region);
        }
    }

    /// Passes every node that is wanted, down to the arrays that are stored.
    pub fn finish(mut self, is_stored: impl Fn(ArrayId) -> bool) -> Cone {
        let mut cone = Cone::default();
        while let Some(entry) = self.wanted.last_entry() {
            let array = *entry.key();
            if is_stored(array) {
                let regions = entry.remove().into_iter().filter(|it| !it.is_empty()).collect();
                cone.needs.extend(merged(regions).into_iter().map(|region| Part { array, region }));
            } else {
                let regions = self.regions(array.node);
                self.pass(array.node, &regions);
                cone.computed.push((array.node, regions));
            }
        }
        cone
    }
}
