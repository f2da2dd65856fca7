//! Writes one rank's share of a phase as an ordinary graph: a [`Cone`] in, a [`Local`] out.
//!
//! Each region of a node becomes a node that keeps its indices. The leaves are the rank's slabs and
//! its messages as they came. A fuse joins them, so nothing is copied to make room for ghosts.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    ArrayId, Outline, Seat, Spread,
    outline::Role,
    phase::Part,
    region::{common, covers},
    sweep::{Cone, Pull, after_axes, counted_within, numbering, pulls, shared_axes},
};
use crate::{
    array::Layout,
    graph::{ArrayType, Entry, ExprBuilder, Form, Graph, Instr, Kind, Map, Piece, Port, Read},
    index::{Affine, Range, Shape},
    lower::{embedding, within},
};

/// Where a rank finds stored elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    /// In what it holds of this array.
    Own(ArrayId),
    /// In the message with this number.
    Message(usize),
}

/// Holders that between them cover a need, each with all the positions that it has.
pub(super) struct Source {
    pub need: Part,
    pub pieces: Vec<(Shape, Holder)>,
}

/// Where a root of a [`Local`] goes.
pub(crate) enum Target {
    /// It is all that the rank holds of this array.
    All(ArrayId),
    /// It is this part of the rank's slab.
    Some(Part),
    /// It is the rank's partial result of a reduction: these regions, folded into what the interior
    /// has made if that has run.
    Folded { array: ArrayId, regions: Vec<Shape>, follows_interior: bool },
}

impl Target {
    pub fn array(&self) -> ArrayId {
        let (Self::All(array) | Self::Some(Part { array, .. }) | Self::Folded { array, .. }) = self;
        *array
    }

    /// What must be computed for it.
    pub fn regions(&self, outline: &Outline, seat: Seat) -> Vec<Shape> {
        match self {
            &Self::All(array) => vec![outline.held(array, seat)],
            Self::Some(part) => vec![part.region.clone()],
            Self::Folded { regions, .. } => regions.clone(),
        }
    }

    /// If it is part of a slab, how many of the slab's elements precede it, and its layout there.
    pub fn place(&self, outline: &Outline, seat: Seat) -> Option<(usize, Layout)> {
        let Self::Some(Part { array, region }) = self else { return None };
        let slab = outline.held(*array, seat);
        let skipped = numbering(&slab.dimensions(), &counted_within(region, &slab)).offset(0);
        let layout = Layout { dims: region.dimensions(), ..Layout::row_major(slab.dimensions()) };
        Some((skipped as usize, layout))
    }
}

/// A graph for the native back end.
#[derive(Default)]
pub(crate) struct Local {
    pub graph: Graph,
    pub leaves: Vec<Holder>,
    /// For each entry, the one of the whole graph whose scalars and closures it takes.
    pub origins: Vec<Option<u32>>,
    pub targets: Vec<Target>,
}

/// The graph that fills `targets`, unless the sources lack something that it reads.
pub(super) fn build(
    outline: &Outline,
    seat: Seat,
    cone: &Cone,
    sources: &[Source],
    targets: Vec<Target>,
) -> Option<Local> {
    let (local, placed, leaves) = Default::default();
    let mut builder = Builder { outline, local, placed, leaves };
    for need in &cone.needs {
        let holds =
            |it: &&Source| it.need.array == need.array && covers(&it.need.region, &need.region);
        builder.join(need, sources.iter().find(holds)?);
    }
    for (node, regions) in cone.computed.iter().rev() {
        regions.iter().for_each(|region| builder.compute(*node, region));
    }
    for target in &targets {
        let array = target.array();
        let root = match *target {
            Target::Folded { follows_interior, .. } => builder.fold(array, seat, follows_interior),
            _ => builder.exactly(array, &target.regions(outline, seat)[0]),
        };
        builder.local.graph.roots.push(root);
    }
    Some(Local { targets, ..builder.local })
}

struct Builder<'a> {
    outline: &'a Outline,
    local: Local,
    /// The regions of each array that the graph has so far.
    placed: HashMap<ArrayId, SmallVec<[(Shape, Port); 2]>>,
    leaves: HashMap<Holder, Port>,
}

/// The inputs of a new entry, each once.
#[derive(Default)]
struct Inputs(SmallVec<[Port; 4]>);

impl Inputs {
    fn read(&mut self, port: Port, map: Affine) -> Read {
        let input = self.0.iter().position(|&it| it == port).unwrap_or_else(|| {
            self.0.push(port);
            self.0.len() - 1
        });
        Read { input: input as u32, map }
    }
}

