use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => x[i] * wrap(i + 1) as f64);
}

fn main() {}
