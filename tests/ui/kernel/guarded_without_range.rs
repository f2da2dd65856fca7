use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i => if i > 0 { x[i - 1] } else { 0.0 });
}

fn main() {}
