//! Turns a cluster of stages into a [`Group`]: fixes its seams, and says which buffers are scratch.
//!
//! A stage with ghosts writes to scratch, since its neighbours compute the same positions; if a
//! later group reads it too, a copy stores the part that the shard owns. On a periodic axis the
//! scratch extends beyond the ends, so that the first shard needs the last rows and not all rows.

use std::sync::Arc;

use foldhash::HashMap;
use num_integer::Integer;
use smallvec::{SmallVec, smallvec};

use super::{
    Axis, Group, Place, Reach, StoreMode, Sweep,
    footprint::{Footprint, Link, Stride},
    grouping::Cluster,
    model::AxisCut,
    scratch::{self, Resident},
};
use crate::{
    array::DType,
    graph::{Reg, Typed},
    index::Affine,
    lower::{Access, Action, Body, BufferId, Home, Kernel, Program, Step, Work, as_bits},
};

/// A stage, with a footprint on each axis that is cut.
struct Part {
    entry: Option<u32>,
    outputs: SmallVec<[BufferId; 2]>,
    kernels: Vec<Kernel>,
    footprints: SmallVec<[Footprint; 4]>,
}

/// Builds groups, taking the kernels out of the program's stages.
pub(super) struct Tiler<'a> {
    pub program: &'a mut Program,
    pub places: &'a mut Vec<Place>,
    /// For each buffer, the number of the last cluster that reads it.
    pub last_reader: &'a [usize],
    /// Whether seams and blocks keep to cache lines.
    pub is_aligned: bool,
}

