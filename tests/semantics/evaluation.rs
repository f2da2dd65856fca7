//! Computing, now and in the background; unknowns; substitution; back ends.

use std::{
    pin::pin,
    sync::{
        Arc, Barrier,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, Wake},
    thread,
};

use ndarray::{arr0, array};
use petal::prelude::*;

use crate::{A, check, fails, mentions, panic_message, pool};

/// The same array, and how many of its elements have been computed.
pub fn counted<T: Element>(array: &LazyArray<T>, count: &Arc<AtomicUsize>) -> LazyArray<T> {
    let count = count.clone();
    array.map(move |element| {
        count.fetch_add(1, Ordering::Relaxed);
        element
    })
}

#[test]
fn results_come_in_the_arrangement_of_the_arguments() -> Result<()> {
    assert_eq!(lazy([1, 2, 3]).compute()?, array![1, 2, 3]);
    assert_eq!((lazy(5).item()?, lazy(arr0(42)).item()?), (5, 42));
    let (list, five, text) = compute((lazy([1, 2, 3]), 5i32, &lazy("x")))?;
    assert_eq!((list.to_vec(), five[[]], text[[]]), (vec![1, 2, 3], 5, "x"));
    let results =
        compute(vec![lazy([3, 4]) + 2, lazy(A).reshape(transform!(i j => j i)), lazy(2)])?;
    assert_eq!(results[0], array![5, 6]);
    assert_eq!(results[1].as_slice(), Some(&[1, 3, 2, 4][..]));
    assert_eq!(results[2], arr0(2));
    assert!(compute(Vec::<LazyArray<u8>>::new())?.is_empty());
    let twice = lazy([1]) * 2;
    assert_eq!(compute([&twice, &twice])?.map(Array::into_vec), [[2], [2]]);
    Ok(())
}

#[test]
fn a_computed_array_keeps_its_shape_and_drops_its_recipe() -> Result<()> {
    let count = Arc::default();
    let x = counted(&indices(shape!(~ 3 9 2), 0), &count);
    let kept = x.persist()?;
    let calls = count.load(Ordering::Relaxed);
    assert_eq!(Arc::strong_count(&count), 1);
    assert_eq!([x.shape(), kept.shape()], [&shape!(~ 3 9 2); 2]);
    check(x + kept, [6, 10, 14]);
    assert_eq!(count.load(Ordering::Relaxed), calls);
    Ok(())
}

