//! Reductions of everything, of each row and of each column.

use petal::{
    ndarray::{ArrayView1, Axis, Zip},
    prelude::*,
};

use crate::scene::{Sample, Scene, View, of_bands};

/// Sums of floats differ by rounding, most of it the peer's.
const TOLERANCE: f64 = 1e-3;

/// Folds in enough lanes to vectorise, where the elements are adjacent.
#[inline(always)]
fn fold_line<T: Copy>(line: ArrayView1<T>, first: T, op: impl Fn(T, T) -> T) -> T {
    match line.as_slice_memory_order().map(<[T]>::as_chunks::<32>) {
        Some((chunks @ [_, ..], rest)) => {
            let mut lanes = [first; 32];
            for chunk in chunks {
                lanes.iter_mut().zip(chunk).for_each(|(lane, &it)| *lane = op(*lane, it));
            }
            lanes.iter().chain(rest).fold(first, |all, &it| op(all, it))
        }
        _ => line.fold(first, |all, &it| op(all, it)),
    }
}

/// Folds `axis` away, walking memory in its order.
#[inline(always)]
fn fold_axis<T: Copy>(a: View<T>, axis: usize, first: T, op: impl Fn(T, T) -> T + Copy) -> Vec<T> {
    let pitch = |axis: usize| (a.strides()[axis].unsigned_abs(), a.shape()[axis]);
    let ((along, len), (across, lines)) = (pitch(axis), pitch(1 - axis));
    if lines < 8 || (len >= 8 && along <= across) {
        return a.axis_iter(Axis(1 - axis)).map(|line| fold_line(line, first, op)).collect();
    }
    let mut folded = vec![first; lines];
    for line in a.axis_iter(Axis(axis)) {
        Zip::from(&mut folded[..]).and(line).for_each(|all, &it| *all = op(*all, it));
    }
    folded
}

/// A fold, with its loops compiled once for all the cases that use it.
struct Fold<T> {
    first: T,
    op: fn(T, T) -> T,
    line: fn(ArrayView1<T>, T) -> T,
    axis: fn(View<T>, usize, T) -> Vec<T>,
}

macro_rules! fold {
    ($first:expr, $op:expr) => {
        Fold {
            first: $first,
            op: $op,
            line: |line, first| fold_line(line, first, $op),
            axis: |a, axis, first| fold_axis(a, axis, first, $op),
        }
    };
}

impl<T: Sample> Fold<T> {
    /// Over one axis, or all.
    fn over(&self, a: View<T>, axis: Option<usize>) -> Vec<T> {
        let parts = of_bands(a, &|_, band| match (axis, band.as_slice_memory_order()) {
            (Some(axis), _) => (self.axis)(band, axis, self.first),
            (None, Some(all)) => vec![(self.line)(all.into(), self.first)],
            (None, None) => {
                let lines = (self.axis)(band, usize::from(band.nrows() < band.ncols()), self.first);
                vec![(self.line)(lines[..].into(), self.first)]
            }
        });
        let join =
            |a: Vec<T>, b: Vec<T>| a.into_iter().zip(b).map(|(a, b)| (self.op)(a, b)).collect();
        if axis == Some(1) { parts.concat() } else { parts.into_iter().reduce(join).unwrap() }
    }
}

const AXES: [(&str, Option<usize>); 3] = [("", None), ("_columns", Some(0)), ("_rows", Some(1))];

/// Runs a reduction over all axes, and over each.
macro_rules! each_axis {
    ($scene:ident, $all:ident $one:ident ($($argument:expr)?), $peer:expr) => {
        for (suffix, axis) in AXES {
            $scene.case(
                &format!("reductions {}{suffix}", stringify!($all)),
                TOLERANCE,
                &|x, _| axis.map_or_else(|| x.$all($($argument)?), |axis| x.$one(axis, $($argument)?)),
                &|a, _| $peer(a, axis),
            );
        }
    };
}

