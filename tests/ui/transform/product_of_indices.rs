use petal::prelude::*;

pub fn mistake() {
    let _ = transform!(i j => i * j, j);
}

fn main() {}
