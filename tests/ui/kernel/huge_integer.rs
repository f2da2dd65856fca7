use petal::prelude::*;

pub fn mistake(key: LazyArray<i32>) {
    let _ = lazy_kernel!(key + 0x1_0000_0000_0000_0000_0000_0000_0000_0000);
}

fn main() {}
