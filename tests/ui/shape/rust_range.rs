use petal::prelude::*;

pub fn mistake() {
    let _ = shape!(~ 1..n);
}

fn main() {}
