use petal::prelude::*;

pub fn mistake(key: LazyArray<i32>) {
    let _ = lazy_kernel!(i => key[i].sqrt());
}

fn main() {}
