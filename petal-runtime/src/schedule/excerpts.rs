//! Has late readers of a thin part of a buffer read a copy of that part.
//!
//! A solver that records a row at each step would otherwise keep every step whole until the end.
//! The group that computes a buffer writes its *excerpts* too, so the buffer can stay in scratch.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::grouping::Cluster;
use crate::{
    index::Dims,
    lower::{Access, BufferId, Home, Kernel, Program, Reason, Work, volume},
};

/// An excerpt is at least this many times smaller than its buffer.
const THIN: f64 = 16.0;

/// A smaller buffer is not worth a kernel to free it.
const MIN_BYTES: f64 = 4096.0;

/// The most excerpts of one buffer.
const MAX_EXCERPTS: usize = 8;

/// A copy of a box of a buffer.
pub(super) struct Excerpt {
    pub buffer: BufferId,
    /// The position at which the box starts.
    pub corner: SmallVec<[i64; 4]>,
}

impl Excerpt {
    /// The kernel that writes it.
    pub fn kernel(&self, program: &Program, from: BufferId) -> Kernel {
        let it = &program[self.buffer];
        let mut kernel = Kernel::copy(it.dtype, it.dims(), from, self.buffer);
        kernel.loads.iter_mut().for_each(|load| shift(load, &self.corner, 1));
        kernel
    }
}

pub(super) type Excerpts = HashMap<BufferId, Vec<Excerpt>>;

/// A load that keeps to a thin box.
struct Glance {
    group: usize,
    stage: usize,
    kernel: usize,
    load: usize,
    corner: SmallVec<[i64; 4]>,
    dims: Dims,
}

impl Glance {
    fn holds(&self, other: &Self) -> bool {
        let end = |it: &Self, axis: usize| it.corner[axis] + it.dims[axis] as i64;
        (0..self.dims.len()).all(|axis| {
            self.corner[axis] <= other.corner[axis] && end(other, axis) <= end(self, axis)
        })
    }
}

/// Points the loads that come after the last group that needs much of a buffer at excerpts of it.
pub(super) fn take(program: &mut Program, clusters: &[Cluster]) -> Excerpts {
    let mut excerpts = Excerpts::default();
    for (buffer, mut glances) in late_glances(program, clusters) {
        glances.sort_by(|a, b| volume(&b.dims).total_cmp(&volume(&a.dims)));
        let mut boxes: Vec<&Glance> = Vec::new();
        for glance in &glances {
            if boxes.len() <= MAX_EXCERPTS && !boxes.iter().any(|it| it.holds(glance)) {
                boxes.push(glance);
            }
        }
        if boxes.len() > MAX_EXCERPTS {
            continue;
        }
        let dtype = program[buffer].dtype;
        let add = |it: &&Glance| Excerpt {
            buffer: program.add_temporary(dtype, &it.dims, Reason::Excerpt),
            corner: it.corner.clone(),
        };
        let taken: Vec<Excerpt> = boxes.iter().map(add).collect();
        for glance in &glances {
            let excerpt = &taken[boxes.iter().take_while(|it| !it.holds(glance)).count()];
            let Work::Kernels(kernels) = &mut program.stages[glance.stage].work else {
                unreachable!("only kernels have loads")
            };
            let load = &mut kernels[glance.kernel].loads[glance.load];
            load.buffer = excerpt.buffer;
            shift(load, &excerpt.corner, -1);
        }
        excerpts.insert(buffer, taken);
    }
    excerpts
}

fn shift(load: &mut Access, corner: &[i64], sign: i64) {
    corner.iter().enumerate().for_each(|(axis, at)| *load.map.offset_mut(axis) += sign * at);
}

/// Each buffer that only glances read after some group, with those.
fn late_glances(program: &Program, clusters: &[Cluster]) -> Vec<(BufferId, Vec<Glance>)> {
    // For each buffer, the last group that writes it or needs more than a glance at it.
    let mut last_need = vec![0; program.buffers.len()];
    let mut glances: HashMap<BufferId, Vec<Glance>> = HashMap::default();
    let mut candidates = Vec::new();
    for (group, cluster) in clusters.iter().enumerate() {
        for member in &cluster.members {
            let stage = &program.stages[member.stage];
            // A shard can copy only what it has computed itself.
            let owns_all = member.footprints.iter().flatten().all(|it| it.ghosts() >= it.overhang);
            for &output in &stage.outputs {
                last_need[output.index()] = group;
                let is_plain = program[output].home == Home::Temporary;
                candidates.extend((is_plain && owns_all).then_some(output));
            }
            if let Work::Routine(inputs) = &stage.work {
                inputs.iter().for_each(|input| last_need[input.index()] = group);
            }
            for (kernel, it) in stage.kernels().iter().enumerate() {
                for (load, access) in it.loads.iter().enumerate() {
                    let buffer = &program[access.buffer];
                    if buffer.home != Home::Temporary || last_need[access.buffer.index()] == group {
                        continue;
                    }
                    let bounds =
                        (0..access.map.outputs()).map(|at| access.map.bounds(at, &it.extents));
                    let (corner, dims): (_, Dims) = bounds
                        .map(|it| (*it.start(), (it.end() - it.start() + 1) as usize))
                        .unzip();
                    if access.gathered == 0 && volume(&dims) * THIN <= volume(buffer.dims()) {
                        let glance =
                            Glance { group, stage: member.stage, kernel, load, corner, dims };
                        glances.entry(access.buffer).or_default().push(glance);
                    } else {
                        last_need[access.buffer.index()] = group;
                    }
                }
            }
        }
    }
    let late = |buffer: BufferId| {
        let mut glances = glances.remove(&buffer)?;
        glances.retain(|it| it.group > last_need[buffer.index()]);
        (!glances.is_empty() && program[buffer].bytes() >= MIN_BYTES).then_some((buffer, glances))
    };
    candidates.into_iter().filter_map(late).collect()
}
