//! Finds where in a [`Listing`] each value is live and where it is read.

use super::{
    Kind, Value,
    code::{Home, Listing},
};

/// The positions from a value's first write to the last at which it matters.
#[derive(Clone, Copy)]
pub struct Lifetime {
    /// `None` for what exists before the function starts.
    pub start: Option<u32>,
    pub end: u32,
}

impl Lifetime {
    /// Whether the value exists before a position.
    pub fn precedes(self, position: usize) -> bool {
        self.start.is_none_or(|start| (start as usize) < position)
    }
}

/// The lifetimes and reads of all values.
pub struct Lifetimes {
    lifetimes: Vec<Lifetime>,
    /// For the position of each loop's start, that of its end.
    loop_ends: Vec<u32>,
    /// The positions of all reads, value by value.
    reads: Vec<u32>,
    /// Where the reads of each value start, and then their number.
    first_reads: Vec<u32>,
}

impl Lifetimes {
    /// A value that a loop uses but does not create lives until that loop ends.
    pub fn new<O>(listing: &Listing<O>) -> Self {
        let instructions = &listing.instructions;
        let mut loop_ends = vec![0; instructions.len()];
        let mut first_reads = vec![0u32; listing.values.len() + 1];
        let mut open = Vec::new();
        for (position, instruction) in instructions.iter().enumerate() {
            match instruction.kind {
                Kind::Loop => open.push(position),
                Kind::Repeat(_) => loop_ends[open.pop().expect("a loop is open")] = position as u32,
                _ => instruction.for_each_read(|value| first_reads[value.index()] += 1),
            }
        }
        let mut total = 0;
        for count in &mut first_reads {
            total += std::mem::replace(count, total);
        }
        let mut reads = vec![0; total as usize];
        let mut next = first_reads.clone();
        let mut lifetimes = vec![Lifetime { start: None, end: 0 }; listing.values.len()];
        for (position, instruction) in instructions.iter().enumerate() {
            match instruction.kind {
                Kind::Loop => open.push(position),
                Kind::Repeat(_) => drop(open.pop()),
                _ => {}
            }
            let touch = |lifetime: &mut Lifetime| {
                let outermost = open.iter().find(|&&start| lifetime.precedes(start));
                let end = outermost.map_or(position as u32, |&start| loop_ends[start]);
                lifetime.end = lifetime.end.max(end);
            };
            instruction.for_each_read(|value| {
                reads[next[value.index()] as usize] = position as u32;
                next[value.index()] += 1;
                touch(&mut lifetimes[value.index()]);
            });
            if let Some(result) = instruction.result {
                debug_assert_eq!(listing.values[result.index()].home, Home::Stack);
                let lifetime = &mut lifetimes[result.index()];
                lifetime.start.get_or_insert(position as u32);
                touch(lifetime);
            }
        }
        Self { lifetimes, loop_ends, reads, first_reads }
    }

    /// When a value is live.
    pub fn of(&self, value: Value) -> Lifetime {
        self.lifetimes[value.index()]
    }

    /// The position of the end of the loop that starts at a position.
    pub fn loop_end(&self, start: usize) -> usize {
        self.loop_ends[start] as usize
    }

    /// The positions at which a value is read, in order.
    pub fn reads(&self, value: Value) -> &[u32] {
        let (first, next) = (self.first_reads[value.index()], self.first_reads[value.index() + 1]);
        &self.reads[first as usize..next as usize]
    }

    /// The first read of a value after a position, or `usize::MAX`.
    pub fn next_read(&self, value: Value, position: usize) -> usize {
        let reads = self.reads(value);
        let next = reads.partition_point(|&read| read as usize <= position);
        reads.get(next).map_or(usize::MAX, |&read| read as usize)
    }
}
