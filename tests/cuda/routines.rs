//! Reductions, products, sorts, scans and scatters, at sizes that take several blocks and levels.

use petal::prelude::*;

use crate::{
    agrees, data,
    devices::{ROOMY, compiling, shared, watched},
};

#[test]
fn reductions_along_every_axis_agree() {
    for dims in [[1, 70_001], [300, 37], [3, 5000], [9000, 3]] {
        let x = (data::<f64>(&dims, 1) * 1e4).cast::<i64>();
        let inner =
            x.reshape(transform!(i j => j i)).slices(0, Range::new(1, dims[1] as i64, 1).unwrap());
        agrees(&shared(None), [x.sum_axis(0), x.max_axis(1), inner.sum()]);
    }
}

#[test]
fn long_sums_are_accurate_and_repeatable() {
    let x = full([1_000_000], 0.1f32);
    let sums = || {
        with_backend(&shared(None), || {
            (x.sum().item().unwrap(), x.cumsum_axis(0).max().item().unwrap())
        })
    };
    let (sum, running) = sums();
    assert!((sum - 1e5).abs() < 0.05 && (running - 1e5).abs() < 0.05, "{sum}, {running}");
    assert_eq!(sums(), (sum, running));
}

#[test]
fn products_go_to_the_library_in_any_layout() {
    let (device, backend) = watched(ROOMY);
    let (a, b, batch) =
        (data::<f64>(&[30, 21], 1), data::<f64>(&[21, 17], 2), data::<f32>(&[3, 21, 21], 3));
    let turned = |it: &LazyArray<f64>| {
        with_backend(&Backend::native(), || lazy(it.transpose().compute().unwrap())).transpose()
    };
    let products = [
        a.matmul(&b),
        turned(&a).matmul(&b),
        a.matmul(turned(&b)),
        lazy_kernel!(j i => sum(k => a[i, k] * b[k, j])),
    ];
    let counts = device.during(|| agrees(&backend, (products, batch.matmul(&batch))));
    assert_eq!(counts.products, 5);
    // Rows that run backwards, or overlap, are no matrix of the library's.
    let window = lazy_kernel!(i j => sum(k => a[0, i + k] * b.slices(0, Range::new(0, 10, 1).unwrap())[k, j]));
    agrees(&backend, [a.reverse(1).matmul(&b), window]);
}

#[test]
fn a_zero_gradient_absorbs_an_infinity_in_a_product() {
    let (device, backend) = watched(ROOMY);
    let is_kept = indices([30, 21], 0).ne(4);
    let (x, w) =
        (select(&is_kept, data::<f64>(&[30, 21], 1), f64::INFINITY), data::<f64>(&[21, 21], 2));
    let gradient = grad(&select(&is_kept, x.matmul(&w), 0.0).sum(), &w);
    assert_eq!(device.during(|| agrees(&backend, &gradient)).products, 1);
    assert!(gradient.compute().unwrap().iter().all(|it| it.is_finite()));
}

#[test]
fn a_product_is_recorded_with_its_neighbours() {
    let ((device, backend), a) = (watched(ROOMY), data::<f64>(&[24, 24], 1));
    let chain = || (&a + 1.0).matmul(&a).matmul(&a) * 2.0;
    assert!(device.during(|| (0..6).for_each(|_| agrees(&backend, chain()))).replays > 0);
}

#[test]
fn sorts_are_stable_and_put_nans_last() {
    for dims in [[1, 9001], [70, 33], [2, 4096], [5, 1]] {
        let x = ((data::<f64>(&dims, 2) - 1.0) * 40.0).trunc();
        let x = select(x.eq(7.0), -f64::NAN, select(x.eq(8.0), f64::NAN, &x));
        agrees(&compiling(None), (x.cast::<f32>().sort_axis(1), x.argsort_axis(1)));
        agrees(&shared(None), (x.cast::<i64>().sort_axis(1), x.cast::<u32>().argsort_axis(1)));
    }
}

#[test]
fn scans_and_scatters_agree() {
    for dims in [[4097, 3], [7, 64], [1, 1]] {
        let x = (data::<f64>(&dims, 3) * 100.0).cast::<i32>();
        let z = x.cast::<f64>().complex(x.reverse(0).cast::<f64>());
        agrees(&compiling(None), (x.cumsum_axis(0), x.cumsum_axis(1), z.cumsum_axis(0)));
        let keys = 1 + 2 * (x.slice(1, 0) % 5);
        let table = zeros::<i32>(shape!(~ 1 12 2 ~ (dims[1])));
        agrees(&compiling(None), (table.scatter_add(0, &keys, &x), table.scatter_add(0, &keys, 1)));
    }
}
