//! Lines stages up on common coordinates: stages in, a [`Chain`] of arrays and shifted reads out.

use smallvec::SmallVec;

use crate::{
    array::Prim,
    graph::Op,
    index::Affine,
    lower::{Access, Action, BufferId, Kernel, Program, Stage, Step, volume},
    schedule::gpu::nest::push_flat,
};

/// Reads from further away do not share an input, and end a chain.
const MAX_SHIFT: i64 = 8;

pub(super) type Point = SmallVec<[i64; 4]>;

/// Some stages, whose arrays have a value at each point of a common grid.
pub(super) struct Chain<'a> {
    pub program: &'a Program,
    pub members: Vec<Member<'a>>,
    pub strands: Vec<Strand>,
}

pub(super) struct Member<'a> {
    pub stage: &'a Stage,
    /// Its largest kernel.
    pub main: &'a Kernel,
    /// The iteration of that kernel at the origin of the grid.
    pub anchor: Point,
    /// One for each load, and then one for each index.
    pub links: Vec<Link>,
    /// The strand of its first store. Those of the others follow.
    pub first: usize,
}

pub(super) struct Link {
    pub strand: usize,
    pub shift: Point,
}

/// An array on the grid.
pub(super) struct Strand {
    pub prim: Prim,
    /// `None` for an index.
    pub buffer: Option<BufferId>,
    /// From a point to the number of values past the buffer's start, or to the index.
    pub at: Affine,
    /// If it is a shifted part of the buffer: which part, and the position at the origin.
    place: Option<(u8, Point)>,
    /// The member that computes it.
    pub member: Option<usize>,
}

/// What a map adds to each iteration, if that is all it does.
fn translation(map: &Affine, extents: &[usize]) -> Option<Point> {
    let offsets: Point = map.rows().map(|(offset, _)| offset).collect();
    (offsets.len() == extents.len() && *map == moved(&offsets).normalized(extents))
        .then_some(offsets)
}

fn moved(by: &[i64]) -> Affine {
    Affine::diagonal(by.iter().map(|&offset| (offset, 1)))
}

