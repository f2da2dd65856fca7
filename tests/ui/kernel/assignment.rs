use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => x[i] = 2.0 * x[i]);
}

fn main() {}
