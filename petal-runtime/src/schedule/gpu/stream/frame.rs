//! What a stream leaves out: a [`Chain`] and its core in, the loop nests around that core out.
//!
//! Each stage skips a *hole* in its main kernel. The hole starts as the core, and shrinks until no
//! later stage's frame reads it.

use std::ops::Range;

use super::{Region, chain::Chain};
use crate::{
    lower::{Access, Kernel},
    schedule::gpu::Nest,
};

fn size(region: &[Range<i64>]) -> f64 {
    region.iter().map(|it| (it.end - it.start).max(0) as f64).product()
}

/// Disjoint boxes that cover a kernel's iterations outside a hole.
fn around(kernel: &Kernel, hole: Option<&Region>) -> Vec<Region> {
    let mut rest: Region = kernel.extents.iter().map(|&len| 0..len as i64).collect();
    let Some(hole) = hole.filter(|it| size(it) > 0.0) else { return vec![rest] };
    let mut boxes = Vec::new();
    for (axis, hole) in hole.iter().enumerate() {
        for side in [0..hole.start, hole.end..rest[axis].end] {
            rest[axis] = side;
            boxes.extend((size(&rest) > 0.0).then(|| rest.clone()));
        }
        rest[axis] = hole.clone();
    }
    boxes
}

/// Shrinks a hole to its largest part that lies on one side of a box.
fn avoid(hole: &mut Region, read: &[Range<i64>]) {
    if hole.iter().zip(read).any(|(hole, read)| hole.end <= read.start || read.end <= hole.start) {
        return;
    }
    let parts = read.iter().enumerate().flat_map(|(axis, read)| {
        [hole[axis].start..read.start, read.end..hole[axis].end].map(|side| {
            let mut part = hole.clone();
            part[axis] = side;
            part
        })
    });
    *hole = parts.max_by(|a, b| size(a).total_cmp(&size(b))).expect("a chain has axes");
}

impl Chain<'_> {
    /// For each of the first `len` members, the nests that compute its frame.
    pub fn frames(&self, len: usize, core: &Region) -> Vec<Vec<Nest>> {
        let members = &self.members[..len];
        let hole = |anchor: &[i64]| {
            core.iter().zip(anchor).map(|(it, by)| it.start + by..it.end + by).collect()
        };
        let mut holes: Vec<Region> = members.iter().map(|member| hole(&member.anchor)).collect();
        let mut frames = vec![Vec::new(); len];
        for (number, member) in members.iter().enumerate().rev() {
            for kernel in member.stage.kernels() {
                let hole = std::ptr::eq(kernel, member.main).then_some(&holes[number]);
                for region in around(kernel, hole) {
                    for load in &kernel.loads {
                        if let Some(writer) = self.writer(load.buffer) {
                            avoid(&mut holes[writer], &self.read(writer, load, &region));
                        }
                    }
                    frames[number].push(Nest::of(self.program, kernel).restricted(&region));
                }
            }
        }
        frames
    }

    /// The iterations of a member's main kernel that a load can reach from a box.
    fn read(&self, writer: usize, load: &Access, region: &Region) -> Region {
        let main = self.members[writer].main;
        let reach = |(axis, (offset, row)): (usize, (i64, &[i64]))| {
            let first = offset - main.stores[0].map.offset(axis);
            let ends = row.iter().zip(region).map(|(by, it)| (by * it.start, by * (it.end - 1)));
            match load.gathered >> axis & 1 {
                0 => {
                    ends.fold(first..first + 1, |it, (a, b)| it.start + a.min(b)..it.end + a.max(b))
                }
                _ => 0..main.extents[axis] as i64,
            }
        };
        load.map.rows().enumerate().map(reach).collect()
    }
}
