//! Loops that ask only for a residual each turn.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use petal::prelude::*;

use crate::{check, evaluation::counted};

/// How many times each turn produces the state, when the loop makes `steps` steps a turn.
fn work_per_turn(start: LazyArray<f64>, steps: usize) -> Vec<usize> {
    let (mut state, count) = (start, Arc::<AtomicUsize>::default());
    let turn = |_| {
        let before = state.clone();
        for _ in 0..steps {
            state = counted(&(state.roll(0, 1) + 1.0), &count);
        }
        assert_eq!((&state - before).max().item().unwrap(), steps as f64);
        count.swap(0, Ordering::Relaxed) / state.size()
    };
    let work = with_backend(&Backend::reference(), || (0..40).map(turn).collect());
    check(state.min(), (40 * steps) as f64);
    work
}

#[test]
fn no_step_runs_twice_once_the_loop_is_evident() {
    assert_eq!(work_per_turn(zeros([8]), 1)[5..], [1; 35]);
    assert_eq!(work_per_turn(lazy(vec![0.0; 8]), 3)[5..], [3; 35]);
}

#[test]
fn a_state_that_starts_as_a_broadcast_is_kept_too() {
    assert_eq!(work_per_turn(lazy(0.0).broadcast_to([8]), 1)[10..], [1; 30]);
}

#[test]
fn a_graph_that_is_only_probed_often_keeps_its_history() {
    let x = lazy([1.0, 2.0, 3.0]);
    let outer = &x * x.insert_axis(0);
    for _ in 0..20 {
        check(outer.sum(), 36.0);
    }
    check(substitute(outer.sum(), ones([3]), &x), 9.0);
}

#[test]
fn a_broadcast_within_a_loop_is_not_kept() {
    let mut x = lazy([1i64, 2]);
    for turn in 1..20 {
        x += 1;
        // Eight terabytes, if it were stored.
        let wide = x.broadcast_to([2, 1 << 39]);
        for column in [0, 1] {
            check(wide.slice(1, column).sum(), 3 + 2 * turn);
        }
    }
}

#[test]
fn a_fault_in_the_state_counts_only_if_it_is_asked_for() {
    let mut state = lazy([6, 6]) / [1, 0];
    for turn in 1..10 {
        state += 1;
        check(state.slice(0, 0), 6 + turn);
    }
}
