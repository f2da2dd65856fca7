//! Computes that share a pool with the caller's own work.

use std::{
    panic,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use petal::prelude::*;
use rayon::prelude::*;

use crate::on_threads;

fn count(n: usize) -> LazyArray<i64> {
    indices(shape!(~ n), 0)
}

#[test]
fn many_tasks_of_a_small_pool_share_a_lazy_input() {
    let shared = count(200_000) * 3;
    let last = |k: i64| (&shared + k).compute().unwrap()[[199_999]];
    let lasts: Vec<i64> = on_threads(2, || (0..100).into_par_iter().map(last).collect());
    assert!(lasts.into_iter().eq(599_997..599_997 + 100));
}

#[test]
fn a_compute_does_not_wait_for_a_busy_pool() {
    let (sum, is_done) = (|| count(100_000).sum().item().unwrap(), AtomicBool::new(false));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    pool.broadcast(|thread| match thread.index() {
        0 => {
            let all_right = (0..300).all(|_| sum() == 4_999_950_000);
            is_done.store(true, Relaxed);
            assert!(all_right);
        }
        _ => {
            while !is_done.load(Relaxed) {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
    });
}

#[test]
fn a_closure_may_compute() {
    let inner = |k: i64| if k % 5000 == 0 { (count(100_000) + k).max().item().unwrap() } else { 0 };
    let sum = on_threads(3, || count(50_000).map(inner).sum().item().unwrap());
    assert_eq!(sum, 10 * 99_999 + 225_000);
}

#[test]
fn a_panic_on_any_worker_reaches_the_caller() {
    for guilty in [0, 500_000, 999_999] {
        let x = count(1_000_000).map(move |k| if k == guilty { panic!("at {k}") } else { k });
        let payload = panic::catch_unwind(panic::AssertUnwindSafe(|| x.compute())).unwrap_err();
        assert_eq!(payload.downcast_ref::<String>(), Some(&format!("at {guilty}")));
        assert_eq!(count(1_000_000).sum().item().unwrap(), 499_999_500_000);
    }
}

#[test]
fn a_fault_in_one_shard_is_an_error_and_no_closure_sees_it() {
    let quotient = 12 / (count(100_000) - 77_777);
    let error = quotient.map(|it| it).compute().unwrap_err();
    assert!(matches!(error, Error::DivisionByZero { .. }), "{error}");
    let tripled = (count(100_000) * 3 + 1) / (count(100_000) - 77_777).ne(0).cast::<i64>();
    assert!(tripled.map(|it| assert_ne!(it, 0)).compute().is_err());
}
