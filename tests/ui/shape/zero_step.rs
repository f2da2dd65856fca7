use petal::prelude::*;

pub fn mistake(n: usize) {
    let _ = shape!(~ 0 n 0);
}

fn main() {}
