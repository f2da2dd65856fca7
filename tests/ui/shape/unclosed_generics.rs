use petal::prelude::*;

pub fn mistake() {
    let _ = shape!(~ size_of::<u8);
}

fn main() {}
