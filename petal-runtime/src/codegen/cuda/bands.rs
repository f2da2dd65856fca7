//! Row-by-row kernels: [`Bands`] in, a kernel in which each block takes one band through every stage out.

use super::{
    fold, map,
    writer::{Writer, blocks, put},
};
use crate::schedule::gpu::{BandWork, Bands};

/// Shared memory comes in steps, so that a new length of rows mostly compiles nothing.
const SHARED_STEP: usize = 4 << 10;

/// Returns the number of blocks.
pub(super) fn write(out: &mut Writer, bands: &Bands) -> usize {
    out.shared_bytes = bands.shared_bytes.next_multiple_of(SHARED_STEP);
    put!(
        out,
        "const i64 band = least(blockIdx.x * {}, {});",
        out.word(bands.rows),
        out.word(bands.len - bands.rows)
    );
    for part in &bands.parts {
        out.seats.clone_from(&part.seats);
        let grid = match &part.work {
            BandWork::Map(tiles) => tiles.grid(),
            BandWork::Fold(level) => level.grid(),
        };
        put!(
            out,
            "#pragma unroll 1\nfor (u32 block = 0; block < (u32){}; block++) {{",
            out.word(blocks(&grid))
        );
        match &part.work {
            BandWork::Map(tiles) => {
                map::write_block(out, tiles);
                put!(out, "}}\n__syncthreads();");
            }
            // The next block of a fold uses the same shared memory for its tree.
            BandWork::Fold(level) => {
                fold::write_block(out, level);
                put!(out, "__syncthreads();\n}}");
            }
        }
    }
    bands.len.div_ceil(bands.rows)
}
