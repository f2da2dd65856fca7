use petal::prelude::*;

pub fn mistake() {
    let _ = transform!(i i => i);
}

fn main() {}
