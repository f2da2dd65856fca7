//! The task graph, played out on any number of workers.

use petal::prelude::*;
use petal_runtime::schedule::{Schedule, check};

use crate::{Grid, grid, jacobi, on_threads, repeat};

const WORKERS: [usize; 5] = [1, 2, 5, 16, 64];

/// A tree whose leaves are transposed and then added in pairs, so every node is stored. Run
/// breadth-first, it would hold all the leaves at once.
fn tree(n: usize, depth: u32, leaf: &mut f64) -> Grid {
    let both = if depth == 0 {
        *leaf += 1.0;
        (grid(n) * *leaf).sin()
    } else {
        (tree(n, depth - 1, leaf) + tree(n, depth - 1, leaf)).sin()
    };
    (&both + both.transpose() + both.reverse(0)).map(|it| it)
}

fn assert_waits(schedule: &Schedule, workers: usize) -> u64 {
    check(schedule);
    let times = schedule.simulate(workers, 1);
    for (task, time) in schedule.tasks.iter().zip(&times) {
        assert!(time.end > time.start, "a task never ran");
        assert!(task.successors.iter().all(|&next| times[next as usize].start >= time.end));
    }
    times.iter().map(|time| time.end).max().unwrap()
}

#[test]
fn dependencies_are_kept_and_workers_are_used() {
    let mut alone = 0;
    for workers in WORKERS {
        let plan = on_threads(workers, || repeat(60, grid(6000), jacobi).explain());
        let time = assert_waits(plan.schedule().unwrap(), workers);
        alone = alone.max(time);
        assert!(time as f64 <= 1.4 * alone as f64 / workers as f64, "{workers} workers: {plan}");
    }
}

/// One worker needs a few arrays for each level. P-DFS allows each further worker one task's
/// memory for each step of the longest path; Petal's bound is tighter, since slots are planned for
/// the serial order.
#[test]
fn memory_follows_the_depth_of_a_tree_and_not_its_width() {
    for (n, depth) in [(1000, 8), (40, 10)] {
        let array_bytes = n * n * 8;
        let peak = |workers| {
            let plan = on_threads(workers, || tree(n, depth, &mut 0.0).explain());
            assert_waits(plan.schedule().unwrap(), workers);
            plan.peak_bytes()
        };
        let serial = peak(1);
        assert!(serial <= 2 * depth as usize * array_bytes, "{serial}");
        for workers in WORKERS {
            let bound = serial + workers * (array_bytes.min(512 << 10));
            assert!(
                peak(workers) <= bound && bound < (1 << depth) * array_bytes / 4,
                "{workers} workers"
            );
        }
    }
}

#[test]
fn small_uneven_kernels_are_packed_into_even_batches() {
    let results: Vec<Grid> =
        (0..200).map(|k| unknown::<f64>(shape!(~ (100 + k * 37 % 300))).exp()).collect();
    let plan = on_threads(4, || explain(&results));
    let schedule = plan.schedule().unwrap();
    let cycles: Vec<f64> = schedule.tasks.iter().map(|task| schedule.task_cycles(task)).collect();
    assert_eq!(cycles.len(), 4, "{plan}");
    assert!(cycles.iter().all(|&it| (it / cycles[0] - 1.0).abs() < 0.02), "{cycles:?}");
}
