//! Boxes of positions: a graph in, the box of each node that its roots can reach out.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{
    array::Dims,
    graph::{Graph, Instr, Kind, Piece, Port},
    index::Affine,
};

/// A position in an array.
pub(super) type Position = SmallVec<[i64; 4]>;

/// A box of positions.
#[derive(Clone, PartialEq)]
pub(super) struct Window(pub SmallVec<[Range<i64>; 4]>);

impl Window {
    pub fn whole(dims: &[usize]) -> Self {
        Self(dims.iter().map(|&len| 0..i64::try_from(len).unwrap_or(i64::MAX)).collect())
    }

    pub fn dims(&self) -> Dims {
        self.0.iter().map(|axis| (axis.end - axis.start).max(0) as usize).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().any(Range::is_empty)
    }

    pub fn first(&self) -> Position {
        self.0.iter().map(|axis| axis.start).collect()
    }

    /// Steps to the next position in row-major order, or back to the first and returns `false`.
    pub fn advance(&self, position: &mut [i64]) -> bool {
        for (at, axis) in position.iter_mut().zip(&self.0).rev() {
            *at += 1;
            if *at < axis.end {
                return true;
            }
            *at = axis.start;
        }
        false
    }

    /// Visits every position in row-major order.
    pub fn for_each(&self, mut f: impl FnMut(&[i64])) {
        let mut position = self.first();
        let mut has_more = !self.is_empty();
        while has_more {
            f(&position);
            has_more = self.advance(&mut position);
        }
    }

    /// The positions within a piece's region that fall into this window of its fuse.
    pub fn within(&self, piece: &Piece) -> Self {
        let axes = self.0.iter().zip(piece.region.ranges()).map(|(axis, range)| {
            let before = |end: i64| {
                let distance = (end - range.first()).max(0) as u64;
                distance.div_ceil(range.stride() as u64).min(range.len() as u64) as i64
            };
            before(axis.start)..before(axis.end)
        });
        Self(axes.collect())
    }

    /// The box of a reduction's input that folds into this window of its output.
    pub fn unfolded(&self, axes: &[usize], input: &[usize]) -> Self {
        let mut unfolded = self.clone();
        for &axis in axes {
            unfolded.0.insert(axis, Self::whole(input).0[axis].clone());
        }
        unfolded
    }

    /// The least box that holds the image of this one, which is not empty.
    fn image(&self, map: &Affine) -> Self {
        let from_origin = map.after(&Affine::diagonal(self.0.iter().map(|axis| (axis.start, 1))));
        let dims = self.dims();
        let bounds = (0..map.outputs()).map(|output| from_origin.bounds(output, &dims));
        Self(bounds.map(|axis| *axis.start()..axis.end().saturating_add(1)).collect())
    }

    fn include(&mut self, other: &Self) {
        for (axis, other) in self.0.iter_mut().zip(&other.0) {
            *axis = axis.start.min(other.start)..axis.end.max(other.end);
        }
    }
}

/// For each entry, a box that holds every element that is needed, or `None` if none is.
pub(super) fn needed(graph: &Graph) -> Vec<Option<Window>> {
    let mut windows: Vec<Option<Window>> = vec![None; graph.entries.len()];
    let whole = |port: Port| Window::whole(&graph.array(port).dims());
    let need = |windows: &mut [Option<Window>], port: Port, window: Window| {
        if let (Port::Node { entry, .. }, false) = (port, window.is_empty()) {
            windows[entry as usize].get_or_insert_with(|| window.clone()).include(&window);
        }
    };
    for &root in &graph.roots {
        need(&mut windows, root, whole(root));
    }
    for (at, entry) in graph.entries.iter().enumerate().rev() {
        let Some(window) = windows[at].clone() else { continue };
        let inputs = graph.inputs(entry);
        let mut need = |port, window| need(&mut windows, port, window);
        match entry.form.kind() {
            Kind::Map(map) => {
                for step in map.expr.expanded().instrs() {
                    let (read, keys) = match &step.instr {
                        Instr::Load { read, .. } => (&map.reads[*read as usize], &[][..]),
                        Instr::Gather { read, keys, .. } => (&map.reads[*read as usize], &keys[..]),
                        _ => continue,
                    };
                    let (input, mut image) = (inputs[read.input as usize], window.image(&read.map));
                    for key in keys {
                        image.0[key.axis] = whole(input).0[key.axis].clone();
                    }
                    need(input, image);
                }
            }
            Kind::Fuse(pieces) => {
                for piece in pieces {
                    let part = window.within(piece);
                    if !part.is_empty() {
                        need(inputs[piece.read.input as usize], part.image(&piece.read.map));
                    }
                }
            }
            Kind::Reduce(reduce) => {
                need(inputs[0], window.unfolded(&reduce.axes, &graph.array(inputs[0]).dims()));
            }
            Kind::Call => inputs.iter().for_each(|&input| need(input, window.clone())),
            _ => inputs.iter().for_each(|&input| need(input, whole(input))),
        }
    }
    windows
}
