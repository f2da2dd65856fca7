//! Large products beside the gemm crates, convolutions and spectra. The sweep has the rest.

use criterion::{Criterion, criterion_group, criterion_main};
use petal::prelude::*;

fn normal<T: Float>(dims: &[usize], seed: u64) -> LazyArray<T> {
    random::normal(dims.to_vec(), seed).persist().unwrap()
}

/// Times building and computing an array.
fn time<T: Element>(criterion: &mut Criterion, name: &str, build: impl Fn() -> LazyArray<T>) {
    criterion.bench_function(name, |bencher| bencher.iter(|| build().compute().unwrap()));
}

/// A float that the gemm crates multiply.
trait Gemm: Float {
    /// Overwrites `c` with the product of `a` and a row-major `b`, on all threads.
    fn gemm(a: &Array<Self>, b: &Array<Self>, c: &mut Vec<Self>);
}

macro_rules! gemm {
    ($type:ident, $library:ident) => {
        impl Gemm for $type {
            fn gemm(a: &Array<Self>, b: &Array<Self>, c: &mut Vec<Self>) {
                let (m, k, n, strides) = (a.shape()[0], a.shape()[1], b.shape()[1], a.strides());
                assert!(b.is_standard_layout() && b.len() == k * n);
                c.resize(m * n, 0.0);
                let (a, b, c, pitch) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), n as isize);
                let (threads, no) = (gemm_common::Parallelism::Rayon(0), false);
                // SAFETY: the sizes and strides are those of the transposed arrays, which is how
                // `gemm::gemm` passes on a row-major product.
                unsafe {
                    $library::gemm::$type::get_gemm_fn()(
                        n, m, k, c, pitch, 1, no, b, pitch, 1, a, strides[0], strides[1], 0.0, 1.0,
                        no, no, no, threads,
                    );
                }
            }
        }
    };
}

gemm!(f32, gemm_f32);
gemm!(f64, gemm_f64);

fn time_gemm<T: Gemm>(criterion: &mut Criterion, name: &str, a: &Array<T>, b: &Array<T>) {
    let mut c = Vec::new();
    criterion.bench_function(name, |bencher| bencher.iter(|| T::gemm(a, b, &mut c)));
}

fn square<T: Gemm>(criterion: &mut Criterion) {
    let (a, b) = (normal::<T>(&[2048, 2048], 1), normal(&[2048, 2048], 2));
    let name = |spelling| format!("product/{}/{spelling}", std::any::type_name::<T>());
    time_gemm(criterion, &name("gemm"), &a.compute().unwrap(), &b.compute().unwrap());
    time(criterion, &name("matmul"), || a.matmul(&b));
    time(criterion, &name("kernel"), || lazy_kernel!(i j => sum(k => a[i, k] * b[k, j])));
    time(criterion, &name("broadcast"), || (a.insert_axis(2) * b.insert_axis(0)).sum_axis(1));
}

fn products(criterion: &mut Criterion) {
    square::<f32>(criterion);
    square::<f64>(criterion);
    let (x, dh, w) =
        (normal::<f32>(&[16384, 784], 1), normal(&[16384, 256], 2), normal(&[784, 256], 3));
    let [stored_x, stored_dh, stored_w] = [&x, &dh, &w].map(|it| it.compute().unwrap());
    time_gemm(criterion, "product/long/gemm", &stored_x.transpose(), &stored_dh);
    time(criterion, "product/long/matmul", || x.transpose().matmul(&dh));
    time_gemm(criterion, "product/tall/gemm", &stored_x, &stored_w);
    time(criterion, "product/tall/matmul", || x.matmul(&w).maximum(0.0));
}

/// A 3 by 3 convolution from 32 channels to 32, with the channels first and with them last.
fn convolutions(criterion: &mut Criterion) {
    let (x, w) = (normal::<f32>(&[16, 32, 130, 130], 1), normal::<f32>(&[32, 32, 3, 3], 2));
    time(
        criterion,
        "convolution/first",
        || lazy_kernel!(n o i j => sum(c p q => w[o, c, p, q] * x[n, c, i + p, j + q])),
    );
    let (x, w) = (normal::<f32>(&[16, 130, 130, 32], 1), normal::<f32>(&[3, 3, 32, 32], 2));
    time(
        criterion,
        "convolution/last",
        || lazy_kernel!(n i j o => sum(p q c => x[n, i + p, j + q, c] * w[p, q, c, o])),
    );
}

fn spectra(criterion: &mut Criterion) {
    let image = normal::<f32>(&[2048, 2048], 3);
    time(criterion, "fft/image", || image.fft());
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = products, convolutions, spectra
}
criterion_main!(benches);
