use petal::prelude::*;

pub fn mistake(n: usize) {
    let _ = transform!(i => i as usize + n);
}

fn main() {}
