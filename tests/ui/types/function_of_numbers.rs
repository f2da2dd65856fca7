use petal::prelude::*;

fn square(v: f64) -> f64 {
    v * v
}

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => square(x[i]));
}

fn main() {}