pub fn real<T: Sample + Real + num_traits::Bounded>(scene: &Scene<T>) {
    let (sum, product) = (fold!(T::zero(), |a, b| a + b), fold!(T::one(), |a, b| a * b));
    let max = fold!(T::min_value(), |a, b| if a > b { a } else { b });
    let min = fold!(T::max_value(), |a, b| if a < b { a } else { b });
    each_axis!(scene, sum sum_axis(), |a, axis| sum.over(a, axis));
    each_axis!(scene, product product_axis(), |a, axis| product.over(a, axis));
    each_axis!(scene, max max_axis(), |a, axis| max.over(a, axis));
    each_axis!(scene, min min_axis(), |a, axis| min.over(a, axis));

    let first_best = |line: ArrayView1<T>| {
        let better = |best: (T, i64), (at, &it)| if it > best.0 { (it, at) } else { best };
        (0..).zip(line).fold((line[0], 0), better)
    };
    scene.case("reductions argmax_rows", 0.0, &|x, _| x.argmax_axis(1), &|a, _| {
        let band = |_, band: View<T>| {
            band.rows().into_iter().map(|it| first_best(it).1).collect::<Vec<_>>()
        };
        of_bands(a, &band).concat()
    });
    scene.case("reductions argmax_columns", 0.0, &|x, _| x.argmax_axis(0), &|a, _| {
        let band = |first: usize, band: View<T>| {
            let lines = band.columns().into_iter().map(first_best);
            lines.map(|(best, at)| (best, at + first as i64)).collect::<Vec<_>>()
        };
        let join = |a: Vec<(T, i64)>, b: Vec<(T, i64)>| {
            a.into_iter().zip(b).map(|(a, b)| if b.0 > a.0 { b } else { a }).collect()
        };
        of_bands(a, &band).into_iter().reduce(join).unwrap().into_iter().map(|it| it.1).collect()
    });
    // A closure need not commute, so its peers keep the order of the elements.
    let ordered = Fold {
        line: |line, first| line.iter().fold(first, |a, &b| a + b),
        axis: |a, axis, first| a.fold_axis(Axis(axis), first, |&a, &b| a + b).to_vec(),
        ..sum
    };
    let columns: crate::scene::Peer<T, T> = &|a, _| ordered.over(a, Some(0));
    scene.case("reductions closure", TOLERANCE, &|x, _| x.reduce(|a, b| a + b), columns);
    scene.case("reductions tree_reduce", TOLERANCE, &|x, _| x.tree_reduce(|a, b| a + b), columns);
    scene.case(
        "reductions multireduce",
        TOLERANCE,
        &|x, _| x.multireduce(2, |a, b| a + b),
        &|a, _| ordered.over(a, None),
    );
}

pub fn float<T: Sample + Float>(scene: &Scene<T>) {
    let sum = fold!(T::zero(), |a, b| a + b);
    let mean = |a: View<T>, axis| {
        let sums = sum.over(a, axis);
        let count = T::of((a.len() / sums.len()) as f64);
        sums.into_iter().map(|it| it / count).collect::<Vec<T>>()
    };
    each_axis!(scene, mean mean_axis(), mean);
    // Two passes, as accuracy demands. The deviations of a few rows at a time stay in cache.
    let variance = |a: View<T>, axis: Option<usize>| {
        let means = mean(a, axis);
        let dims = if axis == Some(1) { (means.len(), 1) } else { (1, means.len()) };
        let centres = View::from_shape(dims, &means).unwrap();
        let centres = centres.broadcast(a.dim()).unwrap();
        let height = crate::scene::GRAIN.div_ceil(a.ncols());
        let parts = of_bands(a, &|first, band| {
            let blocks = (first..).step_by(height).zip(band.axis_chunks_iter(Axis(0), height));
            let squares = blocks.map(|(first, block)| {
                let centres = crate::scene::rows(centres, first..first + block.nrows());
                let squares = Zip::from(block).and(centres).map_collect(|&a, &b| (a - b) * (a - b));
                sum.over(squares.view(), axis)
            });
            squares.collect::<Vec<_>>().concat()
        });
        let (parts, count) = (parts.concat(), T::of((a.len() / means.len()) as f64));
        let parts = View::from_shape((parts.len() / means.len(), means.len()), &parts).unwrap();
        (sum.axis)(parts, 0, T::zero()).into_iter().map(|it| it / count).collect()
    };
    // Equal elements have no variance, and a relative error of that means nothing.
    if !matches!(scene.setting.layout, crate::scene::Layout::Broadcast) {
        each_axis!(scene, var var_axis(0), variance);
    }
}

/// The peers read every element, as they must when the answer is not found early.
pub fn logical(scene: &Scene<bool>) {
    let (all, any) = (fold!(true, |a, b| a & b), fold!(false, |a, b| a | b));
    each_axis!(scene, all all_axis(), |a, axis| all.over(a, axis));
    each_axis!(scene, any any_axis(), |a, axis| any.over(a, axis));
}
