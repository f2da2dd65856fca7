//! Many kernels for each trip to memory.

use petal::{Explanation, prelude::*};

use crate::{Grid, grid, jacobi, on_threads, repeat};

const N: usize = 4000;
const GRID_BYTES: usize = N * N * 8;

fn plan(steps: usize, step: impl Fn(&Grid) -> Grid + Send) -> Explanation {
    on_threads(2, || repeat(steps, grid(N), step).explain())
}

/// A loop that stored every step would move 96 grids.
#[track_caller]
fn assert_tiles(step: impl Fn(&Grid) -> Grid + Send) {
    let plan = plan(48, step);
    assert!(plan.bytes_moved() <= 10 * GRID_BYTES && plan.shards() >= 2, "{plan}");
}

#[test]
fn fixed_edges_tile() {
    assert_tiles(jacobi);
}

#[test]
fn periodic_edges_tile() {
    assert_tiles(
        |u| lazy_kernel!(i j => u[wrap(i - 1), j] + u[wrap(i + 1), wrap(j + 1)] - u[i, wrap(j - 1)]),
    );
    assert_tiles(|u| u.roll(0, 1) + u.roll(0, -1) + u.roll(1, 1) + u.roll(1, -1));
}

#[test]
fn copied_edges_tile() {
    assert_tiles(|u| {
        let u = jacobi(u);
        let u = u.overwrite(lazy_kernel!(i j in shape!(~ 1 ~ N) => u[i + 1, j]));
        u.overwrite(lazy_kernel!(i j in shape!(~ N ~ (N - 1) N) => u[i, j - 1]))
    });
    assert_tiles(|u| lazy_kernel!(i j => u[clamp(i - 1), j] + u[mirror(i + 1), clamp(j + 1)]));
}

#[test]
fn red_black_sweeps_tile() {
    let plan = plan(12, |u| {
        [[(1, 1), (2, 2)], [(1, 2), (2, 1)]].iter().fold(u.clone(), |u, colour| {
            let [a, b] = colour.map(|(row, column)| {
                lazy_kernel!(i j in shape!(~ row (N - 1) 2 ~ column (N - 1) 2) =>
                    u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            });
            overwrite([u, a, b])
        })
    });
    assert!(plan.bytes_moved() <= 8 * GRID_BYTES, "{plan}");
}

#[test]
fn closures_tile_with_their_neighbours() {
    assert_tiles(|u| jacobi(u).map(|value| value.max(0.0)));
}

#[test]
fn staggered_fields_tile() {
    let step = |(h, e): &(Grid, Grid)| {
        let e = lazy_kernel!(i j => e[i, j] + h[i + 1, j] - h[i, j]);
        (h.update(lazy_kernel!(i j => e[i, j] - e[i - 1, j]) + h.slices(0, 1..N - 1)), e)
    };
    let plan =
        on_threads(2, || explain(repeat(24, (grid(N), unknown(shape!(~ (N - 1) ~ N))), step)));
    assert!(plan.bytes_moved() <= 12 * GRID_BYTES, "{plan}");
}

#[test]
fn fixed_edges_are_copied_only_until_each_track_has_them() {
    let plan = plan(20, jacobi);
    assert!(plan.passes() == 1 && plan.kernels() == 20 + 3 * 4, "{plan}");
}

#[test]
fn fields_are_updated_in_place() {
    let step = |(h, e): &(Grid, Grid)| {
        let e = e.update(lazy_kernel!(i j => e[i, j] + h[i + 1, j] - h[i, j]));
        (h.update(lazy_kernel!(i j => h[i, j] + e[i, j] - e[i - 1, j])), e)
    };
    let plan = on_threads(2, || explain(repeat(8, (grid(N), grid(N)), step)));
    let groups = &plan.schedule().unwrap().groups;
    assert!(groups.iter().all(|group| group.tracks.len() == 2), "{plan}");
}

#[test]
fn a_norm_does_not_keep_the_steps_before_it_to_whole_rows() {
    let plan = on_threads(2, || repeat(20, grid(4 * N), jacobi).sum().explain());
    let deepest = plan.schedule().unwrap().groups.iter().max_by_key(|group| group.sweeps.len());
    assert_eq!(deepest.unwrap().axes.len(), 2, "{plan}");
}

#[test]
fn eliminations_fuse_over_several_pivots() {
    let step = |d: Grid, k: usize| lazy_kernel!(i j => d[i, j].min(d[i, k] + d[k, j]));
    let plan = on_threads(2, || (0..48).fold(grid(N), step).explain());
    assert!(plan.bytes_moved() <= 24 * GRID_BYTES, "{plan}");
}

#[test]
fn recording_a_row_of_each_step_keeps_no_step() {
    for n in [100, N] {
        let steps = std::iter::successors(Some(grid(n)), |u| Some(jacobi(u))).take(300);
        let (last, rows): (Vec<Grid>, Vec<Grid>) =
            steps.map(|u| (u.clone(), u.slice(0, 50))).unzip();
        let plan = on_threads(2, || explain((&last[299], stack_new_axis(0, rows))));
        assert!(plan.peak_bytes() < (5 * n + 3 * 300) * n * 8, "{plan}");
    }
}

#[test]
fn blocks_are_tall_enough_to_use_the_lines_of_a_transposed_array() {
    let plan = on_threads(2, || stack(0, [grid(N), grid(N)]).transpose().explain());
    let rows = &plan.schedule().unwrap().groups[0].axes[0];
    assert!(rows.block.is_none_or(|rows| rows >= 32), "{plan}");
}

#[test]
fn rows_that_are_results_do_not_come_between_the_steps() {
    let steps = std::iter::successors(Some(grid(N)), |u| Some(jacobi(u))).take(41);
    let (grids, mut results): (Vec<Grid>, Vec<Grid>) =
        steps.map(|u| (u.clone(), u.slice(0, 50))).unzip();
    results.push(grids[40].clone());
    let plan = on_threads(2, || explain(&results[..]));
    assert!(plan.bytes_moved() < 5 * GRID_BYTES && plan.peak_bytes() < 3 * GRID_BYTES, "{plan}");
}

#[test]
fn a_thousand_steps_need_no_more_grids_than_fifty() {
    for steps in [50, 1000] {
        let plan = plan(steps, jacobi);
        assert!(plan.peak_bytes() < GRID_BYTES * 23 / 10, "{plan}");
    }
}

#[test]
fn small_programs_stay_on_one_thread() {
    let plan = on_threads(8, || repeat(4, grid(16), jacobi).explain());
    assert_eq!(plan.schedule().unwrap().tasks.len(), 1, "{plan}");
}
