use petal::prelude::*;

pub fn mistake(grid: petal::ndarray::Array2<f64>) {
    let _ = lazy_kernel!(i => grid[i, 0]);
}

fn main() {}
