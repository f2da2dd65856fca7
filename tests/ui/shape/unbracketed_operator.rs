use petal::prelude::*;

pub fn mistake(n: usize) {
    let _ = shape!(~ 0 n * 2);
}

fn main() {}
