use petal::prelude::*;

pub fn mistake(h: f64) {
    let _ = transform!(i => h * i);
}

fn main() {}
