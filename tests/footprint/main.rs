//! The memory that loops and gradients take. The pool's counters cover the whole process, so this
//! is one test in a binary of its own.

use petal::{pool, prelude::*};
use petal_runtime::backend::plans_made;

type Grid = LazyArray<f64>;

const SIDE: usize = 200;
const GRID_BYTES: usize = 8 * SIDE * SIDE;

fn peak_in_grids(result: Grid) -> usize {
    let before = pool::stats().live_bytes;
    pool::reset_peak();
    assert!(result.compute().unwrap().iter().all(|it| it.is_finite()));
    (pool::stats().peak_bytes - before) / GRID_BYTES
}

fn step(u: Grid, c: &Grid) -> Grid {
    u.update(
        lazy_kernel!(i j => u[i, j] + 0.1 * c[i, j] * (u[i - 1, j] + u[i, j + 1] - 2.0 * u[i, j])),
    )
}

fn long_loops_keep_few_states() {
    let c = random::uniform::<f64>([SIDE, SIDE], 1).persist().unwrap();
    let looped = || grad(&iterate(1000, &c, |u| step(u, &c)), &c);
    let peaks = [
        peak_in_grids(looped()),
        peak_in_grids(with_checkpoint_budget(30 * GRID_BYTES, looped)),
        peak_in_grids(grad(&(0..600).fold(c.clone(), |u, _| step(u, &c)), &c)),
    ];
    assert!(peaks[0] < 200 && peaks[1] < 60 && peaks[2] < 200, "{peaks:?}");
}

fn training_is_flat() {
    let (mut weights, mut adam) = (vec![random::normal::<f64>([SIDE], 1)], Adam::new(0.01));
    let mut marks = Vec::new();
    for turn in 1..=1500 {
        let x = random::normal::<f64>([8, SIDE], turn).persist().unwrap();
        let loss = (x.matmul(&weights[0]) - 1.0).powi(2).mean();
        assert!(loss.item().unwrap() >= 0.0);
        let gradients = grad(&loss, &weights);
        adam.rate *= 0.999;
        adam.step(&mut weights, &gradients).unwrap();
        if turn % 500 == 0 {
            marks.push((pool::stats().live_bytes, plans_made()));
        }
    }
    assert_eq!(marks, [marks[0]; 3]);
}

fn a_scan_that_is_computed_lets_go_of_its_input() {
    let mut x = random::uniform::<f64>([4, SIDE], 1);
    let mut turn = || {
        x = scan(0, zeros::<f64>([SIDE]), &x, |carry, x| carry * 0.1 + x).persist().unwrap();
        pool::stats().live_bytes
    };
    let live: Vec<usize> = (0..10).map(|_| turn()).collect();
    assert_eq!(live[2], live[9]);
}

#[test]
fn memory_stays_bounded() {
    long_loops_keep_few_states();
    training_is_flat();
    a_scan_that_is_computed_lets_go_of_its_input();
}
