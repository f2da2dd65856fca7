//! Runs cases: lines of JSON and some back ends in, the cases that fail out.

use std::panic;

use petal::prelude::*;
use serde_json::{Value as Json, json};

use crate::{
    algebra,
    arrays::{self, Spelling},
    literals::{self, Reader},
};

/// Every case of the corpus.
pub const CASES: &str = concat!(include_str!("cases.jsonl"), include_str!("resolved.jsonl"));

/// What a case comes to, written as its expectation would be.
fn outcome(expression: &Json, spelling: Spelling) -> Json {
    let mut reader = Reader::default();
    if let Some(value) = algebra::evaluate(&mut reader, expression) {
        return if reader.has_failed { json!({"error": true}) } else { json!({"value": value}) };
    }
    let array = arrays::build(&mut reader, expression, spelling);
    if reader.has_failed {
        return json!({"error": true});
    }
    let data = array.compute().expect("an array that was built computes");
    assert_eq!(data.shape(), &array.dimensions()[..]);
    json!({"shape": literals::shape_json(array.shape()), "data": data.to_vec()})
}

/// One line for each case that does not meet its expectation. A malformed case never does.
pub fn failures(cases: &str, backends: &[Backend], spellings: &[Spelling]) -> Vec<String> {
    let failure = |line: &str| {
        let case: Json = serde_json::from_str(line).expect("each line is JSON");
        let (id, expected) = (&case["id"], &case["expect"]);
        for backend in backends {
            for &spelling in spellings {
                let run = || with_backend(backend, || outcome(&case["op"], spelling));
                let found = panic::catch_unwind(panic::AssertUnwindSafe(run));
                let found = found.unwrap_or_else(|_| json!("a panic"));
                if found != *expected {
                    return Some(format!(
                        "{id}, {backend:?}, {spelling:?}: {found}, not {expected}"
                    ));
                }
            }
        }
        None
    };
    cases.lines().filter(|line| !line.trim().is_empty()).filter_map(failure).collect()
}
