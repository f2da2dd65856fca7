//! Every diagnostic of the macros: one mistake in each file, and the one error that it must give.
//!
//! The cases in `types` are errors of rustc in the macros' words, so their text also depends on the
//! version of rustc. After a change, run with `TRYBUILD=overwrite` and read the difference.

#[test]
fn one_mistake_gives_one_error() {
    trybuild::TestCases::new().compile_fail("tests/ui/*/*.rs");
}
