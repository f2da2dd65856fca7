use petal::prelude::*;

pub fn mistake(list: Vec<f64>) {
    let _ = transform!(i => list[i]);
}

fn main() {}
