use petal::prelude::*;

pub fn mistake(flags: LazyArray<bool>) {
    let _ = lazy_kernel!(sum(i => flags[i]));
}

fn main() {}
