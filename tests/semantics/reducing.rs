//! Reductions and sorting.

use petal::prelude::*;

use crate::{A, check, fails, pool};

#[test]
fn reduce_removes_the_first_axis() {
    check(lazy([1, 2, 3, 4]).reduce(|a, b| a + b), 10);
    check(lazy(A).reduce(|a, b| a + b), [4, 6]);
    check(lazy([7]).reduce(|_, _| unreachable!()), 7);
    let a = lazy([5, 2, 7, 1, 9]);
    let greater = |low: (i32, i64), high: (i32, i64)| if low.0 > high.0 { low } else { high };
    let (value, index) = zip((&a, indices(&a, 0))).reduce(greater).unzip();
    check(value, 9);
    check(index, 4);
}

#[test]
fn multireduce_repeats_it() {
    let sum = |count| lazy(A).multireduce(count, |a, b| a + b);
    check(sum(0), A);
    check(sum(1), [4, 6]);
    check(sum(2), 10);
    fails(sum(3), &["no axis 2", "rank 2"]);
}

#[test]
fn a_reduction_needs_an_element() {
    fails(lazy(1).reduce(|a, b| a + b), &["no axis"]);
    fails(zeros::<i32>([0, 2]).reduce(|a, b| a + b), &["is empty"]);
    fails(zeros::<i32>([0]).tree_reduce(|a, b| a + b), &["is empty"]);
    check(zeros::<i32>([2, 0]).reduce(|a, b| a + b), Vec::new());
    check(zeros::<i32>([3, 0]).tree_reduce(|a, b| a + b), Vec::new());
}

#[test]
fn the_tree_halves_the_axis() {
    check(lazy([1, 2, 3, 4, 5]).reduce(|a, b| a - b), -3);
    check(lazy([1, 2, 3, 4, 5]).tree_reduce(|a, b| a - b), -3);
    let letters = lazy(["a", "b", "c", "d", "e"].map(String::from));
    check(letters.reduce(|a, b| format!("({a}{b})")), "(((ab)c)(de))".to_owned());
}

/// Depends on the place of every element in the tree.
fn mix(low: i64, high: i64) -> i64 {
    low.wrapping_mul(3).wrapping_add(high.wrapping_mul(7))
}

fn halved(elements: &[i64]) -> i64 {
    match elements.split_at(elements.len().div_ceil(2)) {
        ([only], []) => *only,
        (low, high) => mix(halved(low), halved(high)),
    }
}

/// A matrix, and the reduction of each of its columns.
fn matrix(height: usize, width: usize) -> (LazyArray<i64>, Vec<i64>) {
    let elements = ndarray::Array2::from_shape_fn((height, width), |(i, j)| (i * i + j) as i64);
    let columns = elements.columns().into_iter().map(|column| halved(&column.to_vec())).collect();
    (lazy(elements), columns)
}

#[test]
fn tree_reduce_follows_the_same_tree_with_one_call_for_each_level() {
    for height in (1..=33).chain([100, 1001, 2049, 4095, 5003, 8191]) {
        let (x, expected) = matrix(height, 2);
        let calls = std::cell::Cell::new(0);
        let reduced = x.reshape(transform!(i => 2 * i - 5)).tree_reduce(|low, high| {
            calls.set(calls.get() + 1);
            low * 3 + high * 7
        });
        assert_eq!(calls.get(), height.next_power_of_two().ilog2());
        check(reduced, expected);
    }
}

#[test]
fn a_deep_tree_differentiates() {
    let x = lazy(vec![1.0f64; 2051]);
    let total = x.tree_reduce(|low, high| low - high);
    let [slopes] = compute([grad(&total, &x)]).unwrap();
    // The tree is linear, so each slope is the sign that its element gets.
    let weighted =
        slopes.to_vec().iter().zip(0..).map(|(sign, at)| sign * f64::from(at)).sum::<f64>();
    check(indices(&x, 0).cast::<f64>().reduce(|low, high| low - high), weighted);
}

#[test]
fn the_tree_does_not_depend_on_the_threads() {
    for (height, width) in [(100_003, 1), (20_001, 3), (77, 1300), (1, 600)] {
        let (x, expected) = matrix(height, width);
        for threads in [1, 3] {
            let reduced = pool(threads).install(|| x.reduce(mix).compute()).unwrap();
            assert_eq!(reduced.to_vec(), expected);
        }
    }
}

