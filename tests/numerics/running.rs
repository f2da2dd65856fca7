use petal::prelude::*;

use super::*;

#[test]
fn running_folds_include_each_element() {
    let x = lazy([[1, 2, 3], [4, 5, 6]]);
    assert_eq!(agreed(x.cumsum_axis(0)), [1, 2, 3, 5, 7, 9]);
    assert_eq!(agreed(x.cumprod_axis(1)), [1, 2, 6, 4, 20, 120]);
    assert_eq!(agreed(lazy([200u8, 100]).cumsum_axis(0)), [200, 44]);
    let i = Complex::new(0.0, 1.0);
    assert_eq!(agreed(full([3], i).cumprod_axis(0)), [i, i * i, -i]);
    assert_eq!(agreed(zeros::<f64>([2, 0]).cumsum_axis(0)), []);
    mentions(x.cumsum_axis(2).check(), &["no axis 2"]);
}

#[test]
fn blocks_join_up_along_any_axis() {
    for dims in [[2, 4300, 1], [3, 70, 3], [1, 66, 530], [131, 8, 9]] {
        let x = stored(&dims, 1, |bits| bits as i32 | 1);
        for (axis, len) in dims.into_iter().enumerate() {
            let last = |folded: LazyArray<i32>| agreed(folded.slice(axis, len - 1));
            assert_eq!(last(x.cumprod_axis(axis)), elements(x.product_axis(axis)));
            assert_eq!(agreed(x.cumsum_axis(axis)).len(), x.size());
        }
    }
}

#[test]
fn a_long_running_sum_is_accurate_on_any_threads() {
    let sums = on_any_threads(|| lazy(vec![0.1f32; 1_000_000]).cumsum_axis(0));
    let error = |(count, sum): (i32, f32)| (f64::from(sum) / f64::from(count) / 0.1 - 1.0).abs();
    assert!((1..).zip(sums).map(error).all(|error| error < 2e-6));
}
