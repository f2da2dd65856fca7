//! Sorts, running sums and scatters: a routine in, [`Call`]s of fixed device functions out.
//!
//! A sort orders tiles in shared memory and then merges them along merge paths (Odeh, Green, Mwassi,
//! Shmueli and Birk, 2012). A scan cumulates the totals of short chunks, level by level. A scatter
//! sorts its keys and adds each slice's values from such levels, so it needs no atomics.

use super::{Job, Pass, Planner, THREADS, Word, nest::count};
use crate::{
    array::{DType, Dims, Prim},
    graph::{Fold, Routine},
    index::{Range, Shape},
    lower::{BufferId, Reason},
};

/// The elements that one thread of a scan or a sort holds. The device functions agree.
const CHUNK: usize = 8;
/// The elements that one block of a sort holds.
pub const SORT_TILE: usize = CHUNK * THREADS;
/// Sorts count in 32 bits.
const MAX_SORTED: usize = i32::MAX as usize - SORT_TILE;
/// How many levels of totals that many keys have.
const MAX_LEVELS: usize = 10;

/// What a sort moves about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Items {
    /// The numbers that the keys stand for.
    pub prim: Prim,
    /// Whether each key carries its first position, in 32 bits.
    pub has_places: bool,
}

impl Items {
    /// The size of one, in bytes.
    pub fn size(self) -> usize {
        self.prim.size() << u32::from(self.has_places)
    }
}

/// A device function. `codegen/cuda/routines.cu` lists the arguments of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Primitive {
    Totals(Prim, Fold),
    Scan(Prim, Fold),
    Locate(Prim),
    Scatter(Prim),
    SortTiles(Items),
    FindPaths(Items),
    Merge(Items),
    Unpack(Items),
}

/// One launch of a device function.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Call {
    pub primitive: Primitive,
    pub blocks: usize,
    pub arguments: Vec<Word>,
}

const NULL: Word = Word::Fixed(0);

