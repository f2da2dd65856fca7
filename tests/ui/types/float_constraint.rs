use petal::prelude::*;

pub fn mistake(h: f64) {
    let _ = transform!((h) j => j);
}

fn main() {}
