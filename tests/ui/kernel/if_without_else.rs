use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => if x[i] > 0.0 { x[i] });
}

fn main() {}
