//! The order in which workers take tasks: parallel depth-first (P-DFS).
//!
//! A worker takes the ready task that is earliest in the serial order, so `p` workers stay close
//! to what one would do, in time and so in cache (Blelloch, Gibbons and Matias, 1999). Among the
//! `p` earliest it prefers one whose data it holds.

use std::collections::BTreeSet;

use super::Task;

/// The tasks of one run that can start.
#[derive(Debug)]
pub struct ReadyQueue<'a> {
    tasks: &'a [Task],
    workers: usize,
    waiting_for: Vec<u32>,
    ready: BTreeSet<u32>,
}

impl<'a> ReadyQueue<'a> {
    /// The queue before any task has run.
    pub fn new(tasks: &'a [Task], workers: usize) -> Self {
        let waiting_for: Vec<u32> = tasks.iter().map(|task| task.predecessors).collect();
        let ready = (0..)
            .zip(&waiting_for)
            .filter(|(_, count)| **count == 0)
            .map(|(task, _)| task)
            .collect();
        Self { tasks, workers, waiting_for, ready }
    }

    /// How many tasks can start.
    pub fn available(&self) -> usize {
        self.ready.len()
    }

    /// The task that this worker should run next.
    pub fn take(&mut self, worker: usize) -> Option<usize> {
        let mut earliest = self.ready.iter().take(self.workers);
        let at_home = earliest.find(|&&task| self.tasks[task as usize].home == worker);
        let task = *at_home.or(self.ready.first())?;
        self.ready.take(&task).map(|task| task as usize)
    }

    /// Records that a task is done.
    pub fn finish(&mut self, task: usize) {
        for &successor in &self.tasks[task].successors {
            self.waiting_for[successor as usize] -= 1;
            if self.waiting_for[successor as usize] == 0 {
                self.ready.insert(successor);
            }
        }
    }
}
