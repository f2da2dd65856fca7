//! Puts stages in the order in which one thread would run them.
//!
//! The order is depth-first, so that a result is used, and its memory freed, before unrelated work
//! starts. One exception comes first: a stage that frees as much as it takes runs as soon as it can,
//! which keeps a sum over time steps from waiting for the last step.

use std::{cmp::Reverse, collections::BinaryHeap};

use smallvec::SmallVec;

use super::{BufferId, Home, Program, draft::Sketch};

/// Orders sketches that come in the order of their entries.
pub(super) fn order(program: &Program, sketches: Vec<Sketch>) -> Vec<Sketch> {
    let stored = |buffer: BufferId| program.storage(buffer).index();
    let inputs: Vec<SmallVec<[usize; 8]>> =
        sketches.iter().map(|it| it.inputs().into_iter().map(stored).collect()).collect();
    let mut is_written = vec![false; program.buffers.len()];
    sketches.iter().flat_map(|it| &it.outputs).for_each(|&it| is_written[stored(it)] = true);
    let mut readers: Vec<SmallVec<[usize; 2]>> = vec![SmallVec::new(); program.buffers.len()];
    let mut waiting = vec![0; sketches.len()];
    for (stage, inputs) in inputs.iter().enumerate() {
        for &input in inputs.iter().filter(|&&input| is_written[input]) {
            readers[input].push(stage);
            waiting[stage] += 1;
        }
    }
    let mut unread: Vec<usize> = readers.iter().map(SmallVec::len).collect();
    let frees_enough = |stage: usize, unread: &[usize]| {
        let dying = inputs[stage].iter().filter(|&&input| unread[input] == 1);
        let buffers = dying.map(|&input| &program.buffers[input]);
        let freed: f64 =
            buffers.filter(|it| !matches!(it.home, Home::Root(_))).map(|it| it.bytes()).sum();
        freed >= sketches[stage].outputs.iter().map(|&output| program[output].bytes()).sum()
    };

    // A stage may be queued twice: first as ready, and then as urgent.
    let mut ready: BinaryHeap<(bool, Reverse<usize>)> =
        (0..sketches.len()).filter(|&it| waiting[it] == 0).map(|it| (false, Reverse(it))).collect();
    let mut rank = vec![usize::MAX; sketches.len()];
    let mut placed = 0;
    while let Some((_, Reverse(stage))) = ready.pop() {
        if rank[stage] != usize::MAX {
            continue;
        }
        rank[stage] = placed;
        placed += 1;
        for &input in inputs[stage].iter().filter(|&&input| is_written[input]) {
            unread[input] -= 1;
            if unread[input] == 1
                && let Some(&last) = readers[input].iter().find(|&&it| rank[it] == usize::MAX)
                && waiting[last] == 0
                && frees_enough(last, &unread)
            {
                ready.push((true, Reverse(last)));
            }
        }
        for &reader in sketches[stage].outputs.iter().flat_map(|&it| &readers[stored(it)]) {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push((frees_enough(reader, &unread), Reverse(reader)));
            }
        }
    }
    assert_eq!(placed, sketches.len(), "stages never depend on each other in a cycle");
    let mut slots: Vec<Option<Sketch>> = std::iter::repeat_with(|| None).take(placed).collect();
    sketches.into_iter().zip(rank).for_each(|(sketch, rank)| slots[rank] = Some(sketch));
    slots.into_iter().flatten().collect()
}
