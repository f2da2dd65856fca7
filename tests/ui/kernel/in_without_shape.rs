use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>) {
    let _ = lazy_kernel!(i in => x[i]);
}

fn main() {}
