//! All that a run will do, as plain data: a graph in, its launches, transfers and memory out.

use std::ops::Range;

use foldhash::HashMap;

use crate::{
    array::{AllocError, Layout, pool::MAX_BYTES},
    codegen::cuda::{self, Launch, Source},
    error::Result,
    graph::Graph,
    lower::{self, BufferId, Home, Program},
    schedule::gpu::{self, Job, Product, Settings, Step, Word},
};

/// Temporaries start at multiples of this, as the driver's own allocations do.
const ALIGN: f64 = 256.0;

/// A command whose arguments are not yet known.
pub(super) enum Order {
    /// The kernel is a place in [`Itinerary::sources`].
    Launch(Launch<usize>),
    Product(Product<Word>),
}

impl Order {
    pub fn words(&self) -> Vec<Word> {
        match self {
            Self::Launch(launch) => launch.words.clone(),
            Self::Product(product) => product.matrices.iter().map(|it| it.address).collect(),
        }
    }
}

/// One part of a run. Buffers here are never aliases, unless they are a loop's inputs.
pub(super) enum Leg {
    /// Consecutive steps that the device takes without the host, with the number of the first.
    Device(usize, Vec<Order>),
    /// The loop of this stage, on these inputs.
    Loop(usize, Vec<BufferId>),
    /// This stage, on the host.
    Host(usize),
    Upload(BufferId),
    Download(BufferId),
    /// Drops the host's array.
    Release(BufferId),
}

/// Where a buffer lies on the device.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Nowhere,
    /// In an allocation of its own: it is a leaf or a root.
    Own,
    /// So many bytes into the run's arena.
    Arena(f64),
}

pub(super) struct Itinerary {
    pub program: Program,
    pub steps: Vec<Step>,
    /// Each kernel once.
    pub sources: Vec<Source>,
    pub legs: Vec<Leg>,
    pub places: Vec<Place>,
    pub arena_bytes: f64,
    /// Whether some kernel may raise the flag.
    pub can_flag: bool,
}

/// The steps that touch a buffer on the device, and the last one that does so on the host.
#[derive(Clone, Default)]
struct Life {
    device: Option<Range<usize>>,
    host: Option<usize>,
}

impl Itinerary {
    pub fn new(settings: Settings, check: bool, graph: &Graph, leaves: &[Layout]) -> Result<Self> {
        let mut program = lower::lower_whole(graph, leaves, &vec![None; graph.roots.len()]);
        if check {
            lower::check(&program);
        }
        if let Some(vast) = program.buffers.iter().find(|it| it.bytes() > MAX_BYTES as f64) {
            return Err(AllocError::TooManyBytes { bytes: vast.bytes() as u128 }.into());
        }
        let steps = gpu::schedule(settings, graph, &mut program);
        let (mut numbers, mut can_flag) = (HashMap::<Source, usize>::default(), false);
        let mut work = Vec::with_capacity(steps.len());
        for (number, Step { stages, job }) in steps.iter().enumerate() {
            work.push(match job {
                Job::Pass(pass) => {
                    let (Launch { kernel, blocks, words }, next) =
                        (cuda::generate(pass)?, numbers.len());
                    can_flag |= words.contains(&Word::Flag);
                    let kernel = *numbers.entry(kernel).or_insert(next);
                    Leg::Device(number, vec![Order::Launch(Launch { kernel, blocks, words })])
                }
                Job::Product(product) => Leg::Device(number, vec![Order::Product(*product)]),
                Job::Loop(inputs) => Leg::Loop(stages.start, inputs.clone()),
                Job::Host => Leg::Host(stages.start),
            });
        }
        let mut sources: Vec<(Source, usize)> = numbers.into_iter().collect();
        sources.sort_unstable_by_key(|(_, number)| *number);
        let sources = sources.into_iter().map(|(source, _)| source).collect();
        let lives = lives(&program, &work);
        let (legs, (places, arena_bytes)) =
            (connect(&program, work, &lives), place(&program, &lives));
        Ok(Self { program, steps, sources, legs, places, arena_bytes, can_flag })
    }
}

