//! Multi-step stencil kernels: a [`Stream`] in, a kernel that marches through its planes out.
//!
//! A thread near the edge of its block, or early in its march, computes meaningless values from
//! clamped loads. None of those is stored, or reaches a value that is.

use super::{
    body::{self, value},
    writer::{Writer, blocks, name, put},
};
use crate::{
    lower::Step,
    schedule::gpu::{Field, Layer, Linear, Stream, Supply, Tap, Word},
};

/// The turns of one trip of the loop. It is even, so that each knows its half of shared memory, and
/// as long as most windows, so that their values need not move between registers.
const TURNS: usize = 6;

/// Returns the number of blocks.
pub(super) fn write(out: &mut Writer, stream: &Stream) -> usize {
    let march = stream.extents.len() - 3;
    write_place(out, stream);
    stream.fields.iter().enumerate().for_each(|(number, it)| declare(out, stream, number, it));
    let [before, after] = stream.run_up.map(|turns| out.word(Word::Fixed(turns)));
    put!(
        out,
        "for (ix trip = c{march} - (ix){before}; trip < end + (ix){after}; trip += {TURNS}) {{"
    );
    put!(out, "#pragma unroll\nfor (int u = 0; u < {TURNS}; u++) {{\nconst ix turn = trip + u;");
    for (number, field) in stream.fields.iter().enumerate() {
        let plane = format!("(turn - {})", field.lag).replace("- -", "+ ");
        match &field.supply {
            Supply::Input { is_steady: true, .. } | Supply::Sibling => {}
            Supply::Input { buffer, at, limits, .. } => {
                let (plane, stride) = (
                    clamped(out, &plane, &limits[march]),
                    out.word(Word::Fixed(at.strides[march])),
                );
                match buffer {
                    Some(_) => put!(out, "f{number}_0[0] = __ldg(p{number} + {plane} * {stride});"),
                    None => {
                        put!(out, "f{number}_0[0] = (u64)p{number} + (u64){plane} * (u64){stride};")
                    }
                }
            }
            Supply::Layer(layer) => write_layer(out, number, layer),
        }
        if let Some((_, at)) = &field.store {
            let stride = out.word(Word::Fixed(at.strides[march]));
            put!(
                out,
                "if ((ux)({plane} - c{march}) < owned) p{number}[{plane} * {stride}] = f{number}_0[0];"
            );
        }
        write_exchange(out, stream, number, field);
    }
    for (number, field) in stream.fields.iter().enumerate() {
        for (window, it) in field.windows.iter().enumerate() {
            let name = format!("f{number}_{window}");
            (1..it.len).rev().for_each(|age| put!(out, "{name}[{age}] = {name}[{}];", age - 1));
        }
    }
    if out.shared_bytes > 0 {
        put!(out, "__syncthreads();");
    }
    put!(out, "}}\n}}");
    blocks(&stream.grid())
}

/// Declares a thread's coordinates `c0, c1, ..`, the `end` of its strip, and how many planes it `owned`.
fn write_place(out: &mut Writer, stream: &Stream) {
    let (march, [_, columns]) = (stream.extents.len() - 3, stream.threads);
    out.start(stream.extents.iter().any(|&len| len >= 1 << 30));
    put!(out, "{}", out.digits("blockIdx.x", 0, &stream.grid()));
    (0..march).for_each(|axis| put!(out, "const ix c{axis} = i{axis};"));
    let (strip, len) = (out.count(stream.strip), out.count(stream.extents[march]));
    put!(out, "const ix c{march} = i{march} * {strip}, end = least(c{march} + {strip}, {len});");
    put!(out, "ux owned = end - c{march};");
    for (side, operator) in ['/', '%'].into_iter().enumerate() {
        let (axis, useful) = (march + 1 + side, stream.useful()[side]);
        let inner =
            format!("((ix)(threadIdx.x {operator} {columns}) - {})", stream.margins[side][0]);
        put!(out, "const ix c{axis} = i{axis} * {useful} + {inner};");
        put!(
            out,
            "if ((ux){inner} >= {useful} || c{axis} >= {}) owned = 0;",
            out.count(stream.extents[axis])
        );
    }
}

fn clamped(out: &mut Writer, coordinate: &str, limits: &std::ops::Range<i64>) -> String {
    let [low, high] = [limits.start, limits.end - 1].map(|limit| out.word(Word::Fixed(limit)));
    format!("least(greatest({coordinate}, (ix){low}), (ix){high})")
}

/// Declares a field's windows, its plane `s` in shared memory, and `p`, its place at plane 0.
fn declare(out: &mut Writer, stream: &Stream, number: usize, field: &Field) {
    let (prim, march) = (name(field.prim), stream.extents.len() - 3);
    for (window, it) in field.windows.iter().enumerate() {
        put!(out, "{prim} f{number}_{window}[{}] = {{}};", it.len);
    }
    if let [before, len @ (1..)] = stream.plane(field) {
        put!(out, "{prim}* s{number} = {} + {before} + threadIdx.x;", out.share(prim, 2 * len));
    }
    let mut coordinates: Vec<String> =
        (0..stream.extents.len()).map(|axis| format!("c{axis}")).collect();
    let (buffer, Linear { offset, strides }) = match (&field.supply, &field.store) {
        (Supply::Input { buffer, at, limits, .. }, _) => {
            (march + 1..march + 3).for_each(|axis| {
                coordinates[axis] = clamped(out, &coordinates[axis], &limits[axis])
            });
            (*buffer, at.clone())
        }
        (_, Some((buffer, at))) => (Some(*buffer), at.clone()),
        (_, None) => return,
    };
    let (mut across, coordinate) = (strides, |axis: usize| coordinates[axis].clone());
    across[march] = 0;
    let (place, read) = match buffer {
        Some(buffer) => {
            let pointer = out.pointer(prim, buffer, offset);
            (format!("{pointer} + ({})", out.sum("i64", &across, coordinate)), "__ldg")
        }
        None => (out.index(offset, &across, coordinate), ""),
    };
    put!(out, "const auto p{number} = {place};");
    if let Supply::Input { is_steady: true, .. } = field.supply {
        put!(out, "f{number}_0[0] = {read}(p{number});");
    }
}

/// Computes the newest value of the field `first`, and of its siblings.
fn write_layer(out: &mut Writer, first: usize, layer: &Layer) {
    put!(out, "{{");
    body::write(out, &layer.body, &layer.scalars, |_, step, prim| {
        let Tap { field, window, age } = match *step {
            Step::Load(load) => layer.taps[load as usize],
            Step::Index(index) => layer.taps[layer.loads + index as usize],
            _ => unreachable!("a stream has no gathers"),
        };
        format!("bitcast<{}>(f{field}_{window}[{age}])", name(prim))
    });
    for (number, &result) in (first..).zip(&layer.body.results) {
        put!(out, "f{number}_0[0] = {};", value(result));
    }
    put!(out, "}}");
}

/// Gives a field's value to the neighbours, and takes those that they gave in the last turn.
fn write_exchange(out: &mut Writer, stream: &Stream, number: usize, field: &Field) {
    let [_, len @ (1..)] = stream.plane(field) else { return };
    put!(out, "s{number}[u % 2 * {len}] = f{number}_0[{}];", field.delay());
    for (window, it) in field.windows.iter().enumerate().skip(1) {
        let distance = it.shift[0] * stream.threads[1] as i64 + it.shift[1];
        put!(out, "f{number}_{window}[0] = s{number}[(u + 1) % 2 * {len} + ({distance})];");
    }
}
