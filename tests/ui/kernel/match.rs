use petal::prelude::*;

pub fn mistake(key: LazyArray<i32>) {
    let _ = lazy_kernel!(i => match key[i] { 0 => 1.0, _ => 2.0 });
}

fn main() {}
