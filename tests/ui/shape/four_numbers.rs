use petal::prelude::*;

pub fn mistake() {
    let _ = shape!(~ 1 2 3 4);
}

fn main() {}