impl Tiler<'_> {
    pub fn tile(&mut self, number: usize, cluster: Cluster) -> Group {
        let Cluster { members, cutting } = cluster;
        let first = &self.program.stages[members[0].stage];
        let mut group = Group { cycles: cutting.time, ..Group::default() };
        if let Work::Routine(_) = first.work {
            (group.inputs, group.outputs) =
                (first.inputs().into_iter().collect(), first.outputs.clone());
            group.routine = Some(members[0].stage);
            return group;
        }
        let is_exported = |program: &Program, buffer: BufferId| {
            program[buffer].home != Home::Temporary || self.last_reader[buffer.index()] > number
        };
        let mut parts: Vec<Part> = Vec::with_capacity(members.len());
        for member in &members {
            let stage = &mut self.program.stages[member.stage];
            let Work::Kernels(kernels) = &mut stage.work else {
                unreachable!("routines stand alone")
            };
            let (entry, outputs) = (stage.entry, stage.outputs.clone());
            parts.push(Part {
                entry,
                outputs,
                kernels: std::mem::take(kernels),
                footprints: smallvec![],
            });
        }
        for (axis, &cut) in cutting.axes.iter().enumerate() {
            if cut.shards > 1 || cut.block.is_some() {
                let footprints: Vec<Footprint> = members
                    .iter()
                    .map(|it| it.footprints[axis].expect("the axis can be cut"))
                    .collect();
                let exported =
                    |part: &Part| part.outputs.iter().any(|&it| is_exported(self.program, it));
                if let Some(axis) = self.axis(&parts, &footprints, cut, exported) {
                    group.axes.push(axis);
                    parts
                        .iter_mut()
                        .zip(footprints)
                        .for_each(|(part, it)| part.footprints.push(it));
                }
            }
        }

        let mut residents: Vec<Resident> = Vec::new();
        // For each buffer of the group that is in scratch, its place in `residents`.
        let mut in_scratch: HashMap<BufferId, usize> = HashMap::default();
        let mut copies = Vec::new();
        for (position, mut part) in parts.into_iter().enumerate() {
            let is_redundant = |(it, axis): (&Footprint, &Axis)| {
                it.wraps || (it.ghosts() > 0 && axis.seams.len() > 2)
            };
            let has_ghosts = part.footprints.iter().zip(&group.axes).any(is_redundant);
            for &output in &part.outputs {
                let is_exported = is_exported(self.program, output);
                if is_exported {
                    group.outputs.push(output);
                }
                if !group.axes.is_empty() && (has_ghosts || !is_exported) {
                    let mut footprints = part.footprints.clone();
                    let mut buffer = output;
                    if is_exported {
                        let whole = self.program[output].clone();
                        buffer =
                            self.program.add_temporary(whole.dtype, whole.dims(), whole.reason);
                        let order = whole.axis_order();
                        self.program.buffers[buffer.index()].layout.strides =
                            crate::lower::strides_in_order(whole.dims(), &order);
                        footprints.iter_mut().for_each(|it| it.kept = it.kept.min(it.owned()));
                        copies.push(self.copy_out(&part, output));
                    }
                    in_scratch.insert(output, residents.len());
                    residents.push(Resident { buffer, footprints, lifetime: position..=position });
                } else if !is_exported {
                    group.outputs.push(output);
                }
            }
            let kernels = std::mem::take(&mut part.kernels);
            for kernel in kernels {
                self.add_sweeps(
                    &mut group,
                    &part,
                    kernel,
                    &in_scratch,
                    &mut residents,
                    position,
                    true,
                );
            }
            for mut copy in copies.drain(..) {
                let kernel = copy.kernels.remove(0);
                self.add_sweeps(
                    &mut group,
                    &copy,
                    kernel,
                    &in_scratch,
                    &mut residents,
                    position,
                    false,
                );
            }
        }
        self.places.resize(self.program.buffers.len(), Place::Unused);
        scratch::lay_out(self.program, self.places, &mut group, &residents, cutting.band);
        let loads =
            group.sweeps.iter().flat_map(|sweep| &sweep.kernel.loads).map(|load| load.buffer);
        let is_whole = |it: &BufferId| !matches!(self.places[it.index()], Place::Scratch(_));
        let mut inputs: SmallVec<[BufferId; 4]> = loads.filter(is_whole).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs.retain(|input| !group.outputs.contains(input));
        inputs.shrink_to_fit();
        group.inputs = inputs;
        group
    }

    /// The seams that cover every exported position, unless the ghosts would wrap more than once.
    fn axis(
        &self,
        parts: &[Part],
        footprints: &[Footprint],
        cut: AxisCut,
        is_exported: impl Fn(&Part) -> bool,
    ) -> Option<Axis> {
        let len =
            |part: &Part, it: &Footprint| self.program[part.outputs[0]].dims()[it.axis] as i64;
        let (mut first, mut last, mut granule, mut run_up) = (i64::MAX, i64::MIN, 1, 0);
        for (part, it) in parts.iter().zip(footprints) {
            if is_exported(part) {
                first = first.min(Integer::div_floor(&-it.owned(), &it.per_tick));
                last = last.max(Integer::div_ceil(&(len(part, it) - it.owned()), &it.per_tick));
            }
            let output = &self.program[part.outputs[0]];
            let tick_bytes = it.per_tick * output.dtype.size().max(1) as i64;
            let is_long = len(part, it) / it.per_tick / cut.shards as i64 >= 256;
            if self.is_aligned && is_long && output.layout.strides[it.axis] == 1 {
                granule = granule.max(64 / tick_bytes.gcd(&64));
            }
            run_up = run_up.max(Integer::div_ceil(&it.ghosts(), &it.per_tick));
        }
        first = first.prev_multiple_of(&granule);
        let wraps_twice = |(part, it): (&Part, &Footprint)| {
            let len = len(part, it);
            it.wraps
                && (it.per_tick * first + it.start < -len || it.per_tick * last + it.end > 2 * len)
        };
        if parts.iter().zip(footprints).any(wraps_twice) {
            return None;
        }
        let shards = cut.shards as i128;
        let seam =
            |shard| first + (i128::from(last - first) * shard / shards) as i64 / granule * granule;
        let mut seams: Vec<i64> = (0..shards).map(seam).chain([last]).collect();
        seams.dedup();
        let block = cut.block.map(|block| Integer::next_multiple_of(&block, &granule));
        Some(Axis { seams, block, run_up: Integer::next_multiple_of(&run_up, &granule) })
    }

    /// The stage that copies a shard's own part of `output` from scratch to the whole buffer.
    fn copy_out(&self, part: &Part, output: BufferId) -> Part {
        let (dtype, dims) = (self.program[output].dtype, self.program[output].dims());
        let map = Affine::identity(dims.len()).normalized(dims);
        let parts = 0..dtype.parts() as u8;
        let access = |part| Access { buffer: output, part, map: map.clone(), gathered: 0 };
        let action = match dtype {
            DType::Opaque(_) => Action::Clone,
            DType::Prim(prim) | DType::Complex(prim) => {
                let load = |part| Typed { prim: as_bits(prim), instr: Step::Load(u32::from(part)) };
                let steps = parts.clone().map(load).collect();
                let results = parts.clone().map(|part| Reg(u32::from(part))).collect();
                Action::Body(Arc::new(Body { steps, results, fault: None, folding: None }))
            }
        };
        let kernel = Kernel {
            extents: dims.clone(),
            action,
            loads: parts.clone().map(access).collect(),
            stores: parts.map(access).collect(),
            indices: Affine::zero(dims.len(), 0),
            scalars: SmallVec::new(),
        };
        let owned = |it: &Footprint| Footprint {
            start: it.owned(),
            end: it.owned(),
            ..Footprint::own(it.axis, it.per_tick, 0)
        };
        let footprints = part.footprints.iter().map(owned).collect();
        Part { entry: part.entry, outputs: smallvec![output], kernels: vec![kernel], footprints }
    }

    /// Adds a kernel, and its copies a period away on each axis on which its stage wraps.
    #[allow(clippy::too_many_arguments)]
    fn add_sweeps(
        &self,
        group: &mut Group,
        part: &Part,
        mut kernel: Kernel,
        in_scratch: &HashMap<BufferId, usize>,
        residents: &mut [Resident],
        position: usize,
        stores_to_scratch: bool,
    ) {
        let dims = self.program[part.outputs[0]].dims();
        let mut scratch_loads: SmallVec<[(usize, usize); 8]> = SmallVec::new();
        for at in 0..kernel.loads.len() {
            let Some(&number) = in_scratch.get(&kernel.loads[at].buffer) else { continue };
            let resident = &mut residents[number];
            resident.lifetime = *resident.lifetime.start()..=position;
            for (&reader, source) in part.footprints.iter().zip(&resident.footprints) {
                if source.wraps {
                    let len = self.program[resident.buffer].dims()[source.axis];
                    let (load, reader_len) = (&kernel.loads[at], dims[reader.axis]);
                    let link = Link { kernel: &kernel, load, reader, reader_len };
                    let periods = link.periods(source.axis, source.per_tick, len);
                    *kernel.loads[at].map.offset_mut(source.axis) -= periods * len as i64;
                }
            }
            scratch_loads.push((at, number));
        }
        let renamed = |buffer: &mut BufferId| {
            *buffer = in_scratch.get(buffer).map_or(*buffer, |&it| residents[it].buffer);
        };
        kernel.loads.iter_mut().for_each(|load| renamed(&mut load.buffer));
        for scalar in &mut kernel.scalars {
            if let crate::lower::Scalar::Stride { buffer, .. } = scalar {
                renamed(buffer);
            }
        }
        if stores_to_scratch {
            kernel.stores.iter_mut().for_each(|store| renamed(&mut store.buffer));
        }

        let mut kernels: SmallVec<[Kernel; 1]> = smallvec![kernel];
        for (axis, footprint) in part.footprints.iter().enumerate().filter(|(_, it)| it.wraps) {
            let (seams, len) = (&group.axes[axis].seams, dims[footprint.axis] as i64);
            let all = seams[0]..seams[seams.len() - 1];
            for (at, periods) in (0..kernels.len()).flat_map(|at| [(at, -1), (at, 1)]) {
                if reach(&kernels[at], footprint, periods * len).of_shard(&all).is_empty() {
                    continue;
                }
                let mut copy = kernels[at].clone();
                for store in &mut copy.stores {
                    *store.map.offset_mut(footprint.axis) += periods * len;
                }
                for &(load, resident) in &scratch_loads {
                    let Resident { buffer, footprints, .. } = &residents[resident];
                    let source_len = self.program[*buffer].dims()[footprints[axis].axis] as i64;
                    *copy.loads[load].map.offset_mut(footprints[axis].axis) += periods * source_len;
                }
                kernels.push(copy);
            }
        }
        for kernel in kernels {
            let reach =
                part.footprints.iter().map(|footprint| reach(&kernel, footprint, 0)).collect();
            group.sweeps.push(Sweep { kernel, entry: part.entry, reach, mode: StoreMode::Cached });
        }
    }
}

/// A footprint in the iterations of a kernel whose stores are moved by `shift`.
fn reach(kernel: &Kernel, footprint: &Footprint, shift: i64) -> Reach {
    let Stride { iteration, first, step } = Stride::of(kernel, footprint.axis);
    let iteration_at = |position: i64| Integer::div_ceil(&(position - first - shift), &step);
    Reach {
        axis: iteration,
        len: iteration.map_or(1, |axis| kernel.extents[axis] as i64),
        per_tick: footprint.per_tick / step,
        start: iteration_at(footprint.start),
        end: iteration_at(footprint.end),
    }
}
