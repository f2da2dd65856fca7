use petal::prelude::*;

fn square(v: f64) -> f64 {
    v * v
}

pub fn mistake(x: LazyArray<f64>, n: usize) {
    let _ = lazy_kernel!(x * square(n + 1));
}

fn main() {}
