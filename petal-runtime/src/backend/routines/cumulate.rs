//! Running sums and products: an array in, each element folded with those before it out.
//!
//! The axis is cut into short blocks. Their totals are cumulated in the same way, and then each
//! block is finished on its own. So the work is parallel, errors grow with the logarithm of the
//! length, and the order of operations depends on that length alone.

use super::grid::{Arithmetic, Shared, around, for_each_run, row_major, with_arithmetic};
use crate::{
    array::{DType, Fresh, Strided},
    error::Result,
    graph::Fold,
};

/// A first element and sixteen fours: few enough to add one by one, and to stay in cache.
const BLOCK: usize = 65;
/// How many lines are folded side by side.
const COLUMNS: usize = 512;
/// With fewer lines side by side than this, each is folded alone.
const MIN_COLUMNS: usize = 8;

pub(super) fn cumulate(fold: Fold, array: &Strided, axis: usize) -> Result<Strided> {
    let (array, dims) = (row_major(array)?, &array.layout().dims);
    let result = Fresh::new(array.dtype(), dims)?;
    if !array.layout().is_empty() {
        let (from, to) = (array.as_ptr(), result.as_mut_ptr());
        let pass = with_arithmetic!(array.dtype(), pass_for(fold));
        // SAFETY: both arrays are row-major with these dims, and the pass is for their type.
        unsafe { cumulate_into(pass, array.dtype(), around(dims, axis), from, to)? };
    }
    // SAFETY: the tiles cover every element.
    Ok(unsafe { result.finish() })
}

/// One sweep over the blocks of the middle axis of a row-major array.
#[derive(Clone, Copy)]
struct Sweep {
    dims: [usize; 3],
    from: Shared<u8>,
    /// An element for each block and line: written if there is no `to`, and otherwise cumulated.
    totals: Shared<u8>,
    to: Option<Shared<u8>>,
}

/// Does some tiles of a sweep, each of which is a block of up to [`COLUMNS`] lines.
type Pass = unsafe fn(Sweep, std::ops::Range<usize>);

fn pass_for<T: Arithmetic>(fold: Fold) -> Pass {
    match fold {
        // SAFETY: the caller of a pass vouches for the sweep.
        Fold::Product => |sweep, tiles| unsafe { pass(sweep, tiles, T::mul) },
        // SAFETY: as above.
        _ => |sweep, tiles| unsafe { pass(sweep, tiles, T::add) },
    }
}

/// # Safety
///
/// `from` and `to` are distinct row-major arrays of `dims` and `dtype`, which the pass is for.
unsafe fn cumulate_into(
    pass: Pass,
    dtype: DType,
    dims: [usize; 3],
    from: *const u8,
    to: *mut u8,
) -> Result<()> {
    let [outer, len, inner] = dims;
    let blocks = [outer, len.div_ceil(BLOCK), inner];
    let run = |totals: *const u8, to: Option<Shared<u8>>| {
        let sweep = Sweep { dims, from: Shared::new(from), totals: Shared::new(totals), to };
        let tiles = outer * blocks[1] * inner.div_ceil(COLUMNS);
        let weight = len.min(BLOCK) * inner.min(COLUMNS);
        // SAFETY: the arrays fit the sweep, and each tile writes its own elements.
        for_each_run(tiles, weight, &|tiles| unsafe { pass(sweep, tiles) });
    };
    if len <= BLOCK {
        run(std::ptr::null(), Some(Shared::new(to)));
        return Ok(());
    }
    let (totals, carries) = (Fresh::new(dtype, blocks)?, Fresh::new(dtype, blocks)?);
    run(totals.as_mut_ptr(), None);
    // SAFETY: both have these dims, and the totals are written.
    unsafe { cumulate_into(pass, dtype, blocks, totals.as_mut_ptr(), carries.as_mut_ptr())? };
    run(carries.as_mut_ptr(), Some(Shared::new(to)));
    Ok(())
}

/// # Safety
///
/// The sweep's arrays hold `T`s, and no other thread does these tiles.
#[inline(always)]
unsafe fn pass<T: Arithmetic>(sweep: Sweep, tiles: std::ops::Range<usize>, op: impl Fn(T, T) -> T) {
    let [_, len, inner] = sweep.dims;
    let (blocks, strips) = (len.div_ceil(BLOCK), inner.div_ceil(COLUMNS));
    let (mut strip, mut block) = (tiles.start % strips, tiles.start / strips % blocks);
    let mut outer = tiles.start / strips / blocks;
    let mut running = [T::zero(); COLUMNS];
    for _ in tiles {
        let (column, rows) = (strip * COLUMNS, BLOCK.min(len - block * BLOCK));
        let width = COLUMNS.min(inner - column);
        let first = (outer * len + block * BLOCK) * inner + column;
        let typed = |array: Shared<u8>, at: usize| array.at(at * size_of::<T>()).cast::<T>();
        let total = typed(sweep.totals, (outer * blocks + block) * inner + column);
        let from = typed(sweep.from, first);
        // SAFETY: every offset is within the tile, or among the totals of its lines.
        unsafe {
            let carry = total.wrapping_sub(inner);
            let tile = Tile { from, rows, pitch: inner, running: &mut running[..width] };
            match sweep.to.map(|to| typed(to, first)) {
                None => {
                    tile.fold(&op, |_, _, _| {});
                    (0..width).for_each(|line| total.add(line).write(running[line]));
                }
                Some(to) if block == 0 => tile.fold(&op, |at, _, sum| to.add(at).write(sum)),
                Some(to) => {
                    tile.fold(&op, |at, line, sum| to.add(at).write(op(*carry.add(line), sum)));
                }
            }
        }
        strip += 1;
        if strip == strips {
            (strip, block) = (0, block + 1);
            if block == blocks {
                (block, outer) = (0, outer + 1);
            }
        }
    }
}

/// One block of some neighbouring lines.
struct Tile<'a, T> {
    from: *const T,
    rows: usize,
    pitch: usize,
    /// For each line, the fold so far.
    running: &'a mut [T],
}

impl<T: Copy> Tile<'_, T> {
    /// Gives `visit` the offset, the line and the fold so far of each element.
    ///
    /// # Safety
    ///
    /// The tile's elements are initialised.
    #[inline(always)]
    unsafe fn fold(self, op: impl Fn(T, T) -> T, visit: impl Fn(usize, usize, T)) {
        let Self { from, rows, pitch, running } = self;
        // SAFETY: the offsets below are within the tile.
        let element = |at: usize| unsafe { from.add(at).read() };
        let alone = if running.len() < MIN_COLUMNS { rows } else { 1 };
        for (line, running) in running.iter_mut().enumerate() {
            let mut sum = element(line);
            visit(line, line, sum);
            // Four elements at a time are folded among themselves first, which shortens the chain.
            let mut row = 1;
            while row + 4 <= alone {
                let (before, mut part) = (sum, element(row * pitch + line));
                for step in 0..4 {
                    let at = (row + step) * pitch + line;
                    part = if step == 0 { part } else { op(part, element(at)) };
                    sum = op(before, part);
                    visit(at, line, sum);
                }
                row += 4;
            }
            for at in (row..alone).map(|row| row * pitch + line) {
                sum = op(sum, element(at));
                visit(at, line, sum);
            }
            *running = sum;
        }
        for row in alone..rows {
            for (line, running) in running.iter_mut().enumerate() {
                *running = op(*running, element(row * pitch + line));
                visit(row * pitch + line, line, *running);
            }
        }
    }
}
