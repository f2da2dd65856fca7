use petal::prelude::*;

pub fn mistake(names: LazyArray<String>) {
    let _ = lazy_kernel!(i => names[i]);
}

fn main() {}
