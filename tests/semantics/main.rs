//! What each operation means: worked examples, the rules for edge cases, and the errors.

mod closures;
mod combining;
mod convergence;
mod costs;
mod elementwise;
mod errors;
mod evaluation;
mod evaluator;
mod reducing;
mod reshaping;

use std::fmt::Debug;

use petal::prelude::*;

const A: [[i32; 2]; 2] = [[1, 2], [3, 4]];

/// Runs `work` on a back end that compares all the others, with their checkers on.
fn compared<R>(work: impl FnOnce() -> R) -> R {
    with_backend(&Backend::testing(Backend::available()).debug(true), work)
}

/// Asserts that every back end computes `array` to the dimensions and elements of `expected`.
#[track_caller]
fn check<T: Element + PartialEq + Debug>(array: LazyArray<T>, expected: impl IntoLazy<Elem = T>) {
    let (found, expected) = compared(|| compute((array, lazy(expected)))).unwrap();
    assert_eq!(found, expected);
}

/// Asserts that building `array` failed, with a message that has each of `words`.
#[track_caller]
fn fails<T>(array: LazyArray<T>, words: &[&str]) {
    mentions(array.check(), words);
}

#[track_caller]
fn mentions<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("this must fail").to_string();
    for word in words {
        assert!(message.contains(word), "{word:?} is not in {message:?}");
    }
}

/// The message with which `work` panics.
#[track_caller]
fn panic_message<R>(work: impl FnOnce() -> R) -> String {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    let payload = outcome.err().expect("this must panic");
    let literal = payload.downcast_ref::<&str>().map(ToString::to_string);
    literal.or_else(|| payload.downcast_ref::<String>().cloned()).expect("the payload is text")
}

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}
