use petal::prelude::*;

pub fn mistake(key: LazyArray<i32>) {
    let _ = lazy_kernel!(i => key[i] + 0.5);
}

fn main() {}
