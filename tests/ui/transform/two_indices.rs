use petal::prelude::*;

pub fn mistake() {
    let _ = transform!(i j => i + j);
}

fn main() {}
