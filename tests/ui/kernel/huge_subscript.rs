use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(x[10_000_000_000_000_000_000]);
}

fn main() {}