impl Planner<'_> {
    /// The type of a buffer's values. A complex number is two.
    fn prim(&self, buffer: BufferId) -> Prim {
        self.program[buffer].dtype.prim().expect("it holds numbers")
    }

    /// The values of a buffer before, along and after an axis.
    fn around(&self, buffer: BufferId, axis: usize) -> [usize; 3] {
        let (dims, parts) = (self.program[buffer].dims(), self.program[buffer].dtype.parts());
        [count(&dims[..axis]), dims[axis], count(&dims[axis + 1..]).saturating_mul(parts)]
    }

    /// Schedules a routine on numbers, none of whose arrays is empty.
    pub(super) fn routine(
        &mut self,
        it: &Routine,
        inputs: &[BufferId],
        to: BufferId,
        shape: &Shape,
    ) {
        let size = |buffer: BufferId| count(self.program[buffer].dims());
        let dims = self.program[to].dims().clone();
        match *it {
            Routine::Sort | Routine::Argsort if size(to) <= MAX_SORTED => {
                let from = self.dense(inputs[0], &dims);
                let items = Items { prim: self.prim(from), has_places: *it == Routine::Argsort };
                let [rows, len, _] = self.around(from, dims.len() - 1);
                let (sorted, range) =
                    (self.sort(items, from, rows, len), shape.ranges()[dims.len() - 1]);
                let [first, stride] = [range.first(), range.stride()].map(Word::Fixed);
                let arguments = [sorted.into(), to.into(), (rows * len).into(), first, stride];
                self.call(Primitive::Unpack(items), rows * len, &arguments);
            }
            // Only a sum treats the parts of a complex number apart.
            Routine::Cumulate { fold, axis }
                if fold == Fold::Sum || self.program[to].dtype.parts() == 1 =>
            {
                let from = self.dense(inputs[0], &dims);
                self.cumulate(fold, from, to, self.around(to, axis));
            }
            Routine::ScatterAdd { axis } if size(inputs[1]).max(dims[axis]) <= MAX_SORTED => {
                self.scatter(inputs, to, axis, shape.ranges()[axis]);
            }
            _ => self.push(Job::Host),
        }
    }

    fn call(&mut self, primitive: Primitive, threads: usize, arguments: &[Word]) {
        let call =
            Call { primitive, blocks: threads.div_ceil(THREADS), arguments: arguments.into() };
        self.push(Job::Pass(Pass::Call(call)));
    }

    fn scratch(&mut self, prim: Prim, dims: &[usize]) -> BufferId {
        self.program.add_temporary(DType::Prim(prim), dims, Reason::PartialResult)
    }

    /// Returns a buffer of items in which each row is in order.
    fn sort(&mut self, items: Items, from: BufferId, rows: usize, len: usize) -> BufferId {
        let mut room = || self.scratch(Prim::U8, &[rows, len, items.size()]);
        let (mut sorted, mut spare) = (room(), room());
        let mut run = len.next_power_of_two().clamp(CHUNK, SORT_TILE);
        let tiles = rows * len.div_ceil(run);
        let arguments = |from: BufferId, to: BufferId, run: usize, paths: Word| {
            [from.into(), to.into(), rows.into(), len.into(), run.into(), paths]
        };
        let first = arguments(from, sorted, run, NULL);
        self.call(Primitive::SortTiles(items), tiles * (run / CHUNK), &first);
        let paths = self.scratch(Prim::I32, &[tiles]);
        while run < len {
            let arguments = arguments(sorted, spare, run, paths.into());
            self.call(Primitive::FindPaths(items), tiles, &arguments);
            self.call(Primitive::Merge(items), tiles * THREADS, &arguments);
            (sorted, spare, run) = (spare, sorted, 2 * run);
        }
        sorted
    }

    /// Calls a function that has one thread for each chunk of the middle axis.
    fn on_chunks(&mut self, primitive: Primitive, buffers: [Word; 3], dims: [usize; 3]) {
        let threads = count(&[dims[0], dims[1].div_ceil(CHUNK), dims[2]]);
        self.call(primitive, threads, &[buffers, dims.map(Word::from)].concat());
    }

    /// The totals of the chunks of `from`, the totals of those, and so on while there is a whole
    /// chunk, each with its dims. The first are read in the order of the items at `order`.
    fn levels(
        &mut self,
        fold: Fold,
        from: BufferId,
        mut order: Word,
        dims: [usize; 3],
    ) -> Vec<(BufferId, [usize; 3])> {
        let (prim, mut levels) = (self.prim(from), vec![(from, dims)]);
        while let Some(&(from, dims @ [outer, len @ (CHUNK..), inner])) = levels.last() {
            let fewer = [outer, len.div_ceil(CHUNK), inner];
            let totals = self.scratch(prim, &fewer);
            self.on_chunks(
                Primitive::Totals(prim, fold),
                [from.into(), totals.into(), order],
                dims,
            );
            levels.push((totals, fewer));
            order = NULL;
        }
        levels
    }

    fn cumulate(&mut self, fold: Fold, from: BufferId, to: BufferId, dims: [usize; 3]) {
        let (scan, mut carries) = (Primitive::Scan(self.prim(from), fold), NULL);
        for (level, dims) in self.levels(fold, from, NULL, dims).into_iter().rev() {
            let result = if level == from { to } else { level };
            self.on_chunks(scan, [level.into(), result.into(), carries], dims);
            carries = result.into();
        }
    }

    fn scatter(&mut self, inputs: &[BufferId], to: BufferId, axis: usize, range: Range) {
        let [dims, key_dims] = [to, inputs[1]].map(|it| self.program[it].dims().clone());
        let spread: Dims = [&dims[..axis], &key_dims, &dims[axis + 1..]].concat().into();
        let (base, keys) = (self.dense(inputs[0], &dims), self.dense(inputs[1], &key_dims));
        let values = self.dense(inputs[2], &spread);
        let ([outer, len, inner], keys_len) = (self.around(to, axis), count(&key_dims));

        let positions = self.scratch(Prim::U32, &[keys_len]);
        let [first, stride] = [range.first(), range.stride()].map(Word::Fixed);
        let arguments = [keys.into(), positions.into(), keys_len.into(), first, stride, len.into()];
        self.call(
            Primitive::Locate(self.prim(keys)),
            keys_len,
            &[&arguments[..], &[Word::Flag]].concat(),
        );
        let order = self.sort(Items { prim: Prim::U32, has_places: true }, positions, 1, keys_len);
        let levels = self.levels(Fold::Sum, values, order.into(), [outer, keys_len, inner]);

        let mut arguments: Vec<Word> = [base, to, order].map(Word::from).into();
        arguments.extend([outer, len, inner, keys_len].map(Word::from));
        arguments.extend((0..=MAX_LEVELS).map(|at| levels.get(at).map_or(NULL, |it| it.0.into())));
        self.call(Primitive::Scatter(self.prim(to)), count(&[outer, len, inner]), &arguments);
    }
}
