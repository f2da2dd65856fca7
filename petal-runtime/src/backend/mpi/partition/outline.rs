//! Decides how each array would be spread: a graph in, an [`Outline`] of its nodes out.
//!
//! An array is split along the axis that follows the split of its largest input, so that a transpose
//! or a batch stays where it is. A reduction over that axis becomes two nodes: a partial result for
//! each rank, and an ordinary reduction of those, which therefore has a fixed order.

use std::{ops, sync::Arc};

use smallvec::{SmallVec, smallvec};

use super::{
    Grain, Seat, Spread, Spreads,
    phase::Part,
    region::{size, with_span},
};
use crate::{
    graph::{ArrayType, Entry, Form, Graph, Kind, Loop, Port, Read, Reduce, Routine},
    index::{Affine, Dims, Range, Shape},
    lower::volume,
};

/// The longest chain of arithmetic that is redone rather than stored.
const MAX_REDONE: u32 = 32;
/// The longest expression without inputs that is redone: indices are, and random numbers are not.
const MAX_REDONE_INSTRS: usize = 8;

/// One output of a node of an [`Outline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ArrayId {
    pub node: u32,
    pub output: u32,
}

/// How a node takes part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Leaf,
    /// A view, or work on broadcasts, this many nodes deep. Each phase that reads it redoes it.
    Redone(u32),
    /// A rank can compute any region of it.
    Regional,
    /// A rank can only compute all of it.
    Indivisible,
    /// A reduction whose axis 0 has a result for each rank's share of this axis of the input.
    /// Axis 0 of a region of it says which positions of that axis to fold.
    Partial(usize),
    /// A loop over large arrays.
    Loop,
}

pub(crate) struct Node {
    pub form: Arc<Form>,
    pub inputs: SmallVec<[ArrayId; 4]>,
    /// The entry of the graph that it stems from.
    pub entry: Option<u32>,
    /// For each output, where it is if it is stored.
    pub spreads: SmallVec<[Spread; 1]>,
    pub(super) role: Role,
    /// How many stored elements each output is made from, at most its own size.
    support: f64,
}

/// The leaves of a graph and then its entries, each after its inputs.
pub(crate) struct Outline {
    pub nodes: Vec<Node>,
    pub roots: Vec<ArrayId>,
    /// How many scalars and closures each entry of the graph has.
    pub(super) bound: Vec<[u32; 2]>,
    ranks: usize,
    small: usize,
}

impl Outline {
    pub(super) fn new(graph: &Graph, spreads: &Spreads, ranks: usize, grain: Grain) -> Self {
        let bound = |it: &Entry| [&it.scalars, &it.closures].map(|it| it.len() as u32);
        let bound = graph.entries.iter().map(bound).collect();
        let mut outline =
            Self { nodes: Vec::new(), roots: Vec::new(), bound, ranks, small: grain.small };
        for (array, &spread) in graph.leaves.iter().zip(&spreads.leaves) {
            outline.push(Form::new(Kind::Data, [array.clone()]), &[], None, Role::Leaf, spread);
        }
        let mut nodes = Vec::with_capacity(graph.entries.len());
        let id = |nodes: &[u32], port: Port| match port {
            Port::Leaf(node) => ArrayId { node, output: 0 },
            Port::Node { entry, output } => ArrayId { node: nodes[entry as usize], output },
        };
        for (at, entry) in (0..).zip(&graph.entries) {
            let inputs: SmallVec<[_; 4]> =
                graph.inputs(entry).iter().map(|&port| id(&nodes, port)).collect();
            nodes.push(outline.add(entry.form.clone(), &inputs, Some(at)));
        }
        for &port in &graph.roots {
            let mut root = id(&nodes, port);
            // A leaf may be borrowed, and lie in any order, so a result is a copy of it.
            if matches!(port, Port::Leaf(_)) || spreads.roots.is_some() {
                let array = graph.array(port).clone();
                let map = Affine::identity(array.shape.rank()).normalized(&array.dims());
                root =
                    ArrayId { node: outline.add(Form::view(array, map), &[root], None), output: 0 };
                let spread = &mut outline.nodes[root.node as usize].spreads[0];
                *spread = spreads.roots.unwrap_or(*spread);
            }
            outline.roots.push(root);
        }
        outline
    }

    pub fn node(&self, node: u32) -> &Node {
        &self.nodes[node as usize]
    }

    pub fn array(&self, id: ArrayId) -> &ArrayType {
        &self.node(id.node).form.outputs()[id.output as usize]
    }

    pub fn spread(&self, id: ArrayId) -> Spread {
        self.node(id.node).spreads[id.output as usize]
    }

