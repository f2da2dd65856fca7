use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>, list: Vec<f64>) {
    let _ = lazy_kernel!(x + list);
}

fn main() {}
