use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => { for _ in 0..3 {} x[i] });
}

fn main() {}