    pub fn outputs(&self, node: u32) -> impl Iterator<Item = ArrayId> + use<> {
        (0..self.node(node).spreads.len() as u32).map(move |output| ArrayId { node, output })
    }

    /// The positions of a stored array that one rank holds.
    pub fn held(&self, id: ArrayId, seat: Seat) -> Shape {
        self.spread(id).region(&self.array(id).dims(), seat)
    }

    /// The region that a rank computes to store an array, and its share of the split axis.
    pub(super) fn duty(
        &self,
        id: ArrayId,
        seat: Seat,
    ) -> (Shape, Option<(usize, ops::Range<usize>)>) {
        let (node, held) = (self.node(id.node), self.held(id, seat));
        let Spread::Along(axis) = self.spread(id) else { return (held, None) };
        let share = seat.share(match node.role {
            Role::Partial(folded) => self.array(node.inputs[0]).dims()[folded],
            _ => self.array(id).dims()[axis],
        });
        (with_span(&held, axis, share.clone()), Some((axis, share)))
    }

    pub fn bytes(&self, part: &Part) -> usize {
        (size(&part.region) * self.array(part.array).dtype.size() as f64) as usize
    }

    /// The bytes of the largest array that a single process might have to store.
    pub fn largest_bytes(&self) -> f64 {
        let bytes = |node: &Node| node.support * node.form.outputs()[0].dtype.size() as f64;
        self.nodes.iter().map(bytes).fold(0.0, f64::max)
    }

    /// The spread of an array that follows no other.
    pub fn natural(&self, array: &ArrayType) -> Spread {
        Spread::natural(array, self.ranks, self.small)
    }

    fn push(
        &mut self,
        form: Arc<Form>,
        inputs: &[ArrayId],
        entry: Option<u32>,
        role: Role,
        spread: Spread,
    ) -> u32 {
        let spreads = form.outputs().iter().map(|array| spread.if_it_travels(array)).collect();
        let support = volume(&form.outputs()[0].dims());
        self.nodes.push(Node { form, inputs: inputs.into(), entry, spreads, role, support });
        self.nodes.len() as u32 - 1
    }

    fn add(&mut self, form: Arc<Form>, inputs: &[ArrayId], entry: Option<u32>) -> u32 {
        let dims = form.outputs()[0].dims();
        let whole = |read: &Read| volume(&self.array(inputs[read.input as usize]).dims());
        let identity = Affine::identity(dims.len());
        let (role, spread) = match form.kind() {
            Kind::Map(map) => {
                let reads =
                    map.reads.iter().map(|it| (inputs[it.input as usize], &it.map, whole(it)));
                (Role::Regional, self.following(&dims, reads))
            }
            Kind::Fuse(pieces) => {
                let reads = (pieces.iter())
                    .map(|it| (inputs[it.read.input as usize], &it.read.map, size(&it.region)));
                (Role::Regional, self.following(&dims, reads))
            }
            Kind::Call => (
                Role::Regional,
                self.following(&dims, inputs.iter().map(|&it| (it, &identity, 1.0))),
            ),
            Kind::Rearrange => (Role::Regional, self.natural(&form.outputs()[0])),
            Kind::Reduce(reduce) => return self.add_reduction(&form, reduce, inputs[0], entry),
            Kind::Routine(routine) => match lane_axis(routine, dims.len()) {
                Some(lane) => (Role::Regional, self.across_lanes(&dims, lane, inputs[0])),
                None => (Role::Indivisible, Spread::Whole),
            },
            Kind::Loop(it) if self.is_worth_splitting(it) => {
                return self.add_loop(&form, it, inputs, entry);
            }
            Kind::Loop(_) => (Role::Indivisible, Spread::Whole),
            Kind::Data | Kind::Unknown => unreachable!("data and unknowns are leaves"),
        };
        let node = self.push(form, inputs, entry, role, spread);
        self.note_if_redone(node);
        node
    }

    /// The spread that keeps an array with the heaviest of its split inputs.
    fn following<'a>(
        &self,
        dims: &[usize],
        reads: impl Iterator<Item = (ArrayId, &'a Affine, f64)>,
    ) -> Spread {
        let natural = Spread::by_dims(dims, self.ranks, self.small);
        let mut best = (natural, 0.0);
        for (input, map, weight) in reads.filter(|_| natural != Spread::Whole) {
            if let Spread::Along(theirs) = self.spread(input)
                && let Some((axis, _)) = map.terms(theirs).max_by_key(|&(axis, _)| dims[axis])
                && Spread::suits(dims, axis, self.ranks)
                && weight > best.1
            {
                best = (Spread::Along(axis), weight);
            }
        }
        best.0
    }

