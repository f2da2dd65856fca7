use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>, single: LazyArray<f32>) {
    let _ = lazy_kernel!(i => x[i] + single[i]);
}

fn main() {}
