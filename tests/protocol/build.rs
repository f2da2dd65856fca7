//! The executor's source in, the same source on the primitives of `model` out.

use std::{env, fs, path::Path};

const SOURCE: &str = "../../petal-runtime/src/backend/native";

fn main() {
    let module = |name: &str| {
        let path = format!("{SOURCE}/{name}.rs");
        println!("cargo::rerun-if-changed={path}");
        let source = fs::read_to_string(path).unwrap();
        format!("mod {name} {{ {source} use crate::model::{{parking_lot, rayon, std}}; }}\n")
    };
    let path = Path::new(&env::var("OUT_DIR").unwrap()).join("executor.rs");
    fs::write(path, ["board", "workers"].map(module).concat()).unwrap();
}
