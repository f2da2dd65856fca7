//! Runs the executor on random task graphs, under random interleavings of its threads.
//!
//! Each task runs at most once, after those that it waits for, and never after its run has returned.
//! All run unless one fails, and shuttle reports a deadlock. `PETAL_TRIALS` sets how many are tried.
#![cfg(test)]

#[macro_use]
mod model;
#[path = "../../../petal-runtime/src/schedule/ready.rs"]
mod ready;

include!(concat!(env!("OUT_DIR"), "/executor.rs"));

/// What the executor imports.
mod schedule {
    pub(crate) use crate::{Task, ready::ReadyQueue};
}

use std::{
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Mutex},
};

use model::{below, rayon::Pool, switch};
use shuttle::{
    Config, FailurePersistence, Runner,
    scheduler::{PctScheduler, RandomScheduler},
    thread,
};

#[derive(Debug)]
pub(crate) struct Task {
    shard: usize,
    home: usize,
    predecessors: u32,
    successors: Vec<u32>,
}

impl Task {
    fn new(_groups: Range<usize>, shard: usize, home: usize) -> Self {
        Self { shard, home, predecessors: 0, successors: Vec::new() }
    }
}

fn random_graph(count: usize, seats: usize) -> Vec<Task> {
    let mut tasks: Vec<Task> = (0..count).map(|it| Task::new(0..0, it, below(seats))).collect();
    for later in 0..count {
        for earlier in (0..later).filter(|_| below(3) == 0) {
            tasks[earlier].successors.push(later as u32);
            tasks[later].predecessors += 1;
        }
    }
    tasks
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Waiting,
    Running,
    Done,
    Failed,
}

/// Counts a worker for as long as it holds what the run lent it.
struct Presence<'a>(&'a Mutex<usize>);

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        switch();
        *self.0.lock().unwrap() -= 1;
    }
}

/// One run, whose tasks may fail, panic, or make runs of their own down to `depth`.
fn check_run(depth: usize) {
    let seats = 1 + below(3);
    let tasks = random_graph(1 + below(6), seats);
    let (stages, present) = (Mutex::new(vec![Stage::Waiting; tasks.len()]), Mutex::new(0));
    let advance = |task: &Task, from, to| {
        assert_eq!(std::mem::replace(&mut stages.lock().unwrap()[task.shard], to), from);
    };
    let run = |task: &Task| {
        advance(task, Stage::Waiting, Stage::Running);
        for earlier in tasks.iter().filter(|it| it.successors.contains(&(task.shard as u32))) {
            advance(earlier, Stage::Done, Stage::Done);
        }
        (0..below(3) * below(12)).for_each(|_| switch());
        let fate = below(30);
        if fate > 26 && depth > 0 {
            check_run(depth - 1);
        }
        advance(task, Stage::Running, if fate < 2 { Stage::Failed } else { Stage::Done });
        match fate {
            0 => Err(task.shard),
            1 => panic::resume_unwind(Box::new(task.shard)),
            _ => Ok(()),
        }
    };
    let new_worker = || {
        *present.lock().unwrap() += 1;
        let presence = Presence(&present);
        move |task: &Task| {
            assert!(*presence.0.lock().unwrap() > 0);
            let _ = &presence;
            run(task)
        }
    };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| workers::run(&tasks, seats, new_worker)))
        .unwrap_or_else(|payload| Err(*payload.downcast().expect("a task's own panic")));
    let stages = stages.lock().unwrap();
    assert_eq!(*present.lock().unwrap(), 0);
    match outcome {
        Ok(()) => assert!(stages.iter().all(|&it| it == Stage::Done), "{stages:?}"),
        Err(task) => assert!(stages[task] == Stage::Failed && !stages.contains(&Stage::Running)),
    }
}

/// The run that a routine makes, of parts that wait for nothing.
fn check_sharing() {
    let calls = Mutex::new(vec![0; below(4)]);
    let count = calls.lock().unwrap().len();
    workers::share(count, &|part| {
        switch();
        calls.lock().unwrap()[part] += 1;
    });
    assert_eq!(calls.into_inner().unwrap(), vec![1; count]);
}

/// One or two callers, in the pool or outside it, make three runs each. The pool may have no thread
/// to spare.
fn scene() {
    let pool = Arc::<Pool>::default();
    let start = |work: fn(&Arc<Pool>)| {
        let pool = pool.clone();
        thread::spawn(move || work(&pool))
    };
    let call = |pool: &Arc<Pool>| {
        pool.enter(below(2) == 0);
        (0..2).for_each(|_| check_run(1));
        check_sharing();
    };
    let helpers: Vec<_> = (0..below(4)).map(|_| start(Pool::serve)).collect();
    let callers: Vec<_> = (0..=below(2)).map(|_| start(call)).collect();
    callers.into_iter().for_each(|it| it.join().unwrap());
    pool.close();
    helpers.into_iter().for_each(|it| it.join().unwrap());
    // Helpers that arrive after their run must find nothing to do.
    pool.serve();
}

fn trials() -> usize {
    std::env::var("PETAL_TRIALS").map_or(500, |it| it.parse().unwrap())
}

fn config() -> Config {
    let mut config = Config::new();
    (config.stack_size, config.failure_persistence) = (1 << 20, FailurePersistence::Print);
    config
}

#[test]
fn any_thread_may_run_next() {
    Runner::new(RandomScheduler::new_from_seed(1, trials()), config()).run(scene);
}

#[test]
fn a_thread_may_stall_for_long() {
    Runner::new(PctScheduler::new_from_seed(1, 4, trials()), config()).run(scene);
}
