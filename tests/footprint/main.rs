//! The memory that loops and gradients take. The pool's counters cover the whole process, so this
//! is one test in a binary of its own.

use petal::{pool, prelude::*};
use petal_runtime::backend::plans_made;

type Grid = LazyArray<f64>;

const SIDE: usize = 200;
const GRID_BYTES: usize = 8 * SIDE * SIDE;
/// A debug build takes fewer.
const STEPS: u32 = if cfg!(debug_assertions) { 500 } else { 10_000 };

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

fn stencil_steps_keep_a_few_grids() {
    let step = |u: Grid| u.update(lazy_kernel!(i => (u[i - 1] + u[i + 1]) / 2.0));
    let start = random::uniform::<f64>([SIDE * SIDE], 1).persist().unwrap();
    assert!(peak_in_grids((0..STEPS).fold(start.clone(), |u, _| step(u))) < 8);

    let (mut u, mut marks) = (start, Vec::new());
    for turn in 1..=STEPS {
        u = step(u).persist().unwrap();
        if turn % (STEPS / 4) == 0 {
            marks.push((pool::stats().live_bytes, plans_made()));
        }
    }
    assert_eq!(marks, [marks[0]; 4]);
}

fn new_scalars_and_residuals_leave_nothing_behind() {
    let mark = || (pool::stats().live_bytes, plans_made());
    let (mut u, v, mut marks) = (lazy(vec![0.0; 9]), lazy(vec![1.0; 9]), Vec::new());
    for turn in 1..=10 * STEPS {
        assert_eq!((&u + f64::from(turn) * &v).compute().unwrap()[[8]], f64::from(turn));
        marks.extend((turn % (5 * STEPS) == 0).then(mark));
    }
    for turn in 1..=2000 {
        let next = u.roll(0, 1) + 1.0;
        assert_eq!((&next - u).max().item().unwrap(), 1.0);
        u = next;
        marks.extend((turn % 1000 == 0).then(mark));
    }
    assert_eq!((marks[0], marks[2]), (marks[1], marks[3]));
}

#[test]
fn memory_stays_bounded() {
    long_loops_keep_few_states();
    training_is_flat();
    stencil_steps_keep_a_few_grids();
    new_scalars_and_residuals_leave_nothing_behind();
    a_scan_that_is_computed_lets_go_of_its_input();
}
