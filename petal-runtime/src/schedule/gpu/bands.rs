//! Takes stages that work row by row through memory in one trip: stages in, [`Bands`] out.
//!
//! A block takes a *band* of rows through every stage, and keeps what lies between them in shared
//! memory. So a softmax or a normalisation reads its input once and writes its result once.

use super::{Job, Nest, Pass, Planner, Reduction, Scope, Tiles, nest::count};
use crate::lower::{Access, Action, BufferId, Contraction, Kernel, Stage};

const MAX_DEPTH: usize = 12;
/// The most iterations that a stage has in one row.
const MAX_ROW: usize = 1 << 14;
/// The bands that fill a large device, and the most rows in one.
const MIN_BANDS: usize = 1024;
const MAX_ROWS: usize = 256;
/// The bytes of all arrays that a band should have, and the most that it may keep in shared memory.
const BAND_BYTES: usize = 100 << 10;
const MAX_SHARED_BYTES: usize = 36 << 10;
/// Bands must move at most this share of the bytes that their stages move apart.
const MAX_SHARE: f64 = 0.75;

/// Some stages, cut along their first axis.
#[derive(Clone, Debug)]
pub struct Bands {
    /// The number of rows.
    pub len: usize,
    /// How many of them a block takes. The last band overlaps the one before.
    pub rows: usize,
    /// The stages, on the first band.
    pub parts: Vec<Part>,
    /// The room for the arrays between them.
    pub shared_bytes: usize,
    /// The bytes of memory that are read or written.
    pub traffic: f64,
}

/// One stage of [`Bands`].
#[derive(Clone, Debug)]
pub struct Part {
    /// What a block does, as one block of this after another.
    pub work: BandWork,
    /// Where each output of its nest's map is for other bands.
    pub seats: Vec<Seat>,
}

/// A nest, spread over the threads of one block.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum BandWork {
    Map(Tiles),
    Fold(Reduction),
}

/// Where an operand or an index is for a band.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    /// So many values further for each row. Nothing writes it during the launch.
    Fixed(i64),
    /// The same, for a buffer that some stage writes.
    Written(i64),
    /// So many bytes into shared memory.
    Shared(usize),
}

/// Whether an access reaches just the row of its iteration.
fn keeps_to_row(access: &Access) -> bool {
    let map = &access.map;
    access.gathered == 0 && map.outputs() > 0 && map.offset(0) == 0 && map.terms(0).eq([(0, 1)])
}

impl Planner<'_> {
    /// Schedules the current stage and some after it as bands, if that is possible and pays.
    pub(super) fn bands(&mut self, stages: &[Stage]) -> bool {
        let (first, forced) = (self.at.start, self.settings.forced);
        let (mut kernels, mut apart, mut best) = (Vec::new(), 0.0, None);
        for stage in stages[first..].iter().take(forced.map_or(MAX_DEPTH, |it| it.depth)) {
            let [kernel] = stage.kernels() else { break };
            if !self.continues(&kernels, kernel) {
                break;
            }
            kernels.push(kernel);
            apart += Nest::of(self.program, kernel).traffic(self.program);
            // Without a fold, these stages would have been fused already, or may start a stream.
            let folds = kernels.len() > 1 && kernels.iter().any(|it| it.folding().is_some());
            let bands = folds.then(|| self.cut_bands(&kernels, first + kernels.len())).flatten();
            best = bands.filter(|it| forced.is_some() || it.traffic <= MAX_SHARE * apart).or(best);
        }
        let Some(bands) = best else { return false };
        self.at = first..first + bands.parts.len();
        self.push(Job::Pass(Pass::Bands(Box::new(bands))));
        true
    }

    /// Whether a kernel needs no other row of the earlier ones' results, and has whole rows in memory.
    fn continues(&self, earlier: &[&Kernel], kernel: &Kernel) -> bool {
        let program = &*self.program;
        let is_local = |load: &Access| {
            let mut stores = earlier.iter().flat_map(|it| &it.stores).map(|store| store.buffer);
            let written = stores.find(|&it| program.storage(it) == program.storage(load.buffer));
            written.is_none_or(|it| it == load.buffer && keeps_to_row(load))
        };
        let is_in_rows = |it: &Access| keeps_to_row(it) && program[it.buffer].layout.is_row_major();
        matches!(kernel.action, Action::Body(_))
            && kernel.parallel_axes() > 0
            && kernel.extents[0] == earlier.first().map_or(kernel.extents[0], |it| it.extents[0])
            && count(&kernel.extents[1..]) <= MAX_ROW
            && Contraction::of(kernel).is_none()
            && kernel.stores.iter().all(is_in_rows)
            && kernel.loads.iter().all(|it| is_local(it) && (is_in_rows(it) || !it.map.uses(0)))
    }

    /// The bands of kernels that belong to the stages before `end`, unless too few would fit.
    fn cut_bands(&self, kernels: &[&Kernel], end: usize) -> Option<Bands> {
        let (program, forced, len) = (&*self.program, self.settings.forced, kernels[0].extents[0]);
        let accesses = kernels.iter().flat_map(|it| it.loads.iter().chain(&it.stores));
        let mut buffers: Vec<BufferId> =
            accesses.filter(|it| it.map.uses(0)).map(|it| it.buffer).collect();
        buffers.sort_unstable();
        buffers.dedup();
        let is_written =
            |buffer| kernels.iter().flat_map(|it| &it.stores).any(|it| it.buffer == buffer);
        let (inner, outer): (Vec<_>, Vec<_>) =
            buffers.into_iter().partition(|&it| is_written(it) && !self.is_wanted(it, end));
        let row_bytes = |&it: &BufferId| {
            count(&program[it].dims()[1..]).saturating_mul(program[it].dtype.size())
        };
        let [inner_bytes, outer_bytes] =
            [&inner, &outer].map(|it| it.iter().map(row_bytes).fold(0, usize::saturating_add));
        let rows = forced
            .map_or(len / MIN_BANDS, |it| it.run.min(len))
            .min(MAX_ROWS)
            .min(MAX_SHARED_BYTES / inner_bytes.max(1))
            .min((BAND_BYTES / inner_bytes.saturating_add(outer_bytes).max(1)).max(1));
        let rows = if forced.is_some() {
            (rows > 0).then_some(rows)?
        } else {
            1 << rows.checked_ilog2()?
        };

        let room = |it: &BufferId| (rows * row_bytes(it)).next_multiple_of(8);
        let part = |kernel: &&Kernel| {
            let nest = Nest::of(program, kernel);
            let seat = |(output, (_, row)): (usize, (i64, &[i64]))| match nest.buffers.get(output) {
                Some(it) if inner.contains(it) => {
                    Seat::Shared(inner.iter().take_while(|&other| other != it).map(room).sum())
                }
                Some(&it) if is_written(it) => Seat::Written(row[0]),
                _ => Seat::Fixed(row[0]),
            };
            let seats = nest.map.rows().enumerate().map(seat).collect();
            let mut nest = nest;
            nest.extents[0] = rows;
            let work = match kernel.folding() {
                Some(_) => BandWork::Fold(Reduction::new(nest, Scope::Block, forced)),
                None => BandWork::Map(Tiles::new(nest, Scope::Block, forced)),
            };
            Part { work, seats }
        };
        Some(Bands {
            len,
            rows,
            parts: kernels.iter().map(part).collect(),
            shared_bytes: inner.iter().map(room).sum(),
            traffic: outer_bytes as f64 * len as f64,
        })
    }
}
