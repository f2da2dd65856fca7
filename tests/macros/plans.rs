//! What kernels cost: the nodes that they build, and the loops that those become.

use petal::prelude::*;

use crate::support::elements;

fn grid(n: usize) -> LazyArray<f64> {
    lazy(petal::ndarray::Array2::from_shape_fn((n, n), |(i, j)| (i * n + j) as f64))
}

/// The number of nodes below an array, its own included.
fn nodes(array: &LazyArray<f64>) -> usize {
    let dot = array.to_dot().to_string();
    dot.lines().filter(|line| line.contains("label=") && !line.contains("->")).count()
}

#[test]
fn a_kernel_without_reductions_is_one_node() {
    let u = grid(8);
    let (a, b) = lazy_kernel!(i j => {
        let mean = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]);
        (mean.sqrt(), if mean > u[i, j] { mean } else { 0.0 })
    });
    assert_eq!(nodes(&lazy_kernel!(a + b)), 3);
    assert_eq!(explain((&a, &b)).kernels(), 1);
    let dense = u.compute().unwrap();
    assert_eq!(nodes(&lazy_kernel!(i j => dense[i + 1, j] - dense[i, j])), 2);
}

#[test]
fn a_reduction_is_a_map_and_a_fold() {
    let a = grid(8);
    assert_eq!(nodes(&lazy_kernel!(i j => sum(k => a[i, k] * a[k, j]))), 3);
}

#[test]
fn the_reads_of_an_array_share_one_padding() {
    let u = grid(8);
    let sum = lazy_kernel!(i j =>
        u[wrap(i - 1), j] + u[wrap(i + 1), j] + u[i, clamp(j - 1)] + u[i, clamp(j + 1)] + u[i, j]);
    assert_eq!(nodes(&sum), 3);
    assert_eq!(elements(&sum)[0], 56.0 + 8.0 + 0.0 + 1.0);
}

#[test]
fn kernels_work_in_loop_bodies() {
    let rows = lazy([[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]);
    let rotated = iterate(4, lazy([1, 2, 3]), |u| lazy_kernel!(i => u[wrap(i + 1)]));
    assert_eq!(elements(&rotated), [2, 3, 1]);
    let (total, _) = iterate_collect(2, zeros::<f64>([3]), |t, total| {
        (lazy_kernel!(j => total[j] + rows[t, j] * (t + 1) as f64), ())
    });
    assert_eq!(elements(&total), [21.0, 42.0, 63.0]);
}

#[test]
fn a_plain_exponent_is_part_of_the_plan() {
    let (x, exponents) = (lazy([2i64, -3]), lazy([5u32, 2]));
    for n in [0, 1, 3, 70, 3] {
        let expected = [2i64.wrapping_pow(n), (-3i64).wrapping_pow(n)];
        assert_eq!(elements(&x.pow(n)), expected);
        assert_eq!(elements(&lazy_kernel!(x.pow(n))), expected);
    }
    assert_eq!(elements(&x.pow(&exponents)), [32, 9]);
    assert_eq!(elements(&lazy_kernel!(x.pow(exponents) + x.pow(2))), [36, 18]);
}

#[test]
fn one_line_follows_its_offsets_and_its_arrays() {
    let (a, b) = (lazy([1, 2, 4, 8]), lazy([0, 1, 0, 1]));
    let far = a.reshape(transform!(i => i + (1i64 << 40)));
    let line = |u: &LazyArray<i32>, v: &LazyArray<i32>, d: i64| {
        elements(&lazy_kernel!(i in shape!(~ 2) => u[i + d] - v[i]))
    };
    assert_eq!([line(&a, &a, 1), line(&a, &b, 1), line(&a, &b, 2)], [[1, 2], [2, 3], [4, 7]]);
    assert_eq!([line(&far, &b, 1 << 40), line(&far, &b, (1 << 40) + 1)], [[1, 1], [2, 3]]);
}
