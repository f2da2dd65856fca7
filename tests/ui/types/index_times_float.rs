use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => i * x[i] + 1.0);
}

fn main() {}
