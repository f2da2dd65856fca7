use petal::prelude::*;

pub fn mistake(a: LazyArray<f64>) {
    let _ = lazy_kernel!(i => a[i, 1..3]);
}

fn main() {}
