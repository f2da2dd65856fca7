//! What a schedule costs: its memory, its traffic, and its time on any number of workers.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

use foldhash::HashMap;

use super::{Group, Place, ReadyQueue, Schedule, Slot, Sweep, Task};
use crate::lower::{Access, BufferId, volume};

/// How many iterations a box holds.
pub(super) fn count(iterations: &[Range<i64>]) -> f64 {
    iterations.iter().map(|range| (range.end - range.start) as f64).product()
}

/// The least and greatest position of one axis that an access touches in a box of iterations.
pub(super) fn reached(access: &Access, axis: usize, iterations: &[Range<i64>]) -> [i64; 2] {
    let mut ends = [access.map.offset(axis); 2];
    for (iteration, scale) in access.map.terms(axis) {
        let [first, last] =
            [iterations[iteration].start, iterations[iteration].end - 1].map(|it| it * scale);
        ends = [ends[0] + first.min(last), ends[1] + first.max(last)];
    }
    ends
}

impl Group {
    /// Each sweep that a shard runs, with the iterations that it covers.
    pub(super) fn work(&self, shard: usize) -> impl Iterator<Item = (&Sweep, super::Ticks)> {
        let ticks = self.ticks(shard);
        self.sweeps.iter().filter_map(move |sweep| Some((sweep, sweep.iterations(&ticks)?)))
    }
}

impl Schedule {
    /// The bytes of whole arrays that a group reads or writes, each counted once.
    pub fn traffic(&self, group: &Group) -> f64 {
        let whole = |buffer: &BufferId| self.program[*buffer].bytes();
        if group.routine.is_some() {
            return group.inputs.iter().chain(&group.outputs).map(whole).sum();
        }
        let mut touched: HashMap<BufferId, f64> = HashMap::default();
        for Sweep { kernel, .. } in &group.sweeps {
            for access in kernel.loads.iter().chain(&kernel.stores) {
                let moves = |axis: &usize| access.map.uses(*axis) || access.gathered != 0;
                let axes = (0..kernel.extents.len()).filter(moves);
                let elements: f64 = axes.map(|axis| kernel.extents[axis] as f64).product();
                let dtype = self.program[access.buffer].dtype;
                *touched.entry(access.buffer).or_default() +=
                    elements * (dtype.size() / dtype.parts()) as f64;
            }
        }
        touched.retain(|buffer, _| matches!(self.places[buffer.index()], Place::Whole(_)));
        touched.iter().map(|(buffer, bytes)| bytes.min(whole(buffer))).sum()
    }

    /// The most bytes that a run on `workers` holds at once, besides its inputs, the caller's
    /// storage, and what routines need while they run.
    pub fn peak_bytes(&self, workers: usize) -> f64 {
        let scratch = self.groups.iter().map(|group| group.scratch_bytes).max().unwrap_or(0);
        let mut lasting = scratch as f64 * workers.min(self.tasks.len()) as f64;
        // For each group, the change in the bytes of the arrays that are freed after their last use.
        let mut changes = vec![0.0; self.groups.len() + 1];
        let mut lives: HashMap<u32, Range<usize>> = HashMap::default();
        for (at, group) in self.groups.iter().enumerate() {
            for buffer in group.inputs.iter().chain(&group.outputs) {
                if let Place::Whole(slot) = self.places[buffer.index()] {
                    lives.entry(slot).or_insert(at..at).end = at + 1;
                }
            }
        }
        for (number, slot) in (0..).zip(&self.slots) {
            match (*slot, lives.get(&number)) {
                (Slot::Bytes(bytes), _) => lasting += bytes as f64,
                (Slot::Result(buffer), _) => lasting += self.program[buffer].bytes(),
                (Slot::Objects(buffer) | Slot::Returned(buffer), Some(life)) => {
                    let end = if self.program.roots.contains(&buffer) {
                        self.groups.len()
                    } else {
                        life.end
                    };
                    changes[life.start] += self.program[buffer].bytes();
                    changes[end] -= self.program[buffer].bytes();
                }
                _ => {}
            }
        }
        let live = changes.iter().scan(0.0, |live, change| {
            *live += change;
            Some(*live)
        });
        lasting + live.fold(0.0, f64::max)
    }

    /// An estimate of a task's cycles, ghosts included, with its data in cache.
    pub fn task_cycles(&self, task: &Task) -> f64 {
        let of_group = |group: &Group| match group.routine {
            Some(_) => group.cycles,
            None => (group.work(task.shard))
                .map(|(it, part)| it.kernel.cycles() * count(&part) / volume(&it.kernel.extents))
                .sum(),
        };
        self.groups[task.groups.clone()].iter().map(of_group).sum()
    }

    /// Plays the tasks out on `workers`, as the executor would if each took its estimate and
    /// `overhead` more. Returns the cycles during which each task runs.
    pub fn simulate(&self, workers: usize, overhead: u64) -> Vec<Range<u64>> {
        let mut queue = ReadyQueue::new(&self.tasks, workers);
        let mut times = vec![0..0; self.tasks.len()];
        let (mut idle, mut running, mut now) =
            ((0..workers).rev().collect::<Vec<_>>(), BinaryHeap::new(), 0);
        loop {
            while let Some(task) = idle.last().and_then(|&worker| queue.take(worker)) {
                times[task] = now..now + overhead + self.task_cycles(&self.tasks[task]) as u64;
                running.push(Reverse((times[task].end, task, idle.pop())));
            }
            let Some(Reverse((end, task, worker))) = running.pop() else { return times };
            now = end;
            queue.finish(task);
            idle.extend(worker);
        }
    }
}
