//! Divisions by zero and bad keys, which count only where they reach a result.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use petal::prelude::*;

use crate::{agreed, elements, mentions};

/// The error of an array, which every back end must give word for word.
#[track_caller]
fn error<T: Element + std::fmt::Debug>(array: &LazyArray<T>) -> Error {
    let on = |backend: &Backend| with_backend(backend, || array.compute()).unwrap_err();
    let errors: Vec<Error> = Backend::available().iter().map(on).collect();
    assert!(errors.iter().all(|it| it.to_string() == errors[0].to_string()), "{errors:?}");
    errors[0].clone()
}

#[test]
fn a_loop_fails_only_on_state_that_a_result_needs() {
    let divisor = lazy(vec![1, 0, 2]);
    let run = |steps| {
        iterate(steps, (lazy(vec![0; 3]), lazy(vec![8; 3]), lazy(vec![8; 3])), |(a, _, c)| {
            (a + 1, c.clone(), c / &divisor)
        })
    };
    for steps in [2, 200] {
        assert_eq!(agreed(run(steps).0), [steps as i32; 3]);
        assert_eq!(agreed(run(steps).2.slice(0, 0)), [8]);
        assert!(matches!(error(&run(steps).1), Error::DivisionByZero { .. }));
    }
    assert_eq!(agreed(run(1).1), [8; 3]);
}

#[test]
fn a_fault_may_enter_a_loop_and_leave_it_again() {
    let first = lazy(vec![6, 6]) / lazy(vec![0, 3]);
    assert_eq!(agreed(iterate(70, &first, |x| x.gather(0, vec![1, 1]) + 1)), [72, 72]);
    let rows = lazy([[6, 6], [6, 6]]) / lazy([[1, 2], [0, 3]]);
    let sums = || scan(0, lazy(vec![0, 0]), &rows, |sum, row| sum + row);
    assert_eq!(agreed(sums().slice(1, 1)), [3, 5]);
    assert_eq!(agreed(sums().slice(0, 0)), [6, 3]);
    error(&sums());
    let quotients = || iterate_collect(100, lazy(0i64), |t, x| (x, 100 / (t - 80))).1;
    assert_eq!(agreed(quotients().slice(0, 90)), [10]);
    error(&quotients().sum());
    let nested = iterate(3, &first, |x| iterate(2, x, |x| x + &first));
    assert_eq!(agreed(nested.slice(0, 1)), [14]);
}

#[test]
fn the_first_bad_key_is_the_error() {
    let table = lazy(vec![1.0, 2.0, 3.0]);
    for bad in [7, -5, i64::MAX, i64::MIN] {
        let picked = table.gather(0, [vec![0; 20], vec![bad, 4, 99], vec![1; 20]].concat());
        for array in [picked.clone(), picked.sum(), picked.sort(), picked.map(|x: f64| x)] {
            assert!(matches!(error(&array), Error::OutOfRange { index, .. } if index == bad));
        }
    }
}

#[test]
fn a_closure_is_not_called_on_a_faulty_element() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let divisor = lazy(vec![0, 1, 2, 0, 0, 3, 0]);
    let double = |x: i32| {
        CALLS.fetch_add(1, Relaxed);
        2 * x
    };
    let doubled = select(divisor.ne(0), (6i32 / &divisor).map(double), -1);
    assert_eq!((elements(doubled), CALLS.load(Relaxed)), (vec![-1, 12, 6, -1, -1, 4, -1], 3));
    let lengths = (60i32 / &divisor).map(|x: i32| x.to_string()).map(|text| text.len() as i32);
    assert_eq!(agreed(select(divisor.ne(0), lengths, -1)), [-1, 2, 2, -1, -1, 2, -1]);
}

/// The fault is in one sum of 2^24 quotients.
#[test]
fn a_large_program_settles_its_faults_in_fused_loops() {
    const LEN: i32 = 1 << 12;
    let numbers = lazy((0..LEN).collect::<Vec<_>>());
    let sums = || lazy_kernel!(i => sum(j => numbers[j] / numbers[i]));
    let first = elements(select(numbers.ne(0), sums(), -1));
    assert_eq!(first[..2], [-1, LEN * (LEN - 1) / 2]);
    mentions(sums().compute(), &["division by zero", file!()]);
}

/// Shadows are read as these are: once for a place, and once for what lies there.
#[test]
fn a_vast_array_that_two_full_reductions_read_is_not_stored() {
    let x = lazy(vec![1.0f64; 100_000]);
    let pairs = lazy_kernel!(i j => (x[i] - x[j]).exp().sin());
    let plan = format!("{:#}", explain((&pairs - pairs.max()).sum()));
    assert!(!plan.contains("[100000, 100000]"), "{plan}");
}
