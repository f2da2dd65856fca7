use petal::prelude::*;

pub fn mistake(n: usize) {
    let _ = shape!(~* n);
}

fn main() {}
