//! A kernel in, its loops over flat memory out, which can be reordered, merged and cut.

use std::{cmp::Reverse, ops::Range, sync::Arc};

use smallvec::SmallVec;

use super::{Forced, Word};
use crate::{
    graph::Op,
    index::{Affine, Dims},
    lower::{Access, Action, Body, BufferId, Kernel, Program, Scalar, Step, volume},
};

/// Counts and offsets below this fit 32 bits, with room for a block to run past the end.
const NARROW: f64 = (1 << 30) as f64;

/// A kernel whose operands are linear in its iterations.
#[derive(Clone, Debug)]
pub struct Nest {
    /// The work of one iteration.
    pub body: Arc<Body>,
    /// The number of iterations along each axis.
    pub extents: Dims,
    /// How many axes, the first ones, are not folded.
    pub parallel: usize,
    /// The buffer of each load, and then of each store.
    pub buffers: Vec<BufferId>,
    /// For each of those, how many values past the buffer's start it is. Then each index.
    pub map: Affine,
    /// The source of each scalar.
    pub scalars: SmallVec<[Word; 2]>,
}

/// Appends the output that tells how many values past its buffer's start an access is.
pub(super) fn push_flat(map: &mut Affine, program: &Program, access: &Access) {
    let buffer = &program[access.buffer];
    let parts = buffer.dtype.parts() as i64;
    let mut flat = Affine::zero(buffer.layout.rank(), 0);
    let strides = buffer.layout.strides.iter().map(|&it| (it as i64).wrapping_mul(parts));
    flat.push(access.part.into(), strides);
    let flat = flat.after(&access.map);
    map.push(flat.offset(0), flat.row(0).iter().copied());
}

pub(super) fn scalars(program: &Program, kernel: &Kernel) -> SmallVec<[Word; 2]> {
    let word = |scalar: &Scalar| match *scalar {
        Scalar::Bound(place) => Word::Scalar(place),
        Scalar::Fixed(bits) => Word::Fixed(bits.cast_signed()),
        Scalar::Stride { buffer, axis } => {
            let (stride, size) =
                (program[buffer].layout.strides[axis], program[buffer].dtype.size());
            Word::Fixed((stride as i64).wrapping_mul(size as i64))
        }
    };
    kernel.scalars.iter().map(word).collect()
}

/// Roughly how many instructions the arithmetic of one iteration takes.
pub(super) fn instructions(body: &Body) -> f64 {
    let cost = |step: &crate::graph::Typed<Step>| match step.instr {
        Step::Apply(Op::Div | Op::Rem | Op::Sqrt | Op::Library(_), _) => 3 * step.prim.size(),
        Step::Apply(..) => step.prim.size().div_ceil(4),
        _ => 0,
    };
    body.steps.iter().map(cost).sum::<usize>() as f64
}

impl Nest {
    pub(super) fn of(program: &Program, kernel: &Kernel) -> Self {
        let Action::Body(body) = &kernel.action else { unreachable!("Rust code runs on the host") };
        let accesses = || kernel.loads.iter().chain(&kernel.stores);
        let mut map = Affine::zero(kernel.extents.len(), 0);
        accesses().for_each(|access| push_flat(&mut map, program, access));
        kernel.indices.rows().for_each(|(offset, row)| map.push(offset, row.iter().copied()));
        Self {
            body: body.clone(),
            extents: kernel.extents.clone(),
            parallel: kernel.parallel_axes(),
            buffers: accesses().map(|access| access.buffer).collect(),
            map,
            scalars: scalars(program, kernel),
        }
    }

    /// The outputs of [`Self::map`] that belong to loads.
    pub fn loads(&self) -> Range<usize> {
        0..self.buffers.len() - self.body.results.len()
    }

    /// The outputs of [`Self::map`] that belong to stores.
    pub fn stores(&self) -> Range<usize> {
        self.loads().end..self.buffers.len()
    }

