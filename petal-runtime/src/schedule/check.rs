//! Checks a schedule against the promises that make it safe to run.

use super::{
    Group, Place, Schedule, Task,
    usage::{count, reached},
};
use crate::lower::{Access, BufferId, Home, volume};

/// Ordering is checked for every pair of tasks, so only among this many.
const MAX_TASKS: usize = 2000;

/// A box of a buffer that a task touches.
struct Touch {
    slot: u32,
    buffer: BufferId,
    ends: Vec<[i64; 2]>,
    is_write: bool,
}

/// Panics unless every access to a whole buffer is in bounds, shards write each output once, and a
/// path of edges orders any two batches that touch the same memory.
pub fn check(schedule: &Schedule) {
    schedule.groups.iter().for_each(check_coverage);
    let tasks = &schedule.tasks[..schedule.tasks.len().min(MAX_TASKS)];
    let touches: Vec<Vec<Touch>> = tasks.iter().map(|task| touches(schedule, task)).collect();
    let mut follows = vec![vec![false; tasks.len()]; tasks.len()];
    for (at, task) in tasks.iter().enumerate().rev() {
        let (earlier, later) = follows.split_at_mut(at + 1);
        for next in task.successors.iter().map(|&it| it as usize).filter(|&it| it < tasks.len()) {
            assert!(next > at, "task {at} comes after its successor {next}");
            earlier[at][next] = true;
            earlier[at].iter_mut().zip(&later[next - at - 1]).for_each(|(mine, its)| *mine |= its);
        }
        let is_unordered =
            |&other: &usize| !earlier[at][other] && tasks[other].groups != task.groups;
        for other in (at + 1..tasks.len()).filter(is_unordered) {
            let clashes = |a: &Touch| touches[other].iter().any(|b| clash(schedule, a, b));
            assert!(!touches[at].iter().any(clashes), "tasks {at} and {other} race");
        }
    }
}

fn check_coverage(group: &Group) {
    for &output in group.outputs.iter().filter(|_| group.routine.is_none()) {
        let (mut written, mut size) = (0.0, 0.0);
        let stores =
            |stores: &[Access]| stores.iter().filter(|it| it.buffer == output).count() as f64;
        for (sweep, part) in (0..group.shards()).flat_map(|shard| group.work(shard)) {
            written += stores(&sweep.kernel.stores) * count(&part);
        }
        for sweep in &group.sweeps {
            size += stores(&sweep.kernel.stores) * volume(&sweep.kernel.extents);
        }
        assert!(
            (written - size).abs() <= size * 1e-12,
            "shards run {written} of {size} stores to {output}"
        );
    }
}

fn touches(schedule: &Schedule, task: &Task) -> Vec<Touch> {
    let mut touches = Vec::new();
    let mut add = |buffer: BufferId, is_write, ends: &dyn Fn(usize, i64) -> [i64; 2]| {
        let Place::Whole(slot) = schedule.places[buffer.index()] else { return };
        let dims = schedule.program[buffer].dims();
        let ends: Vec<_> =
            dims.iter().enumerate().map(|(axis, &len)| ends(axis, len as i64)).collect();
        let is_inside =
            ends.iter().zip(dims).all(|(&[first, last], &len)| first >= 0 && last < len as i64);
        assert!(is_inside, "{ends:?} is outside {buffer}, of {dims:?}");
        if !matches!(schedule.program[buffer].home, Home::Leaf(_)) {
            touches.push(Touch { slot, buffer, ends, is_write });
        }
    };
    for group in &schedule.groups[task.groups.clone()] {
        if group.routine.is_some() {
            group.inputs.iter().for_each(|&it| add(it, false, &|_, len| [0, len - 1]));
            group.outputs.iter().for_each(|&it| add(it, true, &|_, len| [0, len - 1]));
        }
        for (sweep, part) in group.work(task.shard) {
            for (accesses, is_write) in
                [(&sweep.kernel.loads[..], false), (&sweep.kernel.stores, true)]
            {
                for it in accesses {
                    add(it.buffer, is_write, &|axis, len| match it.gathered >> axis & 1 {
                        0 => reached(it, axis, &part),
                        _ => [0, len - 1],
                    });
                }
            }
        }
    }
    touches
}

fn clash(schedule: &Schedule, a: &Touch, b: &Touch) -> bool {
    let overlap = |a: [i64; 2], b: [i64; 2]| a[0] <= b[1] && b[0] <= a[1];
    let bytes = |it: &Touch| {
        let buffer = &schedule.program[it.buffer];
        let at = |end: usize| {
            it.ends
                .iter()
                .zip(&buffer.layout.strides)
                .map(|(ends, &stride)| ends[end] * stride as i64)
                .sum::<i64>()
        };
        [at(0) * buffer.dtype.size() as i64, (at(1) + 1) * buffer.dtype.size() as i64 - 1]
    };
    let is_alike = |a: BufferId, b: BufferId| {
        let (a, b) = (&schedule.program[a], &schedule.program[b]);
        (a.dtype, &a.layout) == (b.dtype, &b.layout)
    };
    a.slot == b.slot
        && (a.is_write || b.is_write)
        && schedule.program[a.buffer].bytes() > 0.0
        && [a, b].iter().all(|it| schedule.program[it.buffer].can_exist())
        && match is_alike(a.buffer, b.buffer) {
            true => a.ends.iter().zip(&b.ends).all(|(a, b)| overlap(*a, *b)),
            false => overlap(bytes(a), bytes(b)),
        }
}
