//! `.npy` and `.npz` files: those that NumPy wrote, those that Petal writes, and damaged ones.

mod damaged;
mod reading;
mod writing;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

/// A file written by `fixtures/make.py`.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

#[track_caller]
fn assert_fails(result: petal::Result<impl Debug>, phrases: &[&str]) {
    let message = result.expect_err("this should fail").to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is missing from: {message}");
    }
}