    /// The bytes that it reads and writes, if no element is touched twice.
    pub fn traffic(&self, program: &Program) -> f64 {
        let mut touched: Vec<(BufferId, f64)> = Vec::new();
        for (operand, &buffer) in self.buffers.iter().enumerate() {
            let moving = self.map.terms(operand).map(|(axis, _)| self.extents[axis] as f64);
            let bytes = moving.product::<f64>() * program[buffer].dtype.size() as f64;
            if touched.iter().all(|&(known, _)| known != buffer) {
                touched.push((buffer, bytes.min(program[buffer].bytes())));
            }
        }
        touched.iter().map(|(_, bytes)| bytes).sum()
    }

    /// How many values an operand moves on for one step along an axis.
    pub(super) fn stride(&self, operand: usize, axis: usize) -> u64 {
        self.map.row(operand)[axis].unsigned_abs()
    }

    /// Keeps a box of the iterations.
    pub(super) fn restricted(mut self, region: &[Range<i64>]) -> Self {
        self.map = self.map.after(&Affine::diagonal(region.iter().map(|it| (it.start, 1))));
        self.extents = region.iter().map(|it| (it.end - it.start) as usize).collect();
        self
    }

    /// Keeps the listed axes, in that order. `None` is a new axis of one iteration.
    pub(super) fn select(&mut self, axes: &[Option<usize>]) {
        let place = |old| axes.iter().position(|&it| it == Some(old)).unwrap_or(axes.len());
        self.map =
            self.map.after(&Affine::selecting(axes.len(), (0..self.extents.len()).map(place)));
        self.extents = axes.iter().map(|it| it.map_or(1, |axis| self.extents[axis])).collect();
    }

    /// Orders the parallel axes, and the folded ones, as some operands lie in memory, and merges
    /// those that continue each other. At least `least` parallel and folded axes remain.
    pub(super) fn simplify(&mut self, guides: Range<usize>, least: [usize; 2]) {
        let groups = [0..self.parallel, self.parallel..self.extents.len()];
        let mut axes = Vec::new();
        for (group, least) in groups.into_iter().zip(least).rev() {
            let merged = self.merge(group, guides.clone());
            self.parallel = merged.len().max(least);
            let padding = std::iter::repeat_n(None, self.parallel - merged.len());
            axes.splice(0..0, padding.chain(merged.into_iter().map(Some)));
        }
        self.select(&axes);
    }

    /// Sorts some axes, slowest first. Returns those that remain once each has taken over the
    /// iterations of the slower ones that continue it.
    pub(super) fn merge(
        &mut self,
        axes: impl Iterator<Item = usize>,
        guides: Range<usize>,
    ) -> Dims {
        let mut axes: Dims = axes.filter(|&axis| self.extents[axis] > 1).collect();
        let distance =
            |axis| guides.clone().map(|it| u128::from(self.stride(it, axis))).sum::<u128>();
        axes.sort_by_key(|&axis| Reverse(distance(axis)));
        let mut merged = Dims::new();
        for axis in axes {
            let len = self.extents[axis] as i64;
            if let Some(&outer) = merged.last()
                && self.map.rows().all(|(_, row)| row[outer] == row[axis].wrapping_mul(len))
                && let Some(product) = self.extents[outer].checked_mul(self.extents[axis])
            {
                self.extents[axis] = product;
                merged.pop();
            }
            merged.push(axis);
        }
        merged
    }

    /// Whether some count or offset needs more than 32 bits.
    pub(super) fn is_wide(&self, forced: Option<Forced>) -> bool {
        let span = |operand| {
            let reach =
                |(axis, &len): (usize, &usize)| self.stride(operand, axis) as f64 * len as f64;
            self.extents.iter().enumerate().map(reach).sum::<f64>()
        };
        let counts = [&self.extents[..self.parallel], &self.extents[self.parallel..]].map(volume);
        forced.is_some_and(|it| it.is_wide)
            || (0..self.buffers.len()).map(span).chain(counts).any(|it| it >= NARROW)
    }
}

/// The number of positions in a box, or `usize::MAX` if there are more.
pub(super) fn count(extents: &[usize]) -> usize {
    extents.iter().fold(1, |count, &len| count.saturating_mul(len))
}

/// The least number of bits that tells `count` things apart.
pub(super) fn bits_for(count: usize) -> u32 {
    usize::BITS - count.saturating_sub(1).leading_zeros()
}