/// The buffers whose memory a leg reads or writes.
fn touched(program: &Program, leg: &Leg) -> Vec<BufferId> {
    let buffer = |word| if let Word::Address(buffer, _) = word { Some(buffer) } else { None };
    let outputs = |stage: usize| program.stages[stage].outputs.iter().copied();
    let mut buffers: Vec<BufferId> = match leg {
        Leg::Device(_, orders) => orders.iter().flat_map(Order::words).filter_map(buffer).collect(),
        Leg::Loop(stage, inputs) => inputs.iter().copied().chain(outputs(*stage)).collect(),
        Leg::Host(stage) => {
            program.stages[*stage].inputs().into_iter().chain(outputs(*stage)).collect()
        }
        Leg::Upload(buffer) | Leg::Download(buffer) | Leg::Release(buffer) => vec![*buffer],
    };
    buffers.iter_mut().for_each(|buffer| *buffer = program.storage(*buffer));
    buffers.sort_unstable();
    buffers.dedup();
    buffers
}

fn lives(program: &Program, work: &[Leg]) -> Vec<Life> {
    let mut lives = vec![Life::default(); program.buffers.len()];
    for (number, leg) in work.iter().enumerate() {
        for buffer in touched(program, leg) {
            let life = &mut lives[buffer.index()];
            let is_first_on_host = matches!(leg, Leg::Host(_)) && life.host.is_none();
            if !matches!(leg, Leg::Host(_)) || is_first_on_host && life.device.is_some() {
                life.device.get_or_insert(number..number).end = number + 1;
            }
            if matches!(leg, Leg::Host(_)) {
                life.host = Some(number);
            }
        }
    }
    lives
}

/// Adds the transfers, and joins the device's steps between them.
fn connect(program: &Program, work: Vec<Leg>, lives: &[Life]) -> Vec<Leg> {
    let is_leaf = |buffer: BufferId| matches!(program[buffer].home, Home::Leaf(_));
    let (mut on_host, mut legs) = (vec![false; lives.len()], Vec::new());
    for (number, leg) in work.into_iter().enumerate() {
        let buffers = touched(program, &leg);
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for &buffer in &buffers {
            let (life, is_here) = (&lives[buffer.index()], &mut on_host[buffer.index()]);
            let device = life.device.clone().unwrap_or(usize::MAX..usize::MAX);
            let is_arriving = *is_here && device.start == number && !is_leaf(buffer);
            if matches!(leg, Leg::Host(_)) && !std::mem::replace(is_here, true) {
                before.extend(
                    (is_leaf(buffer) || device.start < number).then_some(Leg::Download(buffer)),
                );
            } else if is_arriving {
                before.push(Leg::Upload(buffer));
            }
            let is_spent = life.host.is_some_and(|last| match device.start {
                start if is_leaf(buffer) || start == usize::MAX => last == number,
                start => last.max(start) == number,
            });
            after.extend(
                (is_spent && !program.roots.contains(&buffer)).then_some(Leg::Release(buffer)),
            );
        }
        legs.append(&mut before);
        match (legs.last_mut(), leg) {
            (Some(Leg::Device(_, orders)), Leg::Device(_, mut next)) => orders.append(&mut next),
            (_, leg) => legs.push(leg),
        }
        legs.append(&mut after);
    }
    legs
}

/// Gives each temporary the first gap in the arena that is free throughout its life.
fn place(program: &Program, lives: &[Life]) -> (Vec<Place>, f64) {
    let living =
        lives.iter().zip(0..).filter_map(|(life, it)| Some((life.device.clone()?, BufferId(it))));
    let mut living: Vec<(Range<usize>, BufferId)> = living.collect();
    living.sort_by_key(|(life, _)| life.start);
    let (mut places, mut size) = (vec![Place::Nowhere; lives.len()], 0f64);
    // In the order of their bytes, each with the end of its life.
    let mut tenants: Vec<(Range<f64>, usize)> = Vec::new();
    for (life, buffer) in living {
        if matches!(program[buffer].home, Home::Leaf(_)) || program.roots.contains(&buffer) {
            places[buffer.index()] = Place::Own;
            continue;
        }
        tenants.retain(|(_, end)| *end > life.start);
        let bytes = (program[buffer].bytes() / ALIGN).ceil() * ALIGN;
        let start_of = |gap: usize| gap.checked_sub(1).map_or(0.0, |it| tenants[it].0.end);
        let gap = (0..tenants.len()).find(|&gap| start_of(gap) + bytes <= tenants[gap].0.start);
        let gap = gap.unwrap_or(tenants.len());
        let start = start_of(gap);
        tenants.insert(gap, (start..start + bytes, life.end));
        (places[buffer.index()], size) = (Place::Arena(start), size.max(start + bytes));
    }
    (places, size)
}
