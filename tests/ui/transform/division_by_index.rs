use petal::prelude::*;

pub fn mistake() {
    let _ = transform!(i => 1 / i);
}

fn main() {}
