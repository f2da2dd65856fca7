//! Runs the conformance corpus through the public API, on every back end that this machine has.
//!
//! Each line of a case file is `{"id": .., "op": expression, "expect": ..}`. An expectation is
//! `{"shape": .., "data": ..}` for an array, `{"value": ..}` for the algebra of indices, or
//! `{"error": true}` if building must fail. `cases.jsonl` holds the answers of Petalisp, and
//! `resolved.jsonl` those of a naive model, for empty arrays and sorting on any range.
//! `PETAL_CASES=FILE` runs that file instead.

mod algebra;
mod arrays;
mod judge;
mod literals;

use std::{env, fs};

use arrays::Spelling;
use petal::prelude::*;
use serde_json::{Value as Json, json};

fn failures(cases: &str) -> Vec<String> {
    let backends: Vec<_> = Backend::available().iter().map(|backend| backend.debug(true)).collect();
    judge::failures(cases, &backends, &[Spelling::Compiled, Spelling::Closures])
}

#[test]
fn every_case_meets_its_expectation() {
    let cases = match env::var_os("PETAL_CASES") {
        Some(path) => fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display())),
        None => judge::CASES.to_owned(),
    };
    assert!(!cases.trim().is_empty(), "there are no cases");
    let (failures, count) = (failures(&cases), cases.lines().count());
    assert!(failures.is_empty(), "{} of {count} failed:\n{}", failures.len(), failures.join("\n"));
    println!("{count} cases passed");
}

#[test]
fn wrong_expectations_and_unknown_operations_fail() {
    let passes = |op: Json, expect: Json| {
        failures(&json!({"id": "t", "op": op, "expect": expect}).to_string()).is_empty()
    };
    let index = json!(["index", [[1, 3, 1]], 0]);
    assert!(passes(index.clone(), json!({"shape": [[1, 3, 1]], "data": [1, 2]})));
    assert!(!passes(index.clone(), json!({"shape": [[1, 3, 1]], "data": [1, 3]})));
    assert!(!passes(index.clone(), json!({"shape": [[0, 2, 1]], "data": [1, 2]})));
    assert!(!passes(index, json!({"error": true})));
    assert!(!passes(json!(["range", [0, 5, 1]]), json!({"value": [0, 4, 1]})));
    assert!(!passes(json!(["fuse", ["index", [], 0], ["shuffle"]]), json!({"error": true})));
}
