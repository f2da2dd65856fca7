//! Kernels of sorts, scans and scatters: a [`Call`] in, a call of a template of `routines.cu` out.

use super::writer::{Writer, put};
use crate::{
    array::Prim,
    graph::Fold,
    schedule::gpu::{Call, Items, Primitive, SORT_TILE, THREADS},
};

/// Returns the number of blocks.
pub(super) fn write(out: &mut Writer, call: &Call) -> usize {
    let folding = |prim, fold: Fold| format!("{}, {fold:?}", numbers(prim));
    let (function, types) = match call.primitive {
        Primitive::Totals(prim, fold) => ("totals", folding(prim, fold)),
        Primitive::Scan(prim, fold) => ("scan", folding(prim, fold)),
        Primitive::Locate(prim) => ("locate", prim.to_string()),
        Primitive::Scatter(prim) => ("scatter", numbers(prim)),
        Primitive::SortTiles(items) => ("sort_tiles", sorting(items)),
        Primitive::FindPaths(items) => ("find_paths", sorting(items)),
        Primitive::Merge(items) => ("merge", sorting(items)),
        Primitive::Unpack(items) => ("unpack", sorting(items)),
    };
    if let Primitive::SortTiles(items) | Primitive::Merge(items) = call.primitive {
        out.shared_bytes = (SORT_TILE + THREADS) * items.size();
    }
    out.words.extend(&call.arguments);
    put!(out, "{function}<{types}>(w);");
    call.blocks
}

/// A type that adds and multiplies as these numbers do.
fn numbers(prim: Prim) -> String {
    if prim.is_float() { prim.to_string() } else { format!("u{}", 8 * prim.size()) }
}

/// The coding of the keys, and the items.
fn sorting(Items { prim, has_places }: Items) -> String {
    let nans = match prim {
        Prim::F32 => (1u64 << (f32::MANTISSA_DIGITS - 1)) - 1,
        Prim::F64 => (1u64 << (f64::MANTISSA_DIGITS - 1)) - 1,
        _ => 0,
    };
    let (key, is_signed) = (format!("u{}", 8 * prim.size()), prim.is_float() || prim.is_signed());
    format!(
        "Coding<{key}, {is_signed}, {nans}>, {}<{key}>",
        if has_places { "Placed" } else { "Bare" }
    )
}
