use petal::prelude::*;

pub fn mistake() {
    let _ = transform!(i => i / 0);
}

fn main() {}