fn zip(a: &[i64], b: &[i64], f: fn(i64, i64) -> i64) -> Point {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// The point that is nearest to all of these together, and then to `preferred`.
fn median(points: &[Point], preferred: &[i64]) -> Point {
    let middle = |(axis, &preferred): (usize, &i64)| {
        let mut values: Point = points.iter().map(|point| point[axis]).collect();
        values.sort_unstable();
        match values.len() {
            0 => preferred,
            len => preferred.clamp(values[(len - 1) / 2], values[len / 2]),
        }
    };
    preferred.iter().enumerate().map(middle).collect()
}

/// Whether a kernel may run on the meaningless values in a block's margins.
fn is_harmless(kernel: &Kernel) -> bool {
    let Action::Body(body) = &kernel.action else { return false };
    let is_risky = |it: &Step| matches!(it, Step::Gather { .. } | Step::Apply(Op::Patch(_), _));
    body.fault.is_none() && !body.steps.iter().any(|step| is_risky(&step.instr))
}

impl<'a> Chain<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, members: Vec::new(), strands: Vec::new() }
    }

    /// The member that writes the memory of a buffer.
    pub fn writer(&self, buffer: BufferId) -> Option<usize> {
        let is_same = |&it: &BufferId| self.program.storage(it) == self.program.storage(buffer);
        self.members.iter().position(|member| member.stage.outputs.iter().any(is_same))
    }

    /// Appends a stage. If it does not fit, no further stage may be tried.
    pub fn push(&mut self, stage: &'a Stage) -> Option<()> {
        let kernels = stage.kernels();
        let main =
            kernels.iter().max_by(|a, b| volume(&a.extents).total_cmp(&volume(&b.extents)))?;
        let rank = self.members.first().map_or(main.extents.len(), |it| it.anchor.len());
        let is_direct = |&input: &BufferId| {
            self.writer(input).is_none_or(|it| self.members[it].stage.outputs.contains(&input))
        };
        let fits = rank >= 2
            && main.extents.len() == rank
            && is_harmless(main)
            && kernels.iter().all(|kernel| kernel.folding().is_none())
            && main.stores.iter().all(|store| store.map == main.stores[0].map)
            && stage.inputs().iter().all(is_direct);
        let stored = fits.then(|| translation(&main.stores[0].map, &main.extents))??;
        let anchor = self.anchor(main, &stored);
        let links: Option<Vec<Link>> =
            main.loads.iter().map(|it| self.link(main, &anchor, it)).collect();
        let mut links = links?;
        for (offset, row) in main.indices.rows() {
            let mut index = Affine::zero(rank, 0);
            index.push(offset, row.iter().copied());
            let at = index.after(&moved(&anchor));
            let strand = Strand { prim: Prim::I64, buffer: None, at, place: None, member: None };
            links.push(Link { strand: self.add(strand), shift: Point::from_elem(0, rank) });
        }
        let (first, origin) = (self.strands.len(), zip(&anchor, &stored, i64::wrapping_add));
        for store in &main.stores {
            let strand = self.strand(store, moved(&origin), Some(origin.clone()))?;
            self.add(Strand { member: Some(self.members.len()), ..strand });
        }
        self.members.push(Member { stage, main, anchor, links, first });
        Some(())
    }

    /// The shifted strand that an access could read, with its position at the origin.
    fn find(&self, access: &Access) -> Option<(usize, &Point)> {
        self.strands.iter().enumerate().find_map(|(number, strand)| {
            let (part, origin) = strand.place.as_ref()?;
            (strand.buffer == Some(access.buffer) && *part == access.part)
                .then_some((number, origin))
        })
    }

    /// The anchor that makes a kernel's reads of the strands so far as near as they can be.
    fn anchor(&self, kernel: &Kernel, stored: &[i64]) -> Point {
        let wish = |load: &Access| {
            let (origin, read) = (self.find(load)?.1, translation(&load.map, &kernel.extents)?);
            Some(zip(origin, &read, i64::wrapping_sub))
        };
        let wishes: Vec<Point> = kernel.loads.iter().filter_map(wish).collect();
        median(&wishes, &stored.iter().map(|it| -it).collect::<Point>())
    }

    fn link(&mut self, kernel: &Kernel, anchor: &[i64], load: &Access) -> Option<Link> {
        let position = |it: &Access| {
            Some(zip(anchor, &translation(&it.map, &kernel.extents)?, i64::wrapping_add))
        };
        let still = Point::from_elem(0, anchor.len());
        if let Some(read) = position(load) {
            if self.find(load).is_none() {
                let same = kernel.loads.iter().filter(|it| it.buffer == load.buffer);
                let origin = median(&same.filter_map(position).collect::<Vec<_>>(), &still);
                self.add(self.strand(load, moved(&origin), Some(origin))?);
            }
            let (strand, origin) = self.find(load)?;
            let shift = zip(&read, origin, i64::wrapping_sub);
            if shift.iter().all(|it| it.abs() <= MAX_SHIFT) {
                return Some(Link { strand, shift });
            }
        }
        let own = self.strand(load, load.map.after(&moved(anchor)), None)?;
        self.writer(load.buffer).is_none().then(|| Link { strand: self.add(own), shift: still })
    }

    /// The input at the positions `map` of a buffer, unless neighbouring threads would be far apart.
    fn strand(&self, access: &Access, map: Affine, origin: Option<Point>) -> Option<Strand> {
        let mut at = Affine::zero(map.inputs(), 0);
        push_flat(&mut at, self.program, &Access { map, ..access.clone() });
        let prim = match self.program[access.buffer].dtype.prim()? {
            Prim::F16 | Prim::Bf16 => Prim::U16,
            prim => prim,
        };
        let place = origin.map(|origin| (access.part, origin));
        let is_near = at.row(0).last()?.unsigned_abs() <= 2;
        is_near.then_some(Strand { prim, buffer: Some(access.buffer), at, place, member: None })
    }

    fn add(&mut self, strand: Strand) -> usize {
        self.strands.push(strand);
        self.strands.len() - 1
    }
}
