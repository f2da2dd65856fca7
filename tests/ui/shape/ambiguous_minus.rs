use petal::prelude::*;

pub fn mistake(n: usize) {
    let _ = shape!(~ 1 n - 1);
}

fn main() {}
