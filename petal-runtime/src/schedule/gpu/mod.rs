//! Scheduling for a GPU: a [`Program`] in, its [`Step`]s out, as plain data.
//!
//! Steps run one after another, and each [`Pass`] is one launch. Shapes alone fix the order of a
//! float sum, so no choice that depends on the device changes a result.

mod bands;
mod fold;
mod nest;
mod product;
mod routines;
mod stream;
mod tiles;

use std::ops::Range;

pub use bands::{BandWork, Bands, Part, Seat};
pub use fold::Reduction;
pub use nest::Nest;
pub use product::{Matrix, Product};
pub use routines::{Call, Items, Primitive, SORT_TILE};
pub use stream::{Field, Layer, Linear, PREFETCH, Stream, Supply, Tap, Window};
pub use tiles::{Tiles, Unroll};

use crate::{
    graph::{Graph, Kind},
    index::Affine,
    lower::{Action, BufferId, Home, Kernel, Program, Reason, Stage, Work},
};

/// The threads of a block, in every pass but a [`Stream`].
pub const THREADS: usize = 1 << THREAD_BITS;
/// The bits of a thread's number within its block.
pub const THREAD_BITS: u32 = 8;
/// Those for a warp, and for the fewest neighbours whose `f32`s fill a sector of the caches.
const WARP_BITS: u32 = 5;
const SECTOR_BITS: u32 = 3;

/// The most loop nests that share a launch, and the most operands that they have between them.
const MAX_PARTS: usize = 16;
const MAX_OPERANDS: usize = 256;

/// What scheduling knows of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// Its multiprocessors.
    pub processors: usize,
    /// The most shared memory that a block can have.
    pub shared_bytes: usize,
}

/// Choices that tests impose, so that small arrays take the paths of large ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forced {
    /// The most stages of a stream or of bands, which form wherever they can.
    pub depth: usize,
    /// The length of strips and bands, and the most elements that one thread folds. At least 2.
    pub run: usize,
    /// How many iterations each thread of an element-wise pass does.
    pub unroll: usize,
    /// Whether offsets have 64 bits.
    pub is_wide: bool,
}

/// Everything besides the program that a schedule depends on.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Settings {
    pub machine: Machine,
    pub forced: Option<Forced>,
}

/// Which threads share a nest.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Device,
    Block,
}

impl Scope {
    /// The threads that keep it busy. For a device, that is the same number on all of them.
    fn threads(self) -> usize {
        match self {
            Self::Device => 1 << 18,
            Self::Block => THREADS,
        }
    }
}

/// One 64-bit argument of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Word {
    Fixed(i64),
    /// The address that lies so many bytes past the start of a buffer.
    Address(BufferId, i64),
    /// A place in [`crate::graph::Bindings::scalars`].
    Scalar(u32),
    /// The address of the run's flag, which says that the device cannot give the exact result.
    Flag,
}

impl From<usize> for Word {
    fn from(number: usize) -> Self {
        Self::Fixed(number as i64)
    }
}

impl From<BufferId> for Word {
    fn from(buffer: BufferId) -> Self {
        Self::Address(buffer, 0)
    }
}

/// One launch.
#[derive(Clone, Debug)]
pub enum Pass {
    /// Loop nests whose iterations are all independent.
    Map(Vec<Tiles>),
    /// One level of a reduction.
    Fold(Box<Reduction>),
    /// The cores of several stages, in one trip through memory.
    Stream(Box<Stream>),
    /// Several stages that work row by row, in one trip through memory.
    Bands(Box<Bands>),
    /// A part of a sort, a scan or a scatter.
    Call(Call),
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum Job {
    /// Launches a generated kernel.
    Pass(Pass),
    /// Has the device's library multiply matrices.
    Product(Product<Word>),
    /// Runs the stage's loop on these row-major inputs.
    Loop(Vec<BufferId>),
    /// Runs the stage on the host.
    Host,
}

/// A job, and the stages that it helps to compute.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Step {
    pub stages: Range<usize>,
    pub job: Job,
}

