use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>, n: usize) {
    let _ = lazy_kernel!(i => x[i] + x[(i + 1) % n]);
}

fn main() {}
