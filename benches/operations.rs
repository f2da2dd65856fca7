//! Each move and element-wise operation beside its ndarray spelling, at 10^3 and 10^7 elements.
//!
//! Both sides make a fresh row-major result, and Petal builds its graph anew each time.

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use petal::{
    ndarray::{self, Array1, Array2, Axis, Zip, s},
    prelude::*,
};

fn owned<S: ndarray::Data<Elem = f64>>(view: ndarray::ArrayBase<S, ndarray::Ix2>) -> Array2<f64> {
    view.as_standard_layout().into_owned()
}

/// Benchmarks each `name: petal => ndarray;` line.
macro_rules! pairs {
    ($criterion:expr, $size:expr; $($name:ident: $petal:expr => $ndarray:expr;)*) => {$(
        let mut group = $criterion.benchmark_group(stringify!($name));
        group.bench_function(BenchmarkId::new("petal", $size), |it| it.iter(|| $petal.compute().unwrap()));
        group.bench_function(BenchmarkId::new("ndarray", $size), |it| it.iter(|| $ndarray));
        group.finish();
    )*};
}

fn operations(criterion: &mut Criterion) {
    let large = (!cfg!(debug_assertions)).then_some((2500, 4000));
    for (m, n) in [(25, 40)].into_iter().chain(large) {
        let noise = |seed| {
            Array2::from_shape_fn((m, n), |(i, j)| ((i * seed + j * 31) % 97 + 1) as f64 / 97.0)
        };
        let (a, b, c) = (noise(17), noise(29), Array1::linspace(0.0, 1.0, m));
        let (x, y, z) = (lazy(a.clone()), lazy(b.clone()), lazy(c.clone()));
        let column = c.view().insert_axis(Axis(1));
        let curve = |v: f64| v * v / (1.0 + v);
        pairs! { criterion, m * n;
            add: &x + &y => &a + &b;
            subtract: &x - &y => &a - &b;
            multiply: &x * &y => &a * &b;
            divide: &x / &y => &a / &b;
            remainder: &x % &y => &a % &b;
            negate: -&x => -&a;
            scale: 2.5 * &x => 2.5 * &a;
            add_column: &x + &z => &a + &column;
            abs: x.abs() => a.abs();
            floor: x.floor() => a.floor();
            sqrt: x.sqrt() => a.sqrt();
            exp: x.exp() => a.exp();
            ln: x.ln() => a.ln();
            sin: x.sin() => a.sin();
            tanh: x.tanh() => a.mapv(f64::tanh);
            powi: x.powi(3) => a.powi(3);
            powf: x.powf(1.7) => a.powf(1.7);
            mul_add: x.mul_add(&y, 1.0) => Zip::from(&a).and(&b).map_collect(|a, &b| a.mul_add(b, 1.0));
            maximum: x.maximum(&y) => Zip::from(&a).and(&b).map_collect(|a, &b| a.max(b));
            compare: x.lt(&y) => Zip::from(&a).and(&b).map_collect(|a, b| a < b);
            select: select(x.lt(0.5), &x, &y) => Zip::from(&a).and(&b).map_collect(|&a, &b| if a < 0.5 { a } else { b });
            cast_f32: x.cast::<f32>() => a.mapv(|it| it as f32);
            cast_u8: x.cast::<u8>() => a.mapv(|it| it as u8);
            closure: x.map(curve) => Zip::from(&a).par_map_collect(|&it| curve(it));
            zip_closure: zip((&x, &y)).map(move |(a, b)| curve(a) - b) => Zip::from(&a).and(&b).par_map_collect(|&a, b| curve(a) - b);

            full: full(x.shape(), 1.5) => Array2::from_elem((m, n), 1.5);
            indices: indices(x.shape(), 1) => Array2::from_shape_fn((m, n), |(_, j)| j as i64);
            broadcast: z.broadcast_to(x.shape()) => owned(column.broadcast((m, n)).unwrap());
            transpose: x.transpose() => owned(a.t());
            reverse_rows: x.reverse(0) => owned(a.slice(s![..;-1, ..]));
            reverse_columns: x.reverse(1) => owned(a.slice(s![.., ..;-1]));
            peel: x.reshape(peel(1)) => owned(a.slice(s![1..m - 1, 1..n - 1]));
            every_other: x.reshape(peel(0).strides([1, 2])) => owned(a.slice(s![.., ..;2]));
            rearrange: x.rearrange(shape!(~ n ~ m)) => a.to_shape((n, m)).unwrap().to_owned();
            roll: x.roll(1, 3) => {
                let mut rolled = Array2::zeros((m, n));
                rolled.slice_mut(s![.., 3..]).assign(&a.slice(s![.., ..-3]));
                rolled.slice_mut(s![.., ..3]).assign(&a.slice(s![.., -3..]));
                rolled
            };
            pad: x.pad(1, 2, 2, 0.0) => {
                let mut padded = Array2::zeros((m, n + 4));
                padded.slice_mut(s![.., 2..n + 2]).assign(&a);
                padded
            };
            overwrite: x.overwrite(y.reshape(peel(4))) => {
                let mut patched = a.clone();
                patched.slice_mut(s![4..m - 4, 4..n - 4]).assign(&b.slice(s![4..m - 4, 4..n - 4]));
                patched
            };
            interleave: fuse([x.reshape(transform!(i j => i, 2 * j)), y.reshape(transform!(i j => i, 2 * j + 1))]) => {
                let mut both = Array2::zeros((m, 2 * n));
                both.slice_mut(s![.., ..;2]).assign(&a);
                both.slice_mut(s![.., 1..;2]).assign(&b);
                both
            };
            stack: stack(0, [&x, &y]) => ndarray::concatenate![Axis(0), a, b];
            stack_new_axis: stack_new_axis(0, [&x, &y]) => ndarray::stack![Axis(0), a, b];
        }
    }
}

criterion_group!(benches, operations);
criterion_main!(benches);
