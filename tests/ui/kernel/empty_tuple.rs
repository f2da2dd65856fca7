use petal::prelude::*;

pub fn mistake() {
    let _ = lazy_kernel!(());
}

fn main() {}
