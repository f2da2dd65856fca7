use petal::prelude::*;

pub fn mistake() {
    let _ = lazy_kernel!(__petal_reduction!());
}

fn main() {}
