//! Fusion: a graph in, sketches of stages out.
//!
//! The walk goes from the roots down, so a node is met after everything that reads it. Each of
//! those reads is by then a source of some draft, with its exact map and number of iterations.
//! The node is either *inlined*, which writes its expression into those drafts or cuts them at its
//! seams, or *stored*, which starts a stage that computes just the positions that are read.

mod inline;
mod parts;
mod placement;
mod store;

use smallvec::SmallVec;

use super::{
    Buffer, BufferId, Home, Program, Reason,
    draft::{ArrayId, Draft, Job, Origin, Sketch, Source},
    seams::Cutter,
    survey::Survey,
};
use crate::{
    array::Layout,
    graph::{Graph, Kind},
};

/// A source of a draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    sketch: u32,
    draft: u32,
    source: u32,
}

impl Use {
    fn in_same_draft(&self, other: &Self) -> bool {
        (self.sketch, self.draft) == (other.sketch, other.draft)
    }
}

type Uses = SmallVec<[Use; 2]>;

/// What the walk knows of one array.
#[derive(Clone, Default)]
struct Demand {
    uses: Uses,
    /// Why all of it must be stored, if it must.
    whole: Option<Reason>,
    /// The root whose destination it is written to.
    root: Option<u32>,
    buffer: Option<BufferId>,
}

struct Fusion<'a> {
    survey: Survey<'a>,
    destinations: &'a [Option<Layout>],
    program: Program,
    sketches: Vec<Sketch>,
    demands: Vec<Demand>,
    cutter: Cutter,
}

/// The buffers, and the sketches that fill them, in the order of their entries.
pub(super) fn fuse(
    graph: &Graph,
    leaves: &[Layout],
    destinations: &[Option<Layout>],
) -> (Program, Vec<Sketch>) {
    let survey = Survey::of(graph);
    let demands = vec![Demand::default(); survey.len()];
    let (program, sketches) = (Program::default(), Vec::new());
    let mut fusion =
        Fusion { survey, destinations, program, sketches, demands, cutter: Cutter::default() };
    for ((leaf, array), layout) in (0..).zip(&graph.leaves).zip(leaves) {
        let (dtype, layout) = (array.dtype, layout.clone());
        fusion.program.add(Buffer { dtype, layout, home: Home::Leaf(leaf), reason: Reason::Input });
    }
    fusion.program.roots = vec![BufferId(0); graph.roots.len()];
    for (root, &port) in (0..).zip(&graph.roots) {
        fusion.demand_root(root, fusion.survey.id(port));
    }
    for entry in (0..graph.entries.len() as u32).rev() {
        fusion.visit(entry);
    }
    for leaf in 0..leaves.len() as u32 {
        fusion.resolve(ArrayId(leaf), BufferId(leaf), None);
    }
    fusion.finish()
}

impl Fusion<'_> {
    fn visit(&mut self, entry: u32) {
        let is_needed = |output| self.is_needed(output);
        if !self.survey.outputs(entry).any(is_needed) {
            return;
        }
        match self.survey.entry(entry).form.kind() {
            Kind::Map(map) => self.visit_map(entry, map),
            Kind::Fuse(pieces) => self.visit_fuse(entry, pieces),
            Kind::Reduce(reduce) => match self.survey.unrolled(entry, reduce) {
                Some(map) => self.visit_map(entry, &map),
                None => self.store_reduction(entry, reduce),
            },
            Kind::Rearrange => self.store_rearranged(entry),
            Kind::Call => self.store_call(entry),
            Kind::Routine(_) | Kind::Loop(_) => self.store_routine(entry),
            Kind::Data | Kind::Unknown => unreachable!("data and unknowns are leaves"),
        }
    }

    fn demand(&self, array: ArrayId) -> &Demand {
        &self.demands[array.0 as usize]
    }

    fn demand_mut(&mut self, array: ArrayId) -> &mut Demand {
        &mut self.demands[array.0 as usize]
    }

    fn is_needed(&self, array: ArrayId) -> bool {
        let demand = self.demand(array);
        demand.whole.is_some() || !demand.uses.is_empty()
    }

    fn draft(&self, site: Use) -> &Draft {
        &self.sketches[site.sketch as usize].drafts[site.draft as usize]
    }

    fn draft_mut(&mut self, site: Use) -> &mut Draft {
        &mut self.sketches[site.sketch as usize].drafts[site.draft as usize]
    }

    fn source(&self, site: Use) -> &Source {
        &self.draft(site).sources[site.source as usize]
    }

    /// Tells the arrays behind a draft's pending sources, from `first.source` on, about them.
    fn register(&mut self, first: Use) {
        let draft = &self.sketches[first.sketch as usize].drafts[first.draft as usize];
        for (source, it) in (0..).zip(&draft.sources).skip(first.source as usize) {
            if let Origin::Pending(array) = it.origin {
                self.demands[array.0 as usize].uses.push(Use { source, ..first });
            }
        }
    }

    fn add_draft(&mut self, sketch: u32, draft: Draft) {
        let drafts = &mut self.sketches[sketch as usize].drafts;
        drafts.push(draft);
        let draft = drafts.len() as u32 - 1;
        self.register(Use { sketch, draft, source: 0 });
    }

    fn finish(mut self) -> (Program, Vec<Sketch>) {
        for sketch in &mut self.sketches {
            let Job::Routine(inputs) = &mut sketch.job else { continue };
            for input in inputs {
                if let Origin::Pending(array) = *input {
                    let buffer = self.demands[array.0 as usize].buffer;
                    *input = Origin::Buffer(buffer.expect("a routine's inputs are stored"));
                }
            }
        }
        self.sketches.reverse();
        (self.program, self.sketches)
    }
}
