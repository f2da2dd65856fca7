//! `iterate`, `iterate_collect` and `scan`, against plain loops.

use petal::{ndarray::Array2, prelude::*};

fn elements<T: Element>(array: &LazyArray<T>) -> Vec<T> {
    array.compute().unwrap().iter().cloned().collect()
}

fn on_each_backend(test: impl Fn()) {
    test();
    with_backend(&Backend::reference(), test);
}

fn smooth(u: &LazyArray<f64>) -> LazyArray<f64> {
    let inner = shape!(~ 1, u.size() - 1);
    let shifted = |by: i64| u.reshape(transform!(i => i + by)).crop(&inner);
    u.overwrite((shifted(1) + shifted(-1)) * 0.5)
}

#[test]
fn iterate_gives_the_bits_of_a_for_loop() {
    on_each_backend(|| {
        let start = lazy((0..37).map(|i| f64::from(i * i % 11)).collect::<Vec<_>>());
        for steps in [0, 1, 63, 64, 65, 150] {
            let unrolled = (0..steps).fold(start.clone(), |u, _| smooth(&u));
            assert_eq!(elements(&iterate(steps, &start, |u| smooth(&u))), elements(&unrolled));
        }
    });
}

#[test]
fn states_may_swap_repeat_and_be_lists() {
    on_each_backend(|| {
        let turned =
            iterate(100, vec![1i32, 2, 3], |s| vec![s[1].clone(), s[2].clone(), s[0].clone()]);
        assert_eq!(turned.iter().flat_map(elements).collect::<Vec<_>>(), [2, 3, 1]);
        let fixed = lazy(7);
        let (a, b) = iterate(3, (&fixed, &fixed), |(a, _)| (&a + &fixed, fixed.clone()));
        assert_eq!((a.item().unwrap(), b.item().unwrap()), (28, 7));
    });
}

#[test]
fn collected_values_gain_the_step_as_axis_0() {
    on_each_backend(|| {
        let (total, (before, steps)) =
            iterate_collect(70, lazy(vec![0i64, 100]), |t, sum| (&sum + &t, (sum, t)));
        assert_eq!(elements(&total), [2415, 2515]);
        assert_eq!(before.shape(), &shape!(~ 70 ~ 2));
        assert_eq!(elements(&before)[6..10], [3, 103, 6, 106]);
        assert_eq!(elements(&steps), (0..70).collect::<Vec<_>>());
        let (_, none) = iterate_collect(0, lazy(vec![1, 2]), |_, x| (x.clone(), x));
        assert_eq!(none.compute().unwrap().shape(), [0, 2]);
    });
}

#[test]
fn inner_loops_capture_the_outer_state() {
    on_each_backend(|| {
        let (power, _) = iterate_collect(4, 1i64, |t, x| (iterate(3, &t, |sum| sum + &x), ()));
        assert_eq!(power.item().unwrap(), (0..4).fold(1, |x, t| t + 3 * x));
    });
}

#[test]
fn plans_do_not_grow_with_the_step_count() {
    let start = lazy(vec![1.0; 91]);
    let before = petal_runtime::backend::plans_made();
    assert_eq!(elements(&iterate(20_000, &start, |u| smooth(&u))), [1.0; 91]);
    assert!(petal_runtime::backend::plans_made() - before <= 3);
}

#[test]
fn a_state_that_changes_is_an_error() {
    let shrunk = iterate(2, lazy(vec![1, 2, 3]), |x| x.crop(shape!(~ 2)));
    let message = shrunk.check().unwrap_err().to_string();
    assert!(message.contains("~ 3 before") && message.contains(file!()), "{message}");
    let grown = iterate(2, vec![1i32], |list| [list.clone(), list].concat());
    assert!(grown[0].check().unwrap_err().to_string().contains("keep their lengths"));
}

#[test]
fn errors_name_the_line_in_the_body() {
    on_each_backend(|| {
        let line = line!() + 3;
        let counted = iterate(5, (3i32, 0i32), |(left, total)| {
            let left = left - 1;
            let share = 12 / &left;
            (left, total + share)
        });
        let message = counted.1.item().unwrap_err().to_string();
        assert!(message.contains(&format!("{}:{line}:", file!())), "{message}");
    });
}

#[test]
fn scan_keeps_the_range_and_the_place_of_its_axis() {
    on_each_backend(|| {
        let digits = lazy([[1, 2, 3], [4, 5, 6]]).rearrange(shape!(~ 2 ~ 10 16 2));
        let numbers = scan(1, zeros::<i32>(shape!(~ 2)), &digits, |carry, x| carry * 10 + x);
        assert_eq!(numbers.shape(), digits.shape());
        assert_eq!(elements(&numbers), [1, 12, 123, 4, 45, 456]);
        assert!(scan(2, 0i32, &digits, |carry, _| carry).check().is_err());
        assert!(scan(0, 0i32, (&digits, lazy(vec![1])), |carry, _| carry).check().is_err());
    });
}

#[test]
fn scan_solves_a_batch_of_tridiagonal_systems() {
    let (batch, n) = (19, 150);
    let rhs = Array2::from_shape_fn((batch, n), |(b, i)| ((b * 7 + i * 3) % 13) as f64);
    // The Thomas algorithm for the matrix with 4 on its diagonal and 1 beside it.
    let zero = zeros::<f64>(shape!(~ batch));
    let (c, d) = scan(1, (&zero, &zero), lazy(rhs.clone()), |(c, d), rhs| {
        let pivot = 4.0 - c;
        (1.0 / &pivot, (rhs - d) / pivot)
    });
    let x = scan(1, &zero, (c.reverse(1), d.reverse(1)), |x, (c, d)| d - c * x).reverse(1);
    let x = x.compute().unwrap();
    for ((b, i), &expected) in rhs.indexed_iter() {
        let at = |i: usize| x.get([b, i]).copied().unwrap_or(0.0);
        assert!((at(i.wrapping_sub(1)) + 4.0 * at(i) + at(i + 1) - expected).abs() < 1e-12);
    }
}
