use petal::prelude::*;

pub fn mistake(x: LazyArray<f64>, option: Option<f64>) {
    let _ = lazy_kernel!(if let Some(y) = option { x + y } else { x });
}

fn main() {}
