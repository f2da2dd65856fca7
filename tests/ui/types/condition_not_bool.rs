use petal::prelude::*;

pub fn mistake(key: LazyArray<i32>) {
    let _ = lazy_kernel!(i => if key[i] { 1.0 } else { 0.0 });
}

fn main() {}
