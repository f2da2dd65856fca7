//! The gradients that array compilers get wrong, each alone and repeated over many vectors.

use petal::prelude::*;

use crate::check::{Reals, elements, failure};

#[track_caller]
fn assert_slopes(at: &[f64], function: impl Fn(&Reals) -> Reals, expected: &[f64]) {
    for copies in [1, 100_003 / at.len()] {
        let x = lazy(at.repeat(copies));
        let forward = jvp(|x| function(&x), &x, ones::<f64>(&x)).1;
        for slopes in [grad(&function(&x), &x), forward] {
            assert!(
                elements(&slopes).chunks(at.len()).all(|it| it == expected),
                "{:?}",
                &elements(&slopes)[..at.len()]
            );
        }
    }
}

#[test]
fn a_branch_not_taken_adds_exactly_zero() {
    assert_slopes(&[-1.0, 0.0, 4.0], |x| select(x.gt(0.0), x.sqrt(), 0.0), &[0.0, 0.0, 0.25]);
    assert_slopes(&[-1.0, 4.0], |x| x.maximum(0.0).sqrt(), &[0.0, 0.25]);
    for factor in [f64::INFINITY, f64::NAN] {
        assert_slopes(&[1.0], |x| select(x.lt(0.0), x * factor, x), &[1.0]);
    }
    assert_slopes(&[1.0], |x| select(x.lt(0.0), x / 0.0, x), &[1.0]);
    let (x, y) = (lazy(vec![0.0]), lazy(vec![0.0]));
    let (by_x, by_y) = grad(&(x.powi(2) + y.powi(2)).sqrt().maximum(0.001), (&x, &y));
    assert_eq!((elements(&by_x), elements(&by_y)), (vec![0.0], vec![0.0]));
    let x = lazy(vec![-1.0, 4.0]);
    let curvature = grad(&grad(&select(x.gt(0.0), x.sqrt(), 0.0), &x), &x);
    assert_eq!(elements(&curvature), [0.0, -0.03125]);
}

#[test]
fn roots_powers_and_kinks() {
    assert_slopes(&[0.0], Reals::sqrt, &[f64::INFINITY]);
    assert_slopes(&[2.0], |y| zeros::<f64>(y).powf(y), &[0.0]);
    assert_slopes(&[-3.0], |x| x.powf(2.0), &[-6.0]);
    assert_slopes(&[-2.0, 0.0, 3.0], Reals::abs, &[-1.0, 0.0, 1.0]);
    assert_slopes(&[5.0], |x| x.maximum(x), &[1.0]);
    let x = lazy(0.0);
    assert_eq!(elements(&grad(&x.powf(lazy(vec![0.0, 1.0, 2.0, 3.0])), &x)), [1.0]);
    let x = lazy(vec![3.0, 3.0, 1.0]);
    assert_eq!(elements(&grad(&x.max(), &x)), [0.5, 0.5, 0.0]);
}

#[test]
fn broadcasts_and_gathers_sum_their_repeats() {
    let (a, b) = (lazy([[1.0], [2.0]]), lazy([[10.0, 20.0, 30.0]]));
    let (by_a, by_b) = grad(&(&a * &b), (&a, &b));
    assert_eq!((by_a.shape(), elements(&by_a)), (a.shape(), vec![60.0; 2]));
    assert_eq!((by_b.shape(), elements(&by_b)), (b.shape(), vec![3.0; 3]));
    let x = lazy(vec![0.0; 3]);
    let picked = x.gather(0, vec![2, 0, 2, 2]) * lazy(vec![1.0, 2.0, 4.0, 8.0]);
    assert_eq!(elements(&grad(&picked, &x)), [2.0, 0.0, 13.0]);
    let outside = grad(&x.gather(0, vec![3]), &x).compute();
    assert!(matches!(outside, Err(Error::OutOfRange { index: 3, .. })));
}

#[test]
fn an_array_that_was_looked_at_never_gives_a_partial_gradient() {
    let x = lazy(vec![3.0]);
    let h = &x * &x;
    assert_eq!(elements(&h), [9.0]);
    assert!(failure(&grad(&(h + &x), &x)).contains("lost its history"));
}

#[test]
fn a_million_steps_fit_a_small_stack() {
    let slope = || {
        let x = lazy(vec![0.0]);
        elements(&grad(&(0..1_000_000).fold(x.clone(), |x, _| x + 1.0), &x))
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(slope).unwrap();
    assert_eq!(thread.join().unwrap(), [1.0]);
    let x = lazy(vec![1.0]);
    assert_eq!(elements(&grad(&(0..100).fold(x.clone(), |x, _| &x + &x), &x)), [2f64.powi(100)]);
}