#[test]
fn a_deep_graph_needs_no_deep_stack() {
    let work = || {
        let chain = || (0..50_000).fold(lazy([0]), |x, _| x + 1);
        assert!(format!("{:?}", chain()).contains("i32"));
        assert_eq!(chain().compute().unwrap(), array![50_000]);
        let doubled = (0..100).fold(lazy([1.0]), |x, _| &x + &x);
        assert_eq!(doubled.compute().unwrap(), array![2f64.powi(100)]);
    };
    thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

/// An array that cannot be computed until someone else waits at `gate`.
fn gated(gate: &Arc<Barrier>) -> LazyArray<i32> {
    let gate = gate.clone();
    lazy(A).custom([], move |a| {
        gate.wait();
        arr0(a.sum())
    })
}

#[test]
fn a_request_runs_in_the_background_even_of_one_thread() {
    pool(1).install(|| {
        let gate = Arc::new(Barrier::new(2));
        let total = gated(&gate);
        let request = with_backend(&Backend::portable(), || compute_async((&total, &total + 1)));
        assert!(!request.is_complete());
        gate.wait();
        let (first, second) = request.wait().unwrap();
        assert!(request.is_complete());
        assert_eq!((first[[]], second[[]], total.item().unwrap()), (10, 11, 10));
        let nested = lazy(1).map(|x| (lazy(x) + 1).compute_async().wait().unwrap()[[]]);
        assert_eq!(nested.compute_async().wait().unwrap()[[]], 2);
    });
}

#[test]
fn a_request_is_a_future() {
    struct Notify(std::sync::mpsc::Sender<()>);

    impl Wake for Notify {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    let (gate, (sender, woken)) = (Arc::new(Barrier::new(2)), std::sync::mpsc::channel());
    let waker = Arc::new(Notify(sender)).into();
    let mut request = pin!(with_backend(&Backend::portable(), || gated(&gate).compute_async()));
    let mut poll = || request.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending());
    gate.wait();
    woken.recv().unwrap();
    assert!(matches!(poll(), Poll::Ready(Ok(total)) if total[[]] == 10));
}

#[test]
fn a_failure_reaches_whoever_waits_or_computes() {
    let quotient = lazy([1]) / 0;
    let request = quotient.compute_async();
    mentions(request.wait(), &["division by zero"]);
    mentions(request.wait(), &["division by zero"]);
    mentions(quotient.compute(), &["division by zero"]);
    mentions(quotient.slice(4, 0).compute_async().wait(), &["no axis 4"]);
    let request = lazy(1).map(|_| -> u8 { panic!("no luck") }).compute_async();
    assert_eq!(panic_message(|| request.wait()), "no luck");
}

#[test]
fn unknowns_take_part_but_cannot_be_computed() -> Result<()> {
    let (x, k) = (unknown::<f32>(shape!(~ 5 ~ 5)), unknown::<f64>(shape!()));
    assert_eq!((x.shape(), k.shape()), (&shape!(~ 5 ~ 5), &shape!()));
    let y = (&x * &x).cast::<f64>() * &k + [1.0];
    mentions(y.compute(), &["unknown of shape ~ 5 ~ 5", file!()]);
    let found = unknowns(&y)?;
    assert!(found.len() == 2 && found[0].is(&x) && found[1].is(&k) && !found[1].is(&x));
    assert!(found[0].downcast::<f64>().is_none() && found[1].downcast::<f64>().is_some());
    Ok(())
}

#[test]
fn substitution_copies_the_graph() {
    let (x, offset) = (unknown::<i32>([2]), lazy(100));
    let square = x.map(|x| x * x);
    let sum = &square + &offset;
    let (new_square, new_sum) = substitute((&square, &sum), lazy([3, 4]), &x);
    check(substitute(&new_sum, lazy([1, 2]), &new_square), [101, 102]);
    check(substitute(&sum, (lazy([5, 6]), lazy(0)), (&square, &offset)), [5, 6]);
    check(substitute(new_sum, (), ()), [109, 116]);
    mentions(sum.compute(), &["unknown"]);
    fails(substitute(&sum, lazy([1]), &x), &["~ 1", "~ 2"]);
    fails(substitute(&sum, vec![&x], vec![&x, &x]), &["do not pair up"]);
    fails(substitute(&sum, [&x, &x], [&x, &x]), &["listed twice"]);
}

#[test]
fn lost_history_never_changes_a_substitution_silently() -> Result<()> {
    let (x, earlier) = persist((lazy([1]) + 2, lazy([5]) * 2))?;
    let square = &x * &x;
    check(substitute(&square + &earlier, lazy([4]), &x), [26]);
    square.compute()?;
    fails(substitute(&square + &x, lazy([4]), &x), &["lost its history", file!()]);
    check(substitute(&earlier + &x, lazy([4]), &x), [14]);
    Ok(())
}

#[test]
fn a_back_end_lasts_for_its_scope() -> Result<()> {
    let current = || Backend::current().unwrap().name();
    let outer = current();
    with_backend(&Backend::named("reference")?, || {
        assert_eq!(with_backend(&Backend::portable(), current), "portable");
        panic_message(|| with_backend(&Backend::portable(), || panic!("leaving")));
        assert_eq!(current(), "reference");
    });
    assert_eq!(current(), outer);
    Ok(())
}

#[test]
fn the_testing_back_end_reports_a_disagreement() {
    let turn = AtomicUsize::new(0);
    let impure = lazy([0]).map(move |_| turn.fetch_add(1, Ordering::Relaxed) as f64);
    let both = Backend::testing([Backend::reference(), Backend::portable()]);
    let outcome = with_backend(&both, || impure.compute());
    mentions(outcome, &["reference and portable disagree", "is 0.0 in one and 1.0"]);
}

/// The default is read once in a process, so this test runs itself again for each setting.
#[test]
fn the_environment_chooses_the_default_back_end() {
    const EXPECTED: &str = "PETAL_TEST_EXPECTS";
    if let Ok(expected) = std::env::var(EXPECTED) {
        let outcome = (lazy(1) + 1).item().and_then(|_| Backend::current());
        let found = outcome.map_or_else(|error| error.to_string(), |backend| backend.name().into());
        return assert!(found.starts_with(&expected), "{found}");
    }
    let foreign = if cfg!(target_arch = "aarch64") { "avx2" } else { "neon" };
    let refused = &*format!("PETAL_BACKEND: the back end `{foreign}` needs instructions");
    for (name, expected) in
        [("reference", "reference"), ("portable", "portable"), (foreign, refused)]
    {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.arg("the_environment_chooses");
        command.envs([("PETAL_BACKEND", name), ("PETAL_DEBUG", "1"), (EXPECTED, expected)]);
        let report = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert!(report.contains(" 1 passed"), "{report}");
    }
}
