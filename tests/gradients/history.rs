//! What computing an array does to later gradients.

use petal::prelude::*;

use crate::check::{elements, failure};

#[test]
fn a_result_of_an_earlier_compute_is_a_constant() {
    let data = (lazy(vec![1.0, 2.0]) * 2.0).persist().unwrap();
    let w = lazy(vec![5.0, 5.0]);
    assert_eq!(elements(&grad(&(&w * &data), &w)), [2.0, 4.0]);
}

#[test]
fn a_lost_history_is_found_through_several_computes() {
    let x = lazy(vec![3.0]);
    let far = ((&x * &x).persist().unwrap() + 1.0).persist().unwrap();
    assert!(failure(&grad(&(&far + &x), &x)).contains("lost its history"));
    assert_eq!(elements(&grad(&(far.stop_gradient() * &x), &x)), [10.0]);
    assert_eq!(elements(&value_and_grad(|x| x * &far, &x).1), [10.0]);
}

#[test]
fn a_function_may_look_at_its_intermediates() {
    let x = lazy(vec![3.0]);
    let function = |x: LazyArray<f64>| {
        let h = &x * &x;
        assert_eq!(elements(&h), [9.0]);
        h.persist().unwrap() * &x + x
    };
    assert_eq!(elements(&value_and_grad(function, &x).1), [28.0]);
    assert_eq!(elements(&jvp(function, &x, lazy(vec![1.0])).1), [28.0]);
    assert_eq!(elements(&hvp(function, &x, lazy(vec![1.0]))), [18.0]);
}

#[test]
fn a_training_loop_may_log_first_and_prepare_batches_in_between() {
    let data = lazy((0..40).map(f64::from).collect::<Vec<_>>());
    let mut w = lazy(vec![1.0; 4]);
    for _ in 0..5 {
        assert!((data.sum() * w.sum()).item().unwrap() != 0.0);
        let mut slope = zeros::<f64>(&w);
        for batch in 0..10 {
            let x = data.rearrange([10, 4]).slice(0, batch).persist().unwrap();
            let loss = ((x + 1.0).persist().unwrap() * &w).sum();
            assert!(loss.item().unwrap().is_finite());
            slope = (slope + grad(&loss, &w)).persist().unwrap();
        }
        assert_eq!(elements(&slope), [190.0, 200.0, 210.0, 220.0]);
        w = (w - slope * 1e-4).persist().unwrap();
    }
}

#[test]
fn a_logged_number_lets_go_of_its_history_in_the_end() {
    let x = lazy(vec![3.0]);
    let loss = (&x * &x).sum();
    assert_eq!((loss.item().unwrap(), elements(&grad(&loss, &x))), (9.0, vec![6.0]));
    (0..4).for_each(|_| assert_eq!(x.sum().item().unwrap(), 3.0));
    assert!(failure(&grad(&loss, &x)).contains("lost its history"));
}
