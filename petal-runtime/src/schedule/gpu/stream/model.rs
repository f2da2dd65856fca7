//! The cost model of streams: a [`Stream`] in, the size of its blocks and its expected gain out.
//!
//! Times are cycles of one multiprocessor. The rates are those that NVIDIA gives for an H100.

use super::{Field, PREFETCH, Stream, Supply, chain::Chain};
use crate::{
    lower::{Action, volume},
    schedule::gpu::{Machine, Nest, Settings, nest::instructions},
};

/// What a multiprocessor gets through in a cycle.
const MEMORY_BYTES: f64 = 12.0;
const CACHE_BYTES: f64 = 24.0;
const SHARED_BYTES: f64 = 128.0;
const INSTRUCTIONS: f64 = 96.0;
/// A stage that touches less than this is served by the second-level cache.
const CACHE: f64 = 24e6;
const LOAD_CYCLES: f64 = 1000.0;
const LAUNCH_CYCLES: f64 = 4000.0;
/// How much slower than the rest of a stage its frame is, being mostly short rows.
const FRAME_SLOWDOWN: f64 = 3.0;

/// The registers of a multiprocessor, and how many threads must share them to keep it busy.
const REGISTERS: usize = 1 << 16;
const MIN_THREADS: usize = 512;
const MAX_THREADS: usize = 1024;

/// Chooses the blocks. Returns the share of the stages' time that remains, unless no block fits.
pub(super) fn cut(settings: Settings, chain: &Chain, stream: &mut Stream) -> Option<f64> {
    let margins = stream.margins.map(|[before, after]| before + after);
    let is_flat = margins[0] == 0 && stream.extents[stream.extents.len() - 2] == 1;
    if let Some(forced) = settings.forced {
        stream.threads = [if is_flat { 1 } else { margins[0] + 2 }, margins[1] + forced.run];
        stream.strip = forced.run;
        let fits = shared_bytes(stream) <= settings.machine.shared_bytes;
        return (fits && stream.threads[0] * stream.threads[1] <= MAX_THREADS).then_some(0.0);
    }
    let shapes: &[_] =
        if is_flat { &[[1, 256], [1, 128]] } else { &[[16, 32], [32, 32], [16, 64]] };
    let fitting = shapes.iter().filter(|it| it[0] > margins[0] && it[1] > margins[1]);
    let cuts = fitting.filter_map(|&threads| {
        stream.threads = threads;
        let cycles = cut_strips(settings.machine, stream)?;
        Some((cycles, (threads, stream.strip, stream.residents)))
    });
    let (cycles, choice) = cuts.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (stream.threads, stream.strip, stream.residents) = choice;

    let (mut apart, mut together) = (0.0, cycles + LAUNCH_CYCLES);
    for member in &chain.members {
        let Action::Body(body) = &member.main.action else { unreachable!("members have bodies") };
        let bytes = Nest::of(chain.program, member.main).traffic(chain.program);
        let points = volume(&member.main.extents);
        let work = points * (instructions(body) + 3.0 * member.links.len() as f64) / INSTRUCTIONS;
        let memory = bytes / if bytes < CACHE { CACHE_BYTES } else { MEMORY_BYTES };
        let each = work.max(memory) / points / settings.machine.processors as f64;
        let all = volume(chain.program[member.stage.outputs[0]].dims());
        apart += LAUNCH_CYCLES + all * each;
        together += LAUNCH_CYCLES + (all - volume(&stream.extents)) * each * FRAME_SLOWDOWN;
    }
    Some(together / apart)
}

fn shared_bytes(stream: &Stream) -> usize {
    stream.fields.iter().map(|field| 2 * stream.plane(field)[1] * field.prim.size()).sum()
}

fn touches_memory(field: &Field) -> bool {
    field.store.is_some() || matches!(field.supply, Supply::Input { is_steady: false, .. })
}

/// An estimate of the registers that a thread needs.
fn registers(stream: &Stream) -> usize {
    /// For counters, for the pointer and the stride of an array, and for a body's passing values.
    const FIXED: usize = 20;
    const ADDRESS: usize = 3;
    let words = |field: &Field| field.prim.size().div_ceil(4);
    let held = |field: &Field| {
        let values: usize = field.windows.iter().map(|window| window.len - 1).sum();
        values.max(1) * words(field) + ADDRESS * usize::from(touches_memory(field))
    };
    let passing = |field: &Field| match &field.supply {
        Supply::Layer(layer) => (layer.taps.len() + layer.body.steps.len() / 16) * words(field),
        _ => 0,
    };
    let fields = || stream.fields.iter();
    FIXED + fields().map(held).sum::<usize>() + fields().map(passing).max().unwrap_or(0)
}

/// The cycles that one turn of one thread takes, when others overlap it.
fn turn_cycles(stream: &Stream) -> f64 {
    let (mut shared, mut work) =
        (0.0, stream.layers().map(|it| instructions(&it.body)).sum::<f64>());
    for field in &stream.fields {
        let accesses = if field.windows.len() > 1 { field.windows.len() as f64 } else { 0.0 };
        shared += accesses * field.prim.size().max(4) as f64 / SHARED_BYTES;
        work += accesses + if touches_memory(field) { 8.0 } else { 0.0 };
    }
    let parts = [stream.bytes_each() as f64 / MEMORY_BYTES, shared, work / INSTRUCTIONS];
    // No unit hides the others completely.
    0.8 * parts.into_iter().fold(0.0, f64::max) + 0.2 * parts.iter().sum::<f64>()
}

/// Chooses the strips so that the blocks come in whole waves. Returns the cycles of them all.
fn cut_strips(machine: Machine, stream: &mut Stream) -> Option<f64> {
    let threads = stream.threads[0] * stream.threads[1];
    let residents = (REGISTERS / (threads * registers(stream).next_multiple_of(8)))
        .min(MAX_THREADS / threads)
        .min(machine.shared_bytes / (shared_bytes(stream) + 1024));
    if residents * threads < MIN_THREADS {
        return None;
    }
    let len = stream.extents[stream.extents.len() - 3];
    (stream.residents, stream.strip) = (residents, len);
    let (columns, seats) = (volume(&stream.grid()), (residents * machine.processors) as f64);
    let turn =
        (turn_cycles(stream) * (residents * threads) as f64).max(LOAD_CYCLES / PREFETCH as f64);
    let cuts = (1..=8).map(|waves| {
        let strip = len.div_ceil(((f64::from(waves) * seats / columns) as usize).max(1));
        let waves = (columns * len.div_ceil(strip) as f64 / seats).ceil();
        (waves * (strip as f64 + (stream.run_up[0] + stream.run_up[1]) as f64) * turn, strip)
    });
    let (cycles, strip) = cuts.min_by(|a, b| a.0.total_cmp(&b.0))?;
    stream.strip = strip;
    Some(cycles)
}
