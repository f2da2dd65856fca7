use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>, a: LazyArray<f64>) {
    let _ = lazy_kernel!(i j => a[i, j] + x[i * j]);
}

fn main() {}
