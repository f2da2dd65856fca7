//! Moves and joins, and a sum that stands for all element-wise work on each layout.

use petal::{
    ndarray::{ArrayView2, Axis, Slice, Zip, s},
    prelude::*,
};

use crate::scene::{Sample, Scene, View, by_bands, rows};

/// A part of a result: its first row, its columns, and its elements.
type Piece<'a, T> = (usize, Slice, View<'a, T>);

const ALL: Slice = Slice { start: 0, end: None, step: 1 };

/// A matrix made of pieces, of which later ones win.
#[inline(never)]
fn assemble<T: Sample>(dims: (usize, usize), pieces: &[Piece<T>]) -> Vec<T> {
    by_bands(dims, &|band, mut result| {
        for &(first, columns, piece) in pieces {
            let (start, end) = (band.start.max(first), band.end.min(first + piece.nrows()));
            if start < end {
                let mut place =
                    result.slice_axis_mut(Axis(0), (start - band.start..end - band.start).into());
                place.slice_axis_inplace(Axis(1), columns);
                place.assign(&rows(piece, start - first..end - first));
            }
        }
    })
}

fn owned<T: Sample>(view: View<T>) -> Vec<T> {
    assemble(view.dim(), &[(0, ALL, view)])
}

fn columns<T>(a: View<T>, columns: impl Into<Slice>) -> View<T> {
    a.slice_axis_move(Axis(1), columns.into())
}

pub fn cases<T: Sample + Number>(scene: &Scene<T>) {
    let (m, n) = scene.dims;
    let filler = [T::one()];
    let filler = ArrayView2::from_shape((1, 1), &filler).unwrap();
    let filled = |dims: (usize, usize)| filler.broadcast(dims).unwrap();
    macro_rules! cases {
        ($($name:ident: |$x:pat_param, $y:pat_param| $petal:expr => $peer:expr;)*) => {$(
            scene.case(concat!("moves ", stringify!($name)), 0.0, &|$x, $y| $petal, &|$x, $y| $peer);
        )*};
    }
    cases! {
        add: |x, y| x + y => by_bands((m, n), &|band, result| {
            let (x, y) = (rows(x, band.clone()), rows(y, band));
            Zip::from(result).and(x).and(y).for_each(|sum, &x, &y| *sum = x + y);
        });
        transpose: |x, _| x.transpose() => owned(x.t());
        reverse_rows: |x, _| x.reverse(0) => owned(x.slice_move(s![..;-1, ..]));
        reverse_columns: |x, _| x.reverse(1) => owned(columns(x, ALL.step_by(-1)));
        crop: |x, _| x.crop(shape!(~ 1 (m - 1) ~ (n / 3) n)) => owned(columns(rows(x, 1..m - 1), n / 3..));
        every_other_row: |x, _| x.slices(0, shape!(~ 0 m 2).ranges()[0]) => owned(x.slice_move(s![..;2, ..]));
        every_other_column: |x, _| x.crop(shape!(~ m ~ 0 n 2)) => owned(columns(x, ALL.step_by(2)));
        rearrange: |x, _| x.rearrange([n, m]) => owned(x);
        roll_rows: |x, _| x.roll(0, 1)
            => assemble((m, n), &[(0, ALL, rows(x, m - 1..m)), (1, ALL, rows(x, 0..m - 1))]);
        roll_columns: |x, _| x.roll(1, 1) => assemble(
            (m, n),
            &[(0, (..1).into(), columns(x, n - 1..)), (0, (1..).into(), columns(x, ..n - 1))],
        );
        pad: |x, _| x.pad(1, 1, 1, T::one()) => assemble(
            (m, n + 2),
            &[(0, ALL.step_by(n as isize + 1), filled((m, 2))), (0, (1..=n).into(), x)],
        );
        overwrite: |x, y| x.overwrite(y.crop(shape!(~ 2 (m / 2) ~ (n / 2) n)))
            => assemble((m, n), &[(0, ALL, x), (2, (n / 2..).into(), columns(rows(y, 2..m / 2), n / 2..))]);
        stack_rows: |x, y| stack(0, [x, y]) => assemble((2 * m, n), &[(0, ALL, x.view()), (m, ALL, y.view())]);
        stack_columns: |x, y| stack(1, [x, y])
            => assemble((m, 2 * n), &[(0, (..n).into(), x.view()), (0, (n..).into(), y.view())]);
        interleave: |x, y| stack_new_axis(2, [x, y]) => by_bands((m, 2 * n), &|band, result| {
            let pairs = result.into_slice().unwrap().as_chunks_mut().0;
            let pairs = petal::ndarray::ArrayViewMut2::from_shape((band.len(), n), pairs).unwrap();
            let (x, y) = (rows(x, band.clone()), rows(y, band));
            Zip::from(pairs).and(x).and(y).for_each(|pair, &x, &y| *pair = [x, y]);
        });
        add_row: |x, y| x + y.slice(0, 0).insert_axis(0) => by_bands((m, n), &|band, result| {
            let zip = Zip::from(result).and(rows(x, band)).and_broadcast(rows(y, 0..1));
            zip.for_each(|sum, &x, &y| *sum = x + y);
        });
    }
    if let crate::scene::Layout::Contiguous = scene.setting.layout {
        let fill = |_: View<T>, _: View<T>| by_bands((m, n), &|_, mut band| band.fill(T::one()));
        scene.case("make full", 0.0, &|x, _| full(x.shape(), T::one()), &fill);
        scene.case("make indices", 0.0, &|x, _| indices(x.shape(), 1), &|_, _| {
            by_bands((m, n), &|_, band| Zip::indexed(band).for_each(|(_, j), it| *it = j as i64))
        });
    }
}