/// Schedules a program of [`crate::lower::lower_whole`], to which it adds buffers of its own.
pub fn schedule(settings: Settings, graph: &Graph, program: &mut Program) -> Vec<Step> {
    let stages = std::mem::take(&mut program.stages);
    let mut last_readers = vec![0; program.buffers.len()];
    for (number, stage) in stages.iter().enumerate() {
        stage.inputs().into_iter().for_each(|input| last_readers[input.index()] = number);
    }
    let mut planner = Planner { settings, program, last_readers, at: 0..0, steps: Vec::new() };
    while let Some(stage) = stages.get(planner.at.end) {
        planner.at = planner.at.end..planner.at.end + 1;
        if !planner.stream(&stages) && !planner.bands(&stages) {
            planner.stage(graph, stage);
        }
    }
    let steps = planner.steps;
    program.stages = stages;
    steps
}

struct Planner<'a> {
    settings: Settings,
    /// Without its stages.
    program: &'a mut Program,
    /// For each buffer, the last stage that reads it.
    last_readers: Vec<usize>,
    /// The stages that new steps belong to.
    at: Range<usize>,
    steps: Vec<Step>,
}

impl Planner<'_> {
    fn push(&mut self, job: Job) {
        self.steps.push(Step { stages: self.at.clone(), job });
    }

    /// Whether the stages from `end` on, or the caller, need a buffer in memory.
    fn is_wanted(&self, buffer: BufferId, end: usize) -> bool {
        self.program[buffer].home != Home::Temporary || self.last_readers[buffer.index()] >= end
    }

    fn stage(&mut self, graph: &Graph, stage: &Stage) {
        let Work::Routine(inputs) = &stage.work else { return self.kernels(stage.kernels()) };
        let form = &graph.entries[stage.entry.expect("a routine has its entry") as usize].form;
        let holds_numbers = |&it: &BufferId| {
            self.program[it].dtype.prim().is_some() && !self.program[it].layout.is_empty()
        };
        match (inputs.iter().chain(&stage.outputs).all(holds_numbers), form.kind()) {
            (true, Kind::Loop(_)) => {
                let dense = |&it: &BufferId| self.dense(it, &self.program[it].dims().clone());
                let inputs = inputs.iter().map(dense).collect();
                self.push(Job::Loop(inputs));
            }
            (true, Kind::Routine(routine)) => {
                self.routine(routine, inputs, stage.outputs[0], &form.outputs()[0].shape);
            }
            _ => self.push(Job::Host),
        }
    }

    fn kernels(&mut self, kernels: &[Kernel]) {
        if kernels.iter().any(|kernel| !matches!(kernel.action, Action::Body(_))) {
            return self.push(Job::Host);
        }
        // Those that do not fold may set up the results that others accumulate into.
        let plain = kernels.iter().filter(|kernel| kernel.folding().is_none());
        self.map(plain.map(|kernel| Nest::of(self.program, kernel)).collect());
        for kernel in kernels.iter().filter(|kernel| kernel.folding().is_some()) {
            if self.product(kernel).is_none() {
                self.fold(Nest::of(self.program, kernel));
            }
        }
    }

    /// Runs nests that fold nothing, in as few launches as their arguments allow.
    fn map(&mut self, nests: Vec<Nest>) {
        let (mut nests, forced) = (nests.into_iter().peekable(), self.settings.forced);
        while let Some(first) = nests.next() {
            let mut operands = first.map.outputs();
            let mut fits = |nest: &Nest| {
                operands += nest.map.outputs();
                operands <= MAX_OPERANDS
            };
            let others = std::iter::from_fn(|| nests.next_if(&mut fits)).take(MAX_PARTS - 1);
            let parts = [first]
                .into_iter()
                .chain(others)
                .map(|nest| Tiles::new(nest, Scope::Device, forced));
            let parts = parts.collect();
            self.push(Job::Pass(Pass::Map(parts)));
        }
    }

    /// A row-major buffer of `dims` that holds this one, broadcast: itself, or else a copy.
    fn dense(&mut self, buffer: BufferId, dims: &[usize]) -> BufferId {
        let own = self.program[buffer].dims().clone();
        if *own == *dims && self.program[buffer].layout.is_row_major() {
            return buffer;
        }
        let dtype = self.program[buffer].dtype;
        let copy = self.program.add_temporary(dtype, dims, Reason::Repacked);
        let mut kernel = Kernel::copy(dtype, &dims.into(), buffer, copy);
        let sources = (0..own.len()).map(|axis| if own[axis] > 1 { axis } else { dims.len() });
        let map = Affine::selecting(dims.len(), sources);
        kernel.loads.iter_mut().for_each(|load| load.map = map.clone());
        self.kernels(&[kernel]);
        copy
    }
}
