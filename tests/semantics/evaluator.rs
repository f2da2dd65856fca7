//! Graphs as reusable functions.

use ndarray::{Array1, Array2, array, s};
use petal::prelude::*;
use rayon::prelude::*;

use crate::{compared, mentions, panic_message};

#[test]
fn values_may_have_any_strides() -> Result<()> {
    let (x, k) = (unknown::<i32>(shape!(~ 1 3 ~ 2)), unknown::<i32>([]));
    let evaluator = compared(|| Evaluator::new((&x, &k), (&x * &k + lazy(1), x.sum().gt(10), &x)))?;
    let big = Array2::from_shape_fn((4, 4), |(i, j)| (4 * i + j) as i32);
    let row = array![3, 4];
    let views =
        [big.slice(s![..2, ..2]), big.slice(s![..;-2, 1..;2]), row.broadcast((2, 2)).unwrap()];
    for view in views.into_iter().chain(views.map(|view| view.reversed_axes())).cycle().take(12) {
        let (scaled, is_large, copy) = evaluator.call((view, 3))?;
        assert_eq!(scaled, &view * 3 + 1);
        assert_eq!(is_large[[]], view.sum() > 10);
        assert!(copy == view && copy.as_ptr() != view.as_ptr());
    }
    assert_eq!(evaluator.call((&[1, 2, 3, 4], 1))?.0, array![[2, 3], [4, 5]]);
    Ok(())
}

#[test]
fn results_go_to_the_callers_storage_or_to_new_arrays() -> Result<()> {
    let x = unknown::<f64>([5]);
    let evaluator = compared(|| Evaluator::new(&x, (3.0 * x.reverse(0) + 1.0, x.sum())))?;
    let input = array![1.0, 2.0, 3.0, 4.0, 5.0];
    let mut output = Array1::zeros(5);
    let ((), sum) = evaluator.call_into(&input, (output.slice_mut(s![..;-1]), NewArray))?;
    assert_eq!((output, sum[[]]), (array![4.0, 7.0, 10.0, 13.0, 16.0], 15.0));
    let (mut vec, mut total) = (vec![0.0; 5], [0.0]);
    evaluator.call_into(&input, (&mut vec, &mut total))?;
    assert_eq!((vec, total), (vec![16.0, 13.0, 10.0, 7.0, 4.0], [15.0]));
    assert_eq!(input, array![1.0, 2.0, 3.0, 4.0, 5.0]);
    Ok(())
}

#[test]
fn lists_may_stand_for_tuples() -> Result<()> {
    let xs = vec![unknown::<String>([1]), unknown([2])];
    let lengths: Vec<_> = xs.iter().map(|x| x.map(|text| text.len())).collect();
    let evaluator = compared(|| Evaluator::new(&xs, lengths))?;
    let values = vec![vec!["abc".to_owned()], vec![String::new(), "z".to_owned()]];
    assert_eq!(evaluator.call(&values)?[1], array![0, 1]);
    let mut lengths = vec![Array1::zeros(1), Array1::zeros(2)];
    evaluator.call_into(&values, &mut lengths)?;
    assert_eq!(lengths, [array![3], array![0, 1]]);
    mentions(evaluator.call(&values[..1]), &["1 values for 2 arrays"]);
    mentions(evaluator.call_into(&values, [NewArray]), &["1 destinations for 2 arrays"]);
    Ok(())
}

#[test]
fn misuse_is_an_error() -> Result<()> {
    let (x, other) = (unknown::<f32>([2]), unknown::<f32>([]));
    mentions(Evaluator::new(&x, &x + &other), &["unknown of shape ~*"]);
    mentions(Evaluator::new((&x, &x), &x), &["listed twice"]);
    mentions(Evaluator::new(lazy([1]), &x), &["is not one"]);
    let evaluator = Evaluator::new(&x, -&x)?;
    evaluator.call(array![1.0, 2.0])?;
    mentions(evaluator.call(array![[1.0, 2.0]]), &[file!(), "value 0", "[1, 2]", "[2]"]);
    mentions(evaluator.call([1.0]), &["1 elements"]);
    mentions(evaluator.call_into([1.0, 2.0], &mut [0.0; 3]), &["destination 0"]);
    Ok(())
}

#[test]
fn calls_may_overlap_and_outlive_a_failure() -> Result<()> {
    let x = unknown::<i64>([]);
    let evaluator =
        Evaluator::new(&x, 1000 / x.map(|x| if x < 0 { panic!("negative") } else { x }))?;
    mentions(evaluator.call(0), &["division by zero"]);
    assert_eq!(panic_message(|| evaluator.call(-1)), "negative");
    assert!((1..500i64).into_par_iter().all(|x| evaluator.call(x).unwrap()[[]] == 1000 / x));
    Ok(())
}
