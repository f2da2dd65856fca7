use petal::prelude::*;

pub fn mistake(h: f64) {
    let _ = shape!(~ h);
}

fn main() {}
