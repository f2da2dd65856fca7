//! Reduction kernels: a [`Reduction`] in, a kernel that folds in a fixed order out.

use super::{
    body::{self, constant, value},
    writer::{Writer, blocks, name, put},
};
use crate::schedule::gpu::{Reduction, THREAD_BITS, THREADS};

/// Returns the number of blocks.
pub(super) fn write(out: &mut Writer, level: &Reduction) -> usize {
    put!(out, "const u32 block = blockIdx.x;");
    write_block(out, level);
    blocks(&level.grid())
}

/// The results and the run of the block with the number `block`.
pub(super) fn write_block(out: &mut Writer, level: &Reduction) {
    let Reduction { nest, .. } = level;
    let folding = nest.body.folding.as_ref().expect("a reduction folds");
    let types = body::result_types(&nest.body);
    let join = |at: usize, a: String, b: String| {
        format!(
            "({})({})",
            name(types[at]),
            body::apply(folding.folds[at].op(), types[at], types[at], &[a, b])
        )
    };
    put!(out, "{{");
    write_place(out, level);
    if level.is_repair {
        let result = out.operand(nest, nest.stores().start, types[0]);
        put!(out, "if (*{result} == *{result}) return;");
    }
    for (at, &prim) in types.iter().enumerate() {
        put!(
            out,
            "{} a{at} = {}, e{at}[4];",
            name(prim),
            constant(prim, folding.folds[at].identity(prim))
        );
    }
    body::flagging(out, &nest.body, |out| {
        write_element(out, level);
        put!(
            out,
            "for (; left >= 4; left -= 4) {{\n#pragma unroll\nfor (int u = 0; u < 4; u++) element(u);"
        );
        for at in 0..types.len() {
            for (to, from) in [(0, 1), (2, 3), (0, 2)] {
                put!(
                    out,
                    "e{at}[{to}] = {};",
                    join(at, format!("e{at}[{to}]"), format!("e{at}[{from}]"))
                );
            }
            put!(out, "a{at} = {};", join(at, format!("a{at}"), format!("e{at}[0]")));
        }
        put!(out, "}}\n#pragma unroll 1\nfor (; left > 0; left--) {{\nelement(0);");
        (0..types.len()).for_each(|at| {
            put!(out, "a{at} = {};", join(at, format!("a{at}"), format!("e{at}[0]")))
        });
        put!(out, "}}");
    });

    // Each round, the upper half of the remaining lanes hands its values to the lower half.
    for (at, &prim) in types.iter().enumerate() {
        put!(out, "{}* s{at} = {} + threadIdx.x;", name(prim), out.share(prim, THREADS));
    }
    put!(out, "for (u32 half = lanes / 2; half; half /= 2) {{");
    (0..types.len())
        .for_each(|at| put!(out, "if (lane >= half && lane < 2 * half) *s{at} = a{at};"));
    put!(out, "__syncthreads();");
    let other = if level.is_along_fold { "half" } else { "half << rest" };
    for at in 0..types.len() {
        put!(
            out,
            "if (lane < half) a{at} = {};",
            join(at, format!("a{at}"), format!("s{at}[{other}]"))
        );
    }
    put!(out, "}}\nif (lane == 0 && result < results) {{");
    let run_stride = out.word(level.run_stride);
    for (at, store) in nest.stores().enumerate() {
        put!(
            out,
            "{}* p{at} = {} + run * {run_stride};",
            name(types[at]),
            out.operand(nest, store, types[at])
        );
        match folding.accumulate {
            true => put!(out, "*p{at} = {};", join(at, format!("p{at}[0]"), format!("a{at}"))),
            false => put!(out, "*p{at} = a{at};"),
        }
    }
    put!(out, "}}\n}}");
}

/// Declares a thread's result and lane, its first iteration, and how many elements it has `left`.
fn write_place(out: &mut Writer, level: &Reduction) {
    let ([results, len], (kept, folded)) =
        (level.size(), level.nest.extents.split_at(level.nest.parallel));
    out.start(level.is_wide);
    put!(
        out,
        "const u32 bits = {}, lanes = 1 << bits, rest = {THREAD_BITS} - bits;",
        out.word(level.lane_bits as usize)
    );
    match level.is_along_fold {
        true => {
            put!(out, "const u32 lane = threadIdx.x & (lanes - 1), seat = threadIdx.x >> bits;")
        }
        false => put!(
            out,
            "const u32 lane = threadIdx.x >> rest, seat = threadIdx.x & ((1 << rest) - 1);"
        ),
    }
    put!(out, "const u32 groups = {}, run = block / groups;", out.word(level.grid()[1]));
    put!(
        out,
        "const ix results = {}, result = ((ix)(block % groups) << rest) + (ix)seat;",
        out.count(results)
    );
    put!(out, "const ix start = (ix)run * {}, first = start + (ix)lane;", out.count(level.run));
    let end = format!("start + least({}, {} - start)", out.count(level.run), out.count(len));
    put!(out, "int left = result < results ? ({end} - first + (ix)lanes - 1) >> bits : 0;");
    put!(out, "{}", out.digits("least(result, results - 1)", 0, kept));
    put!(out, "{}", out.digits("first", kept.len(), folded));
}

/// Declares `element(u)`, which evaluates the body into `e0[u], e1[u], ..` and moves on by the
/// number of lanes, digit by digit.
fn write_element(out: &mut Writer, level: &Reduction) {
    let nest = &level.nest;
    let is_invariant = |load| nest.map.row(load)[nest.parallel..].iter().all(|&stride| stride == 0);
    for (load, prim) in body::loads(&nest.body).filter(|&(load, _)| is_invariant(load)) {
        put!(out, "const {} l{load} = {};", name(prim), out.load(nest, load, prim));
    }
    put!(out, "auto element = [&](int u) {{");
    body::write_nest(out, nest, |out, load, prim| match is_invariant(load) {
        true => format!("l{load}"),
        false => out.load(nest, load, prim),
    });
    for (at, &result) in nest.body.results.iter().enumerate() {
        put!(out, "e{at}[u] = {};", value(result));
    }
    let mut lanes = 1usize << level.lane_bits;
    for axis in (nest.parallel + 1..nest.extents.len()).rev() {
        let (step, len) = (out.count(lanes % nest.extents[axis]), out.count(nest.extents[axis]));
        put!(out, "i{axis} += {step}; if (i{axis} >= {len}) i{axis} -= {len}, i{}++;", axis - 1);
        lanes /= nest.extents[axis];
    }
    put!(out, "i{} += {};\n}};", nest.parallel, out.count(lanes));
}
