//! Element-wise kernels: some [`Tiles`] in, one kernel whose blocks they share out.
//!
//! A thread past the edge repeats the last iteration, and stores the same value again. So there is
//! no branch, and all of a thread's loads are under way before it needs the first.

use super::{
    body::{self, value},
    writer::{Writer, blocks, name, put},
};
use crate::schedule::gpu::{THREAD_BITS, Tiles, Unroll};

/// Returns the number of blocks.
pub(super) fn write(out: &mut Writer, parts: &[Tiles]) -> usize {
    let mut end = 0usize;
    put!(out, "u32 block = blockIdx.x;");
    for (number, tiles) in parts.iter().enumerate() {
        end = end.saturating_add(blocks(&tiles.grid()));
        if number + 1 == parts.len() {
            write_block(out, tiles);
        } else {
            let own = out.word(blocks(&tiles.grid()));
            put!(out, "if (block < (u32){own}) {{");
            write_block(out, tiles);
            put!(out, "return;\n}}\nblock -= (u32){own};");
        }
    }
    end
}

/// The tile with the number `block`.
pub(super) fn write_block(out: &mut Writer, tiles: &Tiles) {
    let Tiles { nest, unroll, .. } = tiles;
    let last = nest.extents.len() - 1;
    put!(out, "{{");
    out.start(tiles.is_wide);
    put!(
        out,
        "const u32 bits = {}, across = {};",
        out.word(tiles.column_bits as usize),
        out.word(tiles.grid()[1])
    );
    let coordinate = |out: &mut Writer, axis: Unroll, tile: &str, thread: &str, bits: &str| {
        let tile = if tiles.along == axis { format!("{tile} * {unroll} + u") } else { tile.into() };
        let end = out.count(tiles.size()[usize::from(axis == Unroll::Columns)] - 1);
        format!("least((({tile}) << ({bits})) + (ix)({thread}), {end})")
    };
    let row_bits = format!("{THREAD_BITS} - bits");
    let row =
        coordinate(out, Unroll::Rows, "(ix)(block / across)", "threadIdx.x >> bits", &row_bits);
    let column = coordinate(
        out,
        Unroll::Columns,
        "(ix)(block % across)",
        "threadIdx.x & ((1 << bits) - 1)",
        "bits",
    );
    let digits = out.digits(&row, 0, &nest.extents[..last]);
    let each = format!(
        "#pragma unroll\nfor (int u = 0; u < {unroll}; u++) {{\n{digits} ix i{last} = {column};"
    );
    body::loads(&nest.body).for_each(|(load, prim)| put!(out, "{} l{load}[{unroll}];", name(prim)));
    put!(out, "{each}");
    for (load, prim) in body::loads(&nest.body) {
        put!(out, "l{load}[u] = {};", out.load(nest, load, prim));
    }
    put!(out, "}}");
    body::flagging(out, &nest.body, |out| {
        put!(out, "{each}");
        body::write_nest(out, nest, |_, load, _| format!("l{load}[u]"));
        for (store, &result) in nest.stores().zip(&nest.body.results) {
            let place = out.operand(nest, store, nest.body.steps[result.index()].prim);
            put!(out, "*{place} = {};", value(result));
        }
        put!(out, "}}");
    });
    put!(out, "}}");
}
