use petal::prelude::*;

pub fn mistake() {
    let _ = shape!(~ 3 ~);
}

fn main() {}
