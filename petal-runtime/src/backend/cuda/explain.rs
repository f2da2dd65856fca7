//! Tells users what the GPU would do: an [`Itinerary`] in, a [`Report`] of its launches and transfers out.

use super::itinerary::{Itinerary, Leg, Order, Place};
use crate::{
    backend::{Report, native::Bytes},
    error::Location,
    graph::{Graph, describe},
    lower::{BufferId, Home, volume},
    schedule::gpu::{Job, Pass, Step, Word},
};

/// Where the elements of a leaf are now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whereabouts {
    Host,
    Device,
    Both,
}

pub(super) fn explain(
    it: &Itinerary,
    graph: &Graph,
    leaves: &[Whereabouts],
    locations: &[Location],
) -> Report {
    let program = &it.program;
    let source = |stage: usize| {
        program.stages[stage].entry.map_or("a copy of an input".into(), |entry| {
            let (node, at) = (&graph.entries[entry as usize], locations[entry as usize]);
            format!("{} at {}:{}", describe(node.form.kind()), at.file(), at.line())
        })
    };
    let array = |buffer: BufferId| {
        let it = &program[buffer];
        format!("{} {:?}, {}", it.dtype, it.dims(), Bytes(it.bytes()))
    };
    let (mut report, mut lines, mut moved) = (Report::default(), Vec::new(), 0.0);
    for (leaf, buffer) in leaves.iter().zip((0..).map(BufferId)) {
        if *leaf == Whereabouts::Host
            && program[buffer].dtype.prim().is_some()
            && program[buffer].bytes() > 0.0
        {
            lines.push(format!("upload input {}: {}", buffer.0, array(buffer)));
        }
    }
    for leg in &it.legs {
        match *leg {
            Leg::Device(first, ref orders) => {
                for (Step { stages, job }, order) in it.steps[first..].iter().zip(orders) {
                    let (what, bytes) = summary(it, job, order);
                    lines.push(format!(
                        "{what}, {} moved: {}",
                        Bytes(bytes),
                        source(stages.end - 1)
                    ));
                    moved += bytes;
                    report.passes += 1;
                    report.shards +=
                        if let Order::Launch(it) = order { it.blocks as usize } else { 1 };
                }
            }
            Leg::Loop(stage, _) => {
                lines.push(format!("on the GPU, a stretch at a time: {}", source(stage)))
            }
            Leg::Host(stage) => lines.push(format!("on the host: {}", source(stage))),
            Leg::Upload(buffer) => lines.push(format!("upload {}", array(buffer))),
            Leg::Download(buffer) => match program[buffer].home {
                Home::Leaf(leaf) if leaves[leaf as usize] != Whereabouts::Device => {}
                _ => lines.push(format!("download {}", array(buffer))),
            },
            Leg::Release(_) => {}
        }
    }
    let mut peak = it.arena_bytes;
    for (number, &root) in program.roots.iter().enumerate() {
        if it.places[root.index()] == Place::Own {
            lines.push(format!("download result {number} when the host reads it: {}", array(root)));
            peak += program[root].bytes();
        }
    }
    if it.can_flag {
        lines.push(
            "after a fault, or the sine of a huge angle, the host computes everything again".into(),
        );
    }
    (report.kernels, report.bytes_moved, report.peak_bytes) =
        (it.steps.len(), moved as usize, peak as usize);
    report.text = format!(
        "{} nodes, {} launches of {} CUDA kernels, {} blocks\n{} moved, {} of GPU memory at the peak\n",
        graph.entries.len(),
        report.passes,
        it.sources.len(),
        report.shards,
        Bytes(moved),
        Bytes(peak)
    );
    lines.iter().for_each(|line| report.text += &format!("  {line}\n"));
    report
}

/// What kind of launch a job is, and the bytes that it reads and writes.
fn summary(it: &Itinerary, job: &Job, order: &Order) -> (String, f64) {
    let whole =
        |word| if let Word::Address(buffer, _) = word { it.program[buffer].bytes() } else { 0.0 };
    let whole = || order.words().into_iter().map(whole).sum();
    match job {
        Job::Pass(Pass::Map(parts)) => (
            format!("{} loops", parts.len()),
            parts.iter().map(|part| part.nest.traffic(&it.program)).sum(),
        ),
        Job::Pass(Pass::Fold(level)) if level.is_repair => (
            "a search for NaNs to multiply again".into(),
            it.program[level.nest.buffers[2]].bytes(),
        ),
        Job::Pass(Pass::Fold(level)) => (
            format!("a reduction in {} runs of {} lanes", level.grid()[0], 1 << level.lane_bits),
            level.nest.traffic(&it.program),
        ),
        Job::Pass(Pass::Stream(stream)) => {
            let ([rows, columns], layers) = (stream.threads, stream.layers().count());
            let what = format!(
                "{layers} stages in one trip, {rows} by {columns} threads on strips of {}",
                stream.strip
            );
            (what, volume(&stream.extents) * stream.bytes_each() as f64)
        }
        Job::Pass(Pass::Bands(bands)) => (
            format!("{} stages in one trip, on bands of {} rows", bands.parts.len(), bands.rows),
            bands.traffic,
        ),
        Job::Pass(Pass::Call(_)) => ("a part of a routine".into(), whole()),
        Job::Product(_) | Job::Loop(_) | Job::Host => {
            ("a matrix product in cuBLAS".into(), whole())
        }
    }
}
