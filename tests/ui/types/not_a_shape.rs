use petal::prelude::*;

pub fn mistake(n: usize) {
    let _ = lazy_kernel!(i in n => i);
}

fn main() {}
