//! What becomes one kernel, and what is stored.

use petal::prelude::*;

use crate::{grid, jacobi, on_threads, repeat};

const GRID_BYTES: usize = 1000 * 1000 * 8;

#[test]
fn element_wise_work_and_views_are_one_kernel() {
    let (a, b) = (grid(1000), grid(1000));
    let plan = ((&a * 2.0 + b.transpose()).sin() - a.reverse(0)).explain();
    assert_eq!((plan.kernels(), plan.bytes_moved()), (1, 3 * GRID_BYTES), "{plan}");
}

#[test]
fn results_that_share_work_share_a_kernel() {
    let (a, b) = (grid(1000), grid(1000));
    let shared = (&a * &b).exp();
    let plan = explain((&shared + &a, &shared - &b));
    assert_eq!((plan.kernels(), plan.bytes_moved()), (1, 4 * GRID_BYTES), "{plan}");
}

#[test]
fn a_step_is_its_interior_and_four_edges() {
    assert_eq!(repeat(3, grid(40), jacobi).explain().kernels(), 15);
}

#[test]
fn stages_with_different_edges_share_their_interior() {
    let (h, x, y) = (grid(1000), grid(1000), grid(1000));
    let x = x.update(lazy_kernel!(i j => x[i, j] + h[i, j] - h[i, j - 1]));
    let y = y.update(lazy_kernel!(i j => y[i, j] + h[i, j] - h[i - 1, j]));
    let plan = explain((x, y));
    let sweeps = &plan.schedule().unwrap().groups[0].sweeps;
    assert!(sweeps.len() == 4 && sweeps.iter().all(|it| it.kernel.stores.len() == 2), "{plan}");
}

#[test]
fn a_lattice_that_nothing_reads_is_not_computed() {
    let u = grid(1001).exp();
    let red = lazy_kernel!(i j in shape!(~ 1 1000 2 ~ 1 1000 2) =>
        u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]);
    let plan = red.explain();
    let sweeps = plan.schedule().unwrap().groups.iter().flat_map(|group| &group.sweeps);
    let iterations: usize = sweeps.map(|it| it.kernel.extents.iter().product::<usize>()).sum();
    assert_eq!(iterations, 2 * 500 * 501 + 500 * 500, "{plan}");
}

#[test]
fn only_what_a_result_needs_is_computed() {
    let corner = jacobi(&jacobi(&grid(1000))).crop(shape!(~ 10 20 ~ 10 20));
    assert!(corner.explain().bytes_moved() < 8 * 1000, "{}", corner.explain());
}

#[test]
fn sibling_reductions_share_a_pass() {
    let x = grid(1000);
    let plan = explain((x.sum_axis(1), (&x * &x).sum_axis(1), x.max_axis(1)));
    assert_eq!(plan.kernels(), 1, "{plan}");
}

#[test]
fn a_normalisation_reads_each_row_once() {
    let x = grid(4000);
    let e = (&x - x.max_axis(1)).exp();
    let plan = on_threads(2, || (&e / e.sum_axis(1)).explain());
    assert!(plan.bytes_moved() < 33 * GRID_BYTES && plan.peak_bytes() < 17 * GRID_BYTES, "{plan}");
}

#[test]
fn nearest_centres_need_no_table_of_distances() {
    let (x, m) = (unknown::<f32>(shape!(~ 1000000 ~ 16)), unknown::<f32>(shape!(~ 32 ~ 16)));
    let labels = lazy_kernel!(i => argmin(c => sum(d => (x[i, d] - m[c, d]).powi(2))));
    let plan = on_threads(2, || labels.explain());
    assert!(plan.peak_bytes() < 10_000_000, "{plan}");
}

#[test]
fn an_overwrite_of_a_dead_base_copies_nothing() {
    let x = grid(1000);
    let base = (&x - x.mean()).sin();
    let patched = base.overwrite(base.sum().broadcast_to(shape!(~ 5 ~ 5)));
    let plan = patched.explain();
    assert!(plan.peak_bytes() < GRID_BYTES * 11 / 10, "{plan}");
    assert!(plan.bytes_moved() < GRID_BYTES * 41 / 10, "{plan}");
}

#[test]
fn a_sum_over_steps_does_not_keep_every_step() {
    let peak = |steps| {
        let start = (grid(1000), zeros::<f64>(shape!(~ 1000 ~ 1000)));
        let (_, total) = repeat(steps, start, |(u, total)| {
            let next = jacobi(u) / u.max();
            (next.clone(), 2.0 * next + total)
        });
        total.explain().peak_bytes()
    };
    assert!(peak(200) <= 10 * GRID_BYTES, "{}", peak(200));
}