impl Builder<'_> {
    /// The type of a region of an array.
    fn array(&self, array: ArrayId, region: &Shape) -> ArrayType {
        let ArrayType { shape, dtype } = self.outline.array(array);
        let indices = |(all, at): (&Range, &Range)| match at.is_empty() {
            true => Range::EMPTY,
            false => {
                all.select(at.first() as usize..at.greatest() as usize + 1, at.stride() as usize)
            }
        };
        ArrayType {
            shape: shape.ranges().iter().zip(region.ranges()).map(indices).collect(),
            dtype: *dtype,
        }
    }

    fn push(&mut self, form: Arc<Form>, inputs: &[Port], origin: Option<u32>) -> u32 {
        let Graph { entries, edges, .. } = &mut self.local.graph;
        let first = edges.len() as u32;
        edges.extend_from_slice(inputs);
        let before = entries.last().map_or([0; 2], |it| [it.scalars.end, it.closures.end]);
        let bound = origin.map_or([0; 2], |entry| self.outline.bound[entry as usize]);
        let [scalars, closures] = [0, 1].map(|at| before[at]..before[at] + bound[at]);
        entries.push(Entry { form, edges: first..edges.len() as u32, scalars, closures });
        self.local.origins.push(origin);
        entries.len() as u32 - 1
    }

    /// Adds an entry with one output, which stems from no other.
    fn helper(&mut self, form: Arc<Form>, inputs: &[Port]) -> Port {
        Port::Node { entry: self.push(form, inputs, None), output: 0 }
    }

    fn place(&mut self, array: ArrayId, region: Shape, port: Port) {
        self.placed.entry(array).or_default().push((region, port));
    }

    fn leaf(&mut self, array: ArrayId, region: &Shape, holder: Holder) -> Port {
        let array = self.array(array, region);
        *self.leaves.entry(holder).or_insert_with(|| {
            self.local.graph.leaves.push(array);
            self.local.leaves.push(holder);
            Port::Leaf(self.local.leaves.len() as u32 - 1)
        })
    }

    /// Makes one array of the holders of a need.
    fn join(&mut self, need: &Part, source: &Source) {
        if let Some((held, holder)) = source.pieces.iter().find(|it| covers(&it.0, &need.region)) {
            let leaf = self.leaf(need.array, held, *holder);
            return self.place(need.array, held.clone(), leaf);
        }
        let (mut inputs, mut pieces) = (Inputs::default(), Vec::new());
        for (held, holder) in &source.pieces {
            let Some(part) = common(held, &need.region) else { continue };
            let read = inputs.read(self.leaf(need.array, held, *holder), view_of(&part, held));
            pieces.push(Piece { region: counted_within(&part, &need.region), read });
        }
        let form = Form::new(Kind::Fuse(pieces), [self.array(need.array, &need.region)]);
        let port = self.helper(form, &inputs.0);
        self.place(need.array, need.region.clone(), port);
    }

    /// An array of the graph that covers `region`, and the region that it is.
    fn covering(&self, array: ArrayId, region: &Shape) -> Option<(Shape, Port)> {
        self.placed.get(&array)?.iter().find(|it| covers(&it.0, region)).cloned()
    }

    /// An array of the graph that is just `region`.
    fn exactly(&mut self, array: ArrayId, region: &Shape) -> Port {
        let output = self.array(array, region);
        match self.covering(array, region) {
            Some((held, port)) if held.ranges() == region.ranges() => port,
            _ if region.is_empty() => self.helper(Form::new(Kind::Fuse(Vec::new()), [output]), &[]),
            Some((held, port)) => self.helper(Form::view(output, view_of(region, &held)), &[port]),
            None => unreachable!("whatever is wanted is computed or read"),
        }
    }

    fn read(&self, pull: &Pull, inputs: &mut Inputs) -> Read {
        let (held, port) = self.covering(pull.input, &pull.region).expect("inputs come first");
        inputs.read(port, within(&pull.map, held.ranges()))
    }

    fn is_computed_by_all(&self, Pull { input, region, .. }: &Pull) -> bool {
        self.outline.spread(*input) == Spread::Whole
            && self.outline.node(input.node).role != Role::Leaf
            && !region.is_empty()
    }

    fn compute(&mut self, node: u32, region: &Shape) {
        let (outline, mut inputs) = (self.outline, Inputs::default());
        let (it, pulls) = (outline.node(node), pulls(outline, node, region));
        let kind = match it.form.kind() {
            Kind::Map(map) => {
                let reads = pulls.iter().map(|pull| self.read(pull, &mut inputs)).collect();
                Kind::Map(Map { expr: map.expr.clone(), reads })
            }
            Kind::Fuse(_) => {
                let piece = |pull: &Pull| {
                    Some(Piece { region: pull.piece.clone()?, read: self.read(pull, &mut inputs) })
                };
                Kind::Fuse(pulls.iter().filter_map(piece).collect())
            }
            // The order of a sum follows the layout of what it reads, and ranks must agree on it.
            kind @ Kind::Reduce(_) if self.is_computed_by_all(&pulls[0]) => {
                let Pull { input, region, .. } = &pulls[0];
                let dense = Form::new(Kind::Rearrange, [self.array(*input, region)]);
                let port = self.exactly(*input, region);
                inputs.0.push(self.helper(dense, &[port]));
                kind.clone()
            }
            kind => {
                inputs.0.extend(pulls.iter().map(|pull| self.exactly(pull.input, &pull.region)));
                kind.clone()
            }
        };
        let first = ArrayId { node, output: 0 };
        let dtype = outline.array(first).dtype;
        let of_dims = |dims: &[usize]| [ArrayType { shape: Shape::from_dimensions(dims), dtype }];
        let port = match (&kind, it.role) {
            (Kind::Rearrange, _) => {
                let (from, to) =
                    (outline.array(pulls[0].input).dims(), outline.array(first).dims());
                let (kept, mut dims) = (shared_axes(&from, &to), region.dimensions());
                let rows = after_axes(&pulls[0].region, kept);
                let numbers = numbering(&to[kept..], &after_axes(region, kept));
                let skipped = numbers.offset(0) - numbering(&from[kept..], &rows).offset(0);
                let mut map = Affine::selecting(to.len(), 0..kept);
                map.push(
                    skipped,
                    std::iter::repeat_n(0, kept).chain(numbers.row(0).iter().copied()),
                );
                let map = map.normalized(&dims);
                dims.truncate(kept);
                dims.push(rows.dimensions().iter().product());
                let line = Form::new(kind, of_dims(&dims));
                let line = self.helper(line, &inputs.0);
                self.helper(Form::view(self.array(first, region), map), &[line])
            }
            (_, Role::Partial(_)) => {
                self.helper(Form::new(kind, of_dims(&region.dimensions()[1..])), &inputs.0)
            }
            (_, role) => {
                let region_of = |output| match role {
                    Role::Indivisible => Shape::from_dimensions(&outline.array(output).dims()),
                    _ => region.clone(),
                };
                let outputs = outline.outputs(node).map(|it| self.array(it, &region_of(it)));
                let entry = self.push(Form::new(kind, outputs), &inputs.0, it.entry);
                for array in outline.outputs(node) {
                    self.place(array, region_of(array), Port::Node { entry, output: array.output });
                }
                return;
            }
        };
        self.place(first, region.clone(), port);
    }

    /// Combines all regions of a partial result into the rank's one row of it.
    fn fold(&mut self, array: ArrayId, seat: Seat, follows_interior: bool) -> Port {
        let row = self.outline.held(array, seat);
        let (output, rank, mut inputs) = (self.array(array, &row), row.rank(), Inputs::default());
        let (Kind::Reduce(reduce), Some(prim)) =
            (self.outline.node(array.node).form.kind(), output.dtype.prim())
        else {
            unreachable!("a partial result is a reduction of numbers")
        };
        let mut reads = Vec::new();
        if follows_interior {
            reads.push(
                inputs.read(self.leaf(array, &row, Holder::Own(array)), Affine::identity(rank)),
            );
        }
        let regions = self.placed.remove(&array).into_iter().flatten();
        reads.extend(regions.map(|(_, port)| inputs.read(port, Affine::selecting(rank, 1..rank))));
        let mut expr = ExprBuilder::default();
        let load = |read| expr.push(prim, Instr::Load { read, part: 0 });
        let loads: Vec<_> = (0..reads.len() as u32).map(load).collect();
        match loads.into_iter().reduce(|a, b| expr.apply(reduce.fold.op(), &[a, b])) {
            Some(total) => {
                let map = Map { expr: Arc::new(expr.finish(vec![total])), reads };
                self.helper(Form::new(Kind::Map(map), [output]), &inputs.0)
            }
            None => self.exactly(array, &row),
        }
    }
}

/// From the positions within `part` to those within `held`, which covers it.
fn view_of(part: &Shape, held: &Shape) -> Affine {
    within(&embedding(part.ranges()).normalized(&part.dimensions()), held.ranges())
}
