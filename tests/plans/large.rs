//! Arrays large enough that the cost model itself makes shards, blocks and streaming stores, against
//! plain loops.

use petal::{ndarray::Array2, prelude::*};

use crate::{jacobi, on_threads, repeat};

fn noise(rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| ((i * 7919 + j * 104_729) % 1009) as f64)
}

fn checked<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    on_threads(threads, || with_backend(&Backend::native().debug(true), work))
}

#[test]
fn tiled_steps_have_the_bits_of_a_plain_loop() {
    let (rows, columns, steps) = (611, 2503, 5);
    let wanted = repeat(steps, noise(rows, columns).into_raw_vec_and_offset().0, |u| {
        let mut next = u.clone();
        for at in (1..rows - 1).flat_map(|i| i * columns + 1..(i + 1) * columns - 1) {
            next[at] = 0.25 * (u[at - columns] + u[at + columns] + u[at - 1] + u[at + 1]);
        }
        next
    });
    let start = lazy(noise(rows, columns));
    for threads in [1, 3] {
        let got = checked(threads, || repeat(steps, start.clone(), jacobi).compute().unwrap());
        assert!(got.to_vec() == wanted, "on {threads} threads");
    }
}

#[test]
fn a_periodic_shift_arrives_where_it_should() {
    let start = noise(700, 1500);
    let step =
        |u: &LazyArray<f64>| lazy_kernel!(i j => u[wrap(i - 1), wrap(j + 1)].max(u[i, j] - 2000.0));
    let got = checked(3, || repeat(9, lazy(start.clone()), step).compute().unwrap());
    assert!(
        start.indexed_iter().all(|((i, j), &it)| got[[(i + 9) % 700, (j + 1500 - 9) % 1500]] == it)
    );
}

#[test]
fn long_float_sums_are_accurate_and_the_same_on_any_threads() {
    let tenths = full(shape!(~ 10_000_000 ~ 2), 0.1f32).persist().unwrap();
    let sums = [tenths.slice(1, 0).sum().broadcast_to(shape!(~ 1)), tenths.sum_axis(0)];
    for sum in compute(&sums).unwrap().iter().flat_map(Array::to_vec) {
        assert!((sum / 1e6 - 1.0).abs() < 1e-5, "{sum}");
    }
    assert_eq!(full(shape!(~ (1 << 25)), 1f32).sum().item().unwrap(), 33_554_432.0);

    let x = lazy(noise(1000, 1000)).cast::<f32>().sqrt().persist().unwrap();
    let sums = |threads| {
        let (all, columns) = checked(threads, || compute((x.sum(), x.sum_axis(0))).unwrap());
        (all.to_vec(), columns.to_vec())
    };
    let wanted = sums(1);
    assert!([1, 2, 3, 8].repeat(20).into_iter().all(|threads| sums(threads) == wanted));
    let exact: f64 = noise(1000, 1000).iter().map(|&it| f64::from((it as f32).sqrt())).sum();
    assert!((f64::from(wanted.0[0]) / exact - 1.0).abs() < 1e-6);
}

#[test]
fn sums_across_a_seam_start_afresh_in_reused_scratch() {
    let rolled = lazy(Array2::from_elem((20_000, 64), 1i64)).roll(1, 1);
    let sums = repeat(5, rolled.sum_axis(1), |sums| (&rolled + sums).sum_axis(1));
    let wanted = repeat(5, 64, |sum| 64 * (1 + sum));
    assert!(checked(2, || sums.compute().unwrap()).iter().all(|&sum| sum == wanted));
}

#[test]
fn a_part_that_no_result_needs_is_not_computed() {
    let x = lazy(noise(600, 600));
    let z = x.complex((&x + 1.0).map(|it| it + 1.0));
    let results = (z.re() + 1.0, z.re() * 2.0);
    assert_eq!(explain((&results.0, &results.1)).kernels(), 1);
    let (a, b) = checked(2, || compute(results).unwrap());
    assert_eq!((a[[0, 1]], b[[0, 1]]), (803.0, 1604.0));
}
