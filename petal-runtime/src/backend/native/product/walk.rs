//! Walks a box of axes in strips: lengths and strides in, the offsets of each strip out.

use smallvec::SmallVec;

/// Distances in elements: within each of the two factors, and within the result.
pub(super) type Offsets = [isize; 3];

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub len: usize,
    pub strides: Offsets,
}

pub(super) type Axes = SmallVec<[Axis; 4]>;

/// The same walk with as few axes as there can be, but at least one. The last is the fastest.
pub(super) fn merged(axes: impl IntoIterator<Item = Axis>) -> Axes {
    let mut merged = Axes::new();
    for axis in axes.into_iter().filter(|axis| axis.len > 1) {
        let whole = axis.strides.map(|stride| stride.wrapping_mul(axis.len as isize));
        match merged.last_mut() {
            Some(outer) if outer.strides == whole => {
                *outer = Axis { len: outer.len * axis.len, ..axis }
            }
            _ => merged.push(axis),
        }
    }
    if merged.is_empty() {
        merged.push(Axis { len: 1, strides: [0; 3] });
    }
    merged
}

/// Some neighbouring positions along the last axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Strip {
    pub offsets: Offsets,
    pub len: usize,
}

/// A place in a row-major walk.
pub(super) struct Walk<'a> {
    axes: &'a [Axis],
    position: SmallVec<[usize; 4]>,
    offsets: Offsets,
    is_done: bool,
}

impl<'a> Walk<'a> {
    /// Starts on a box of rank 1 or more that is not empty.
    pub fn new(axes: &'a [Axis]) -> Self {
        Self { axes, position: SmallVec::from_elem(0, axes.len()), offsets: [0; 3], is_done: false }
    }

    /// The next strip, of up to `limit` positions.
    pub fn strip(&mut self, limit: usize) -> Option<Strip> {
        if self.is_done {
            return None;
        }
        let last = self.axes.len() - 1;
        let len = limit.min(self.axes[last].len - self.position[last]);
        let (strip, mut step) = (Strip { offsets: self.offsets, len }, len);
        for (axis, at) in self.axes.iter().zip(&mut self.position).rev() {
            let next = if *at + step < axis.len { *at + step } else { 0 };
            let moved = next as isize - *at as isize;
            self.offsets = std::array::from_fn(|it| self.offsets[it] + moved * axis.strides[it]);
            (*at, step) = (next, 1);
            if next > 0 {
                return Some(strip);
            }
        }
        self.is_done = true;
        Some(strip)
    }

    /// Replaces `strips` by the next `count` strips of up to `limit` positions. `false` at the end.
    pub fn refill(&mut self, strips: &mut Vec<Strip>, count: usize, limit: usize) -> bool {
        strips.clear();
        strips.extend(std::iter::from_fn(|| self.strip(limit)).take(count));
        !strips.is_empty()
    }

    /// Replaces `strips` by those that hold the next `count` positions. Returns how many there were.
    pub fn take(&mut self, strips: &mut Vec<Strip>, count: usize) -> usize {
        strips.clear();
        let mut taken = 0;
        while taken < count
            && let Some(strip) = self.strip(count - taken)
        {
            taken += strip.len;
            strips.push(strip);
        }
        taken
    }
}
