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
