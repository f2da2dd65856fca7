use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i j => x[i] * j as f64);
}

fn main() {}
