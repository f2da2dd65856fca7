//! Spreads independent iterations over threads: a [`Nest`] in, [`Tiles`] out.

use super::{
    Forced, Nest, SECTOR_BITS, Scope, THREAD_BITS, WARP_BITS,
    nest::{bits_for, count, instructions},
};
use crate::lower::Step;

/// The axis along which a thread does several iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Unroll {
    Columns,
    Rows,
}

/// A nest as a grid of tiles, one for each block. Its last axis is the columns, and the others
/// together are the rows.
#[derive(Clone, Debug)]
pub struct Tiles {
    /// It has at least two axes.
    pub nest: Nest,
    /// How many low bits of a thread's number are its column.
    pub column_bits: u32,
    /// How many iterations a thread does, with all their loads in flight at once.
    pub unroll: usize,
    /// Where those lie.
    pub along: Unroll,
    /// Whether offsets need 64 bits.
    pub is_wide: bool,
}

impl Tiles {
    pub(super) fn new(mut nest: Nest, scope: Scope, forced: Option<Forced>) -> Self {
        nest.simplify(nest.stores(), [2, 0]);
        let last = nest.extents.len() - 1;
        let mut strided = nest.loads().filter(|&load| nest.stride(load, last) > 4);
        let across = strided.find_map(|load| (0..last).find(|&it| nest.stride(load, it) == 1));
        if let Some(across) = across {
            let order = (0..last).filter(|&axis| axis != across).chain([across, last]);
            nest.select(&order.map(Some).collect::<Vec<_>>());
        }
        let (rows, columns) = (count(&nest.extents[..last]), nest.extents[last]);
        // Narrow rows let an operand that runs down the columns use its sectors too.
        let wanted = if across.is_some() { SECTOR_BITS } else { WARP_BITS };
        let column_bits =
            wanted.max(THREAD_BITS.saturating_sub(bits_for(rows))).min(bits_for(columns));
        let unroll = forced.map_or_else(|| unroll(&nest, scope), |it| it.unroll);
        let padding = |len: usize, bits: u32| {
            let padded = |tile: usize| len.div_ceil(tile) as f64 * tile as f64;
            padded(unroll << bits) / padded(1 << bits)
        };
        let along = match padding(columns, column_bits) / padding(rows, THREAD_BITS - column_bits) {
            ..1.1 => Unroll::Columns,
            _ => Unroll::Rows,
        };
        Self { is_wide: nest.is_wide(forced), nest, column_bits, unroll, along }
    }

    /// The number of rows and of columns.
    pub fn size(&self) -> [usize; 2] {
        let (columns, rows) = self.nest.extents.split_last().expect("it has two axes");
        [count(rows), *columns]
    }

    /// The number of tiles down and across.
    pub fn grid(&self) -> [usize; 2] {
        let [rows, columns] = self.size();
        let times = |axis| if self.along == axis { self.unroll } else { 1 };
        [
            rows.div_ceil(times(Unroll::Rows) << (THREAD_BITS - self.column_bits)),
            columns.div_ceil(times(Unroll::Columns) << self.column_bits),
        ]
    }
}

/// Enough iterations to keep a few dozen bytes in flight, unless the body is long or threads would idle.
fn unroll(nest: &Nest, scope: Scope) -> usize {
    let loads = nest.body.steps.iter().filter(|step| matches!(step.instr, Step::Load(_)));
    let bytes: usize = loads.map(|step| step.prim.size()).sum();
    match (bytes, instructions(&nest.body)) {
        _ if count(&nest.extents) < 4 * scope.threads() => 1,
        (..=4, ..32.0) => 8,
        (..=48, ..128.0) => 4,
        (..=128, ..512.0) => 2,
        _ => 1,
    }
}
