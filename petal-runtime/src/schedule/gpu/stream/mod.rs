//! Takes several stencil stages through memory in one trip: stages in, a [`Stream`] and its frames out.
//!
//! Each stage's largest kernel must read the earlier ones at constant *shifts*. In the *core*, where
//! no other kernel is involved, a block of threads lies across a strip of the arrays and marches
//! along it, each stage a few planes behind the last (Nguyen, Satish, Chhugani, Kim and Dubey,
//! 2010). A thread keeps its recent values in registers, and gets its neighbours' through shared
//! memory, with one barrier for each plane. Strips overlap, and recompute their margins.
//!
//! The thin *frame* outside the core runs stage by stage as ordinary loop nests. So the stream has
//! no branch, and boundaries of every kind, periodic ones included, need no code of their own.

mod chain;
mod frame;
mod layout;
mod model;

use std::{ops::Range, sync::Arc};

use smallvec::SmallVec;

use self::chain::Chain;
use super::{Job, Pass, Planner, Word};
use crate::{
    array::Prim,
    index::Dims,
    lower::{Body, BufferId, Stage},
};

/// How many planes ahead of its first use a value is loaded.
pub const PREFETCH: usize = 3;

const MAX_DEPTH: usize = 24;
/// A stream must be expected to take at most this share of the time that its stages take apart.
const MAX_SHARE: f64 = 0.9;

/// A box of positions.
type Region = SmallVec<[Range<i64>; 4]>;

/// The cores of some stages.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The core. It marches along the third axis from the end, and threads span the last two.
    pub extents: Dims,
    /// The threads of a block along those two.
    pub threads: [usize; 2],
    /// On each of them, how many threads at the start and at the end only serve the others.
    pub margins: [[usize; 2]; 2],
    /// How many planes a block stores.
    pub strip: usize,
    /// How many turns a block takes before the first of those is due, and after the last.
    pub run_up: [i64; 2],
    /// How many blocks a multiprocessor is meant to hold.
    pub residents: usize,
    /// Each comes after those that it is computed from.
    pub fields: Vec<Field>,
}

/// An array that passes through a stream.
#[derive(Clone, Debug)]
pub struct Field {
    /// The type of its values.
    pub prim: Prim,
    /// Where they come from.
    pub supply: Supply,
    /// At turn `t` it gets plane `t - lag`.
    pub lag: i64,
    /// The first holds the thread's own values.
    pub windows: Vec<Window>,
    /// Where it is stored, if anything after the stream reads it.
    pub store: Option<(BufferId, Linear)>,
}

/// A linear function of the position in the core.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Linear {
    pub offset: i64,
    pub strides: SmallVec<[i64; 4]>,
}

/// Where a field's values come from.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Supply {
    /// So many values into a buffer, or else the number itself, at a position that is first clamped
    /// to `limits`. Unless it is steady, it is [`PREFETCH`] turns old before anything reads it.
    Input { buffer: Option<BufferId>, at: Linear, limits: Region, is_steady: bool },
    /// The first result of a stage.
    Layer(Box<Layer>),
    /// The next result of the last stage.
    Sibling,
}

/// One stage of a stream.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Layer {
    pub body: Arc<Body>,
    pub scalars: SmallVec<[Word; 2]>,
    /// One for each load, and then one for each index.
    pub taps: Vec<Tap>,
    /// How many of those are loads.
    pub loads: usize,
}

/// The newest values that one thread had of a field, as registers of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Where that thread is, seen from the one with the window. A neighbour's values come a turn late.
    pub shift: [i64; 2],
    /// How many turns it remembers.
    pub len: usize,
}

/// One register of a window.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Tap {
    pub field: usize,
    pub window: usize,
    pub age: usize,
}

impl Field {
    /// How old its values are when neighbours are given them.
    pub fn delay(&self) -> usize {
        if matches!(self.supply, Supply::Input { is_steady: false, .. }) { PREFETCH } else { 0 }
    }
}

impl Stream {
    /// How many positions a block stores along each of the last two axes.
    pub fn useful(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.threads[axis] - self.margins[axis][0] - self.margins[axis][1])
    }

    /// The number of blocks along each axis.
    pub fn grid(&self) -> Dims {
        let ([rows, columns], mut grid) = (self.useful(), self.extents.clone());
        for (blocks, len) in grid.iter_mut().rev().zip([columns, rows, self.strip]) {
            *blocks = blocks.div_ceil(len);
        }
        grid
    }

    /// The number of values before a field's plane in shared memory, and of all with the padding.
    pub fn plane(&self, field: &Field) -> [usize; 2] {
        let distance = |it: &Window| it.shift[0] * self.threads[1] as i64 + it.shift[1];
        let reach = field.windows.iter().map(|it| distance(it).unsigned_abs() as usize).max();
        match reach.unwrap_or(0).next_multiple_of(8) {
            0 => [0, 0],
            reach => [reach, (self.threads[0] * self.threads[1] + 2 * reach).next_multiple_of(8)],
        }
    }

    /// Its stages.
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.fields.iter().filter_map(|it| {
            if let Supply::Layer(layer) = &it.supply { Some(&**layer) } else { None }
        })
    }

    /// The bytes that it reads and writes at each position of the core.
    pub fn bytes_each(&self) -> usize {
        let trips = |it: &Field| {
            let is_read =
                matches!(it.supply, Supply::Input { buffer: Some(_), is_steady: false, .. });
            it.prim.size() * usize::from(is_read || it.store.is_some())
        };
        self.fields.iter().map(trips).sum()
    }
}

impl Planner<'_> {
    /// Schedules the current stage and some after it as a stream, if that is possible and pays.
    pub(super) fn stream(&mut self, stages: &[Stage]) -> bool {
        let (first, forced) = (self.at.start, self.settings.forced);
        let (mut chain, mut best, mut least) = (Chain::new(self.program), None, MAX_SHARE);
        for (last, stage) in
            (first..).zip(&stages[first..]).take(forced.map_or(MAX_DEPTH, |it| it.depth))
        {
            if chain.push(stage).is_none() {
                break;
            }
            let is_wanted = |buffer| self.is_wanted(buffer, last + 1);
            let Some((mut stream, core)) = chain.lay_out(is_wanted).filter(|_| last > first) else {
                continue;
            };
            let share = model::cut(self.settings, &chain, &mut stream);
            if let Some(share) = share.filter(|&it| it <= least) {
                (best, least) = (Some((stream, core, last + 1)), share);
            }
        }
        let Some((stream, core, end)) = best else { return false };
        for (stage, nests) in (first..).zip(chain.frames(end - first, &core)) {
            self.at = stage..stage + 1;
            self.map(nests);
        }
        self.at = first..end;
        self.push(Job::Pass(Pass::Stream(Box::new(stream))));
        true
    }
}