    /// The spread that leaves each line along `lane` on one rank.
    fn across_lanes(&self, dims: &Dims, lane: usize, input: ArrayId) -> Spread {
        match self.spread(input) {
            Spread::Along(axis) if axis == lane => {
                let others = (0..dims.len()).filter(|&axis| axis != lane && dims[axis] > 1);
                others.max_by_key(|&axis| dims[axis]).map_or(Spread::Whole, Spread::Along)
            }
            spread => spread,
        }
    }

    fn add_reduction(
        &mut self,
        form: &Arc<Form>,
        reduce: &Reduce,
        input: ArrayId,
        entry: Option<u32>,
    ) -> u32 {
        let (output, form) = (form.outputs()[0].clone(), form.clone());
        let natural = self.natural(&output);
        let axis = match self.spread(input) {
            Spread::Along(axis) => axis,
            Spread::Whole => return self.push(form, &[input], entry, Role::Regional, natural),
        };
        if let Err(before) = reduce.axes.binary_search(&axis) {
            return self.push(form, &[input], entry, Role::Regional, Spread::Along(axis - before));
        }
        // Partial results of a matrix product would be larger than its factors.
        let partials = volume(&output.dims()) * self.ranks as f64;
        if natural != Spread::Whole && partials > self.node(input.node).support {
            return self.push(form, &[input], entry, Role::Regional, natural);
        }
        let parts = Range::upto(self.ranks.min(self.array(input).dims()[axis]));
        let shape: Shape = output.shape.enlarge(parts);
        let partial = Form::new(form.kind().clone(), [ArrayType { shape, dtype: output.dtype }]);
        let node = self.push(partial, &[input], entry, Role::Partial(axis), Spread::Along(0));
        let total =
            Form::new(Kind::Reduce(Reduce { fold: reduce.fold, axes: smallvec![0] }), [output]);
        self.push(total, &[ArrayId { node, output: 0 }], entry, Role::Regional, natural)
    }

    /// Whether a step works on any large array, and all that it passes on can travel.
    fn is_worth_splitting(&self, it: &Loop) -> bool {
        let (mut bodies, mut is_large) = (vec![&it.body], false);
        while let Some(body) = bodies.pop() {
            for entry in &body.entries {
                is_large |= entry.form.outputs().iter().any(|it| self.natural(it) != Spread::Whole);
                if let Kind::Loop(inner) = entry.form.kind() {
                    bodies.push(&inner.body);
                }
            }
        }
        is_large && it.body.roots.iter().all(|&root| it.body.array(root).dtype.prim().is_some())
    }

    fn add_loop(
        &mut self,
        form: &Arc<Form>,
        it: &Loop,
        inputs: &[ArrayId],
        entry: Option<u32>,
    ) -> u32 {
        let node = self.push(form.clone(), inputs, entry, Role::Loop, Spread::Whole);
        let spread = |(at, &root): (usize, &Port)| match self.natural(it.body.array(root)) {
            spread if at >= it.state => spread.stacked(),
            spread => spread,
        };
        self.nodes[node as usize].spreads = it.body.roots.iter().enumerate().map(spread).collect();
        node
    }

    /// Marks a node that would take far more room than what it is made from.
    fn note_if_redone(&mut self, node: u32) {
        let it = self.node(node);
        let below = || it.inputs.iter().map(|input| self.node(input.node));
        let depth = |node: &Node| if let Role::Redone(depth) = node.role { depth } else { 0 };
        let depth = below().map(depth).max().unwrap_or(0);
        let support = below().map(|input| input.support).sum::<f64>().min(it.support);
        let (depth, support) = match it.form.kind() {
            Kind::Fuse(_) if it.inputs.len() <= 1 => (depth, support),
            Kind::Map(map) if it.inputs.is_empty() => match map.expr.instrs().len() {
                ..=MAX_REDONE_INSTRS => (0, it.support),
                _ => return,
            },
            Kind::Map(_) | Kind::Fuse(_) if 2.0 * support < it.support && depth < MAX_REDONE => {
                (depth + 1, support)
            }
            _ => return,
        };
        let it = &mut self.nodes[node as usize];
        (it.role, it.support) = (Role::Redone(depth), support);
    }
}

/// The axis along which a routine works on each line by itself, if it does.
pub(super) fn lane_axis(routine: &Routine, rank: usize) -> Option<usize> {
    match *routine {
        Routine::Sort | Routine::Argsort | Routine::Fourier(_) => Some(rank - 1),
        Routine::Cumulate { axis, .. } => Some(axis),
        Routine::Custom(_) | Routine::ScatterAdd { .. } => None,
    }
}
