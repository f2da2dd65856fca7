use petal::prelude::*;

pub fn mistake(n: usize) {
    let _ = transform!(i => usize::min(i, n));
}

fn main() {}
