use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => (0..i).count() as f64 * x[i]);
}

fn main() {}