#[test]
fn odd_lengths_keep_the_tree_in_every_layout() {
    let short = (1..=35).flat_map(|height| [1, 3, 9].map(|width| (height, width)));
    for (height, width) in short.chain([(4099, 7), (4099, 17), (40_001, 2), (19, 4099)]) {
        let (x, expected) = matrix(height, width);
        let rows = x.transpose().compute().unwrap();
        let by_columns = ndarray::Array2::from_shape_vec((width, height), rows.to_vec()).unwrap();
        let by_columns = lazy(by_columns.reversed_axes());
        let number = |text: String| text.parse::<i64>().unwrap();
        let texts =
            x.map(|it| it.to_string()).reduce(move |a, b| mix(number(a), number(b)).to_string());
        for reduced in [x.reduce(mix), by_columns.reduce(mix), texts.map(number)] {
            assert_eq!(reduced.compute().unwrap().to_vec(), expected, "{height} by {width}");
        }
    }
}

#[test]
fn built_in_reductions_take_all_axes_or_some() {
    let a = lazy(A);
    check(a.sum(), 10);
    check(a.sum_axis(1), [3, 7]);
    check(a.product_axis(0), [3, 8]);
    check(a.max_axes([1, 0]), 4);
    check(a.min_axes([]), A);
    check(lazy(5).sum(), 5);
    check(a.gt(1).all_axis(1), [false, true]);
    check(a.gt(3).any(), true);
    check(a.gt(3).max_axis(0), [false, true]);
    let x = a.cast::<f64>();
    check(x.mean(), 2.5);
    check(x.var(0), 1.25);
    check((&x + 1e9).var_axis(0, 1), [2.0, 2.0]);
    let z = x.complex(1.0);
    check(z.sum(), Complex::new(10.0, 4.0));
    check(z.mean_axis(0), [Complex::new(2.0, 1.0), Complex::new(3.0, 1.0)]);
    check(z.product_axis(1), [Complex::new(1.0, 3.0), Complex::new(11.0, 7.0)]);
    fails(a.sum_axis(2), &["no axis 2"]);
    fails(a.sum_axes([0, 0]), &["listed twice"]);
}

#[test]
fn an_empty_reduction_gives_its_identity_or_fails() {
    let empty = zeros::<f64>([0, 4]);
    check(empty.sum_axis(1), Vec::new());
    check(empty.sum_axis(0), [0.0; 4]);
    check(empty.product(), 1.0);
    check(empty.complex(0.0).product(), Complex::new(1.0, 0.0));
    check(empty.gt(0.0).all(), true);
    check(empty.gt(0.0).any(), false);
    check(empty.mean().is_nan(), true);
    check(empty.max_axis(1), Vec::new());
    fails(empty.max(), &["no greatest element"]);
    fails(empty.argmin_axis(0), &["no least element"]);
}

#[test]
fn nan_is_the_extreme_and_the_first_index_wins() {
    let x = lazy([2.0, f64::NAN, 9.0, f64::NAN]);
    check(x.max().is_nan() & x.min().is_nan(), true);
    check(x.argmax_axis(0), 1);
    check(x.argmin_axis(0), 1);
    check(lazy([4, 9, 9]).argmax_axis(0), 1);
    check(lazy([f64::NEG_INFINITY; 2]).argmax_axis(0), 0);
    let y = lazy([[1, 2, 8], [8, 0, 8]]).rearrange(shape!(~ 5 7 ~ -4 2 2));
    check(y.argmin_axis(1), [-4, -2]);
    check(stack_new_axis(0, y.argmax_axes([0, 1])), [5, 0]);
}

#[test]
fn sort_orders_each_column() {
    check(lazy([1, 3, 7, 5, 0, 6, 4, 9, 8, 2]).sort(), Vec::from_iter(0..10));
    let square = lazy([[9, 8, 7], [6, 5, 4], [3, 2, 1]]);
    check(square.sort_by(|a, b| a < b), [[3, 2, 1], [6, 5, 4], [9, 8, 7]]);
    check(lazy([[1, 4], [3, 2]]).sort_by(|a: i32, b| b.cmp(&a)), [[3, 4], [1, 2]]);
    check(lazy([f64::NAN, 2.0, -1.0]).sort().slices(0, 0..2), [-1.0, 2.0]);
    assert_eq!(*indices(shape!(~ 3 9 2), 0).sort().shape(), shape!(~ 3 9 2));
    fails(lazy(1).sort(), &["no axis 0"]);
}

#[test]
fn sort_takes_any_element() {
    let text = lazy(Vec::from_iter("Sphinx of black quartz, judge my vow.".chars()));
    let sorted = text.sort_by(|a, b| a.to_ascii_lowercase() < b.to_ascii_lowercase());
    check(sorted, Vec::from_iter("      ,.aabcdefghijklmnoopqrStuuvwxyz".chars()));
}
