//! Rust closures and elements that own memory.

use std::sync::Arc;

use petal::prelude::*;

use crate::{A, check, mentions, panic_message};

#[test]
fn a_closure_may_have_several_inputs_and_results() {
    let floor_div_mod = |(a, b): (i32, i32)| (a.div_euclid(b), a.rem_euclid(b));
    let (quotient, rest) = zip(([2, 3], A)).map(floor_div_mod).unzip();
    check(quotient, [[2, 1], [1, 0]]);
    check(rest, [[0, 0], [0, 3]]);
    let (first, second, third) = lazy([(1, 2, 3), (4, 5, 6)]).unzip();
    check(stack_new_axis(0, [first, second, third]), [[1, 4], [2, 5], [3, 6]]);
    check(lazy(zip(([1, 2], 'x'))), [(1, 'x'), (2, 'x')]);
}

#[test]
fn closures_from_one_line_keep_their_own_captures() {
    let scaled = |factor: i32| lazy([1, 2]).map(move |element| element * factor);
    check(stack(0, [scaled(2), scaled(5)]), [2, 4, 5, 10]);
}

#[test]
fn any_element_can_be_moved() {
    let words = lazy(A).map(|number| number.to_string());
    let moved = words.transpose().reverse(0).pad(1, 1, 0, "-".to_owned()).reshape(flatten());
    check(moved, ["-", "2", "4", "-", "1", "3"].map(String::from));
    check(full([2], 'x').map(|_| ()), [(), ()]);
}

#[test]
fn a_closure_may_itself_compute() {
    let total = |count: usize| indices([count], 0).sum().item().unwrap();
    check(lazy([3usize, 5]).map(total), [3, 10]);
}

#[test]
fn custom_sees_whole_arrays() {
    let a = lazy(A);
    check(a.custom([2, 2], |a| a.t().to_owned()), [[1, 3], [2, 4]]);
    check(custom(vec![&a, &(&a * 2)], [2], |list| vec![list[0].sum(), list[1].sum()]), [10, 20]);
    mentions(a.custom([3], |_| vec![0u8]).compute(), &["[1]", "[3]", file!()]);
}

/// Counts its live instances in the reference count, which a second drop would take too low.
#[derive(Clone)]
struct Tracked {
    number: i64,
    alive: Arc<()>,
}

impl Element for Tracked {}

const LEN: i64 = 10_003;

/// Runs `work` on each back end with an array of tracked elements, and checks that none leaks.
fn with_tracked(work: impl Fn(LazyArray<Tracked>)) {
    for backend in Backend::available() {
        // Spare references keep the count readable even if some elements are dropped twice.
        let spare = Vec::from_iter(std::iter::repeat_n(Arc::new(()), LEN as usize));
        let alive = spare[0].clone();
        let array =
            indices([LEN as usize], 0).map(move |number| Tracked { number, alive: alive.clone() });
        with_backend(&backend.debug(true), || work(array));
        assert_eq!(Arc::strong_count(&spare[0]), spare.len(), "{backend:?}");
    }
}

#[test]
fn elements_are_dropped_exactly_once() {
    with_tracked(|array| {
        let (left, right) = array.roll(0, 7).map(|element| (element.clone(), element)).unzip();
        let sorted = left.overwrite(right.slices(0, 5..90)).sort_by(|a, b| a.number > b.number);
        let first = sorted.reduce(|low, _| low).item().unwrap();
        assert_eq!(first.number, LEN - 1);
        assert!(Arc::strong_count(&first.alive) > 1);
    });
}

#[test]
fn a_panic_reaches_the_caller_and_leaks_nothing() {
    fn refuse(element: Tracked) -> Tracked {
        assert!(element.number != 7000, "element 7000 is refused");
        element
    }
    with_tracked(|array| {
        let failing = [
            array.map(refuse),
            array.reduce(|low, high| refuse(if low.number > 6999 { low } else { high })),
            array.reverse(0).sort_by(|a, b| refuse(a).number < refuse(b).number),
        ];
        for failing in failing {
            assert_eq!(panic_message(|| failing.compute()), "element 7000 is refused");
        }
        assert_eq!(array.map(|element| element.number).sum().item().unwrap(), LEN * (LEN - 1) / 2);
    });
}
