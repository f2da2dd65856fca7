use petal::prelude::*;

pub fn mistake(a: LazyArray<f64>) {
    let _ = lazy_kernel!(i 0 => a[i, 0]);
}

fn main() {}
