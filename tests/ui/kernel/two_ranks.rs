use petal::prelude::*;

pub fn mistake(a: LazyArray<f64>) {
    let _ = lazy_kernel!(i j => a[i, j] + a[i]);
}

fn main() {}
