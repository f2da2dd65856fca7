use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => 2 * x[i]);
}

fn main() {}
