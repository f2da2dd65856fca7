use petal::prelude::*;

pub fn mistake() {
    let _ = transform!(i => i % 2);
}

fn main() {}
