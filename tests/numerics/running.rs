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
    for dims in [[2, 8300, 1], [1, 8193, 3], [3, 70, 3], [1, 66, 1030], [1, 600, 9], [131, 8, 9]] {
        let x = stored(&dims, 1, |bits| bits as i32 | 1);
        for (axis, len) in dims.into_iter().enumerate() {
            let last = |folded: LazyArray<i32>| agreed(folded.slice(axis, len - 1));
            assert_eq!(last(x.cumprod_axis(axis)), elements(x.product_axis(axis)));
            assert_eq!(agreed(x.cumsum_axis(axis)).len(), x.size());
        }
    }
}

#[test]
fn running_sums_of_rows_share_a_pass_with_their_neighbours() {
    for len in [1, 2, 3, 17, 64, 1100] {
        let x = whole::<f32>(&[5, 7, len], 2);
        let sums = (&x * 2.0).cumsum_axis(2);
        let steps = lazy_kernel!(i j k => sums[i, j, k] - sums[i, j, clamp(k - 1)]);
        assert_eq!(agreed(steps.slices(2, 1..len)), elements(x.slices(2, 1..len) * 2.0));
        assert_eq!(agreed(x.cumsum_axis(2).slice(2, len - 1)), elements(x.sum_axis(2)));
        assert_eq!(agreed(x.complex(&x).cumsum_axis(2)).len(), x.size());
    }
    let x = fractions::<f64>(&[400, 700], 3);
    let centred = || (&x + 1.0).cumsum_axis(1) - &x;
    assert!(centred().explain().to_string().contains(" 1 passes"));
    assert_eq!(on_any_threads(centred).len(), x.size());
}

#[test]
fn a_long_running_sum_is_accurate_on_any_threads() {
    let sums = on_any_threads(|| lazy(vec![0.1f32; 1_000_000]).cumsum_axis(0));
    let error = |(count, sum): (i32, f32)| (f64::from(sum) / f64::from(count) / 0.1 - 1.0).abs();
    assert!((1..).zip(sums).map(error).all(|error| error < 2e-6));
}

#[test]
fn loops_and_functions_read_views_in_place() {
    let x = whole::<f64>(&[9, 40], 4);
    let forward = scan(0, zeros::<f64>([40]), &x, |last, x| last * 0.5 + x);
    let backward = scan(0, zeros::<f64>([40]), forward.reverse(0), |last, x| x - last);
    let plan = backward.explain().to_string();
    assert!(!plan.contains("view"), "{plan}");
    assert_eq!(agreed(backward).len(), x.size());
    let z = x.complex(&x * 2.0);
    for view in [x.slices(0, 2..7).reverse(1), x.slice(1, 3).broadcast_to([9, 5]), x.transpose()] {
        let listed = view.custom([view.size()], |it| it.iter().copied().collect::<Vec<_>>());
        assert_eq!(agreed(listed), agreed(iterate(0, &view, |it| it)));
    }
    let z = z.persist().unwrap().reverse(0);
    assert_eq!(agreed(iterate(3, &z, |it| it + &z)), elements(z * 4.0));
}
