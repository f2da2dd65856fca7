//! The tape: a kernel's body as a flat list, in which operands come before their uses.

use smallvec::SmallVec;

use crate::{
    array::DType,
    error::Location,
    graph::{Fold, MemoKey, Value, build::Operation},
    index::Range,
};

/// The place of an entry on the tape.
pub(super) type Id = u32;

/// The number of an index. Those of the kernel come first, then those of each reduction.
pub(super) type IndexId = usize;

/// Some indices. The macro allows no more than there are bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct IndexSet(u128);

impl IndexSet {
    pub fn of(index: IndexId) -> Self {
        Self(1 << index)
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members, outermost first.
    pub fn iter(self) -> impl Iterator<Item = IndexId> {
        let end = (u128::BITS - self.0.leading_zeros()) as usize;
        (0..end).filter(move |index| self.0 >> index & 1 == 1)
    }
}

/// What a subscript does about the ends of its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Mode {
    /// It must stay within them wherever the kernel runs.
    Exact,
    /// It must stay within them wherever its value reaches a result.
    Guarded,
    /// It is brought back within them.
    Bounded(Boundary),
}

/// How an axis continues beyond its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Boundary {
    Wrap,
    Clamp,
    /// Reflected, without repeating the edge.
    Mirror,
}

/// One subscript of a read.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Subscript {
    /// An `i64` entry.
    pub(super) value: Id,
    pub(super) mode: Mode,
}

/// What a reduction yields.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Reduction {
    Fold(Fold),
    /// Where the least or greatest element lies: one entry for each index, side by side.
    Place(Fold),
}

/// An entry and the type that the user sees, which is complex even for a real literal in a
/// complex expression.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Root {
    pub(super) id: Id,
    pub(super) dtype: DType,
}

/// One value of a kernel.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Entry {
    /// A literal or a captured number, whose parts start at this slot of [`Tape::scalars`].
    Scalar { slot: u32, dtype: DType },
    /// An `i64` in a subscript. Unlike a scalar, it shapes the graph.
    Constant(i64),
    /// An index as an `i64`.
    Index(IndexId),
    /// An input without subscripts.
    Whole(usize),
    /// An input, with one of [`Tape::subscripts`] for each axis, starting at `first`.
    Read { input: usize, first: usize },
    /// An operation on earlier entries.
    Apply(Operation, Operands),
    /// The `output`-th result of reducing `body` over some indices.
    Reduce { reduction: Reduction, body: Root, over: IndexSet, output: u32 },
    /// A value that failed, or that waits for a second pass. No plan ever needs one.
    Missing,
}

impl Entry {
    /// Appends words that tell this entry from every other. A kernel in a loop spends most of its
    /// time here, so the common entries are packed: a first word with a tag in its low three bits.
    #[inline]
    fn write_key(&self, key: &mut MemoKey) {
        let tagged = |tag: u32, low: u32, high: u32| pair(low << 3 | tag, high);
        match *self {
            Self::Constant(value) if i32::try_from(value).is_ok() => {
                key.word(tagged(0, 0, value as u32))
            }
            Self::Index(index) => key.word(tagged(1, 0, index as u32)),
            Self::Read { input, first } => key.word(tagged(2, input as u32, first as u32)),
            Self::Scalar { slot, dtype } => key.word(tagged(3, 0, slot)).scalar(dtype),
            Self::Apply(operation, Operands { ids: [a, b, _], len: len @ ..3 }) => {
                key.word(tagged(4 + u32::from(len == 2), a, b)).value(operation)
            }
            _ => key.word(tagged(6, 0, 0)).value(self),
        };
    }
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The one to three operands of an operation.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Operands {
    ids: [Id; 3],
    len: u8,
}

impl Operands {
    #[inline]
    pub fn new(ids: &[Id]) -> Self {
        Self { ids: [0, 1, 2].map(|at| ids.get(at).copied().unwrap_or(0)), len: ids.len() as u8 }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Id> {
        self.ids[..self.len.into()].iter()
    }
}

/// An index as the user declared it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Index {
    pub name: &'static str,
    /// The range given by `in shape`.
    pub stated: Option<Range>,
}

/// An array that a kernel reads, and what the user called it.
#[derive(Debug)]
pub(super) struct Input {
    pub name: &'static str,
    pub value: Value,
    /// The first input of this name. `f(u)[i + 1] - f(u)[i]` reads one array, as ranges go.
    pub namesake: usize,
}

/// Room for a small stencil, so that its tape is allocated once.
const ENTRIES: usize = 32;

/// A traced kernel.
#[derive(Debug)]
pub(super) struct Tape {
    pub entries: Vec<Entry>,
    pub subscripts: SmallVec<[Subscript; 16]>,
    pub indices: SmallVec<[Index; 4]>,
    /// Distinct arrays.
    pub inputs: SmallVec<[Input; 4]>,
    pub scalars: SmallVec<[u64; 8]>,
    /// The user's line.
    pub at: Location,
}

impl Tape {
    pub fn new(at: Location) -> Self {
        Self {
            entries: Vec::with_capacity(ENTRIES),
            subscripts: SmallVec::new(),
            indices: SmallVec::new(),
            inputs: SmallVec::new(),
            scalars: SmallVec::new(),
            at,
        }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> Id {
        self.entries.push(entry);
        self.entries.len() as Id - 1
    }

    pub fn entry(&self, id: Id) -> &Entry {
        &self.entries[id as usize]
    }

    /// The number of an input, which is added unless it is one already.
    pub fn input(&mut self, name: &'static str, value: &Value) -> usize {
        self.inputs.iter().position(|input| input.value.id() == value.id()).unwrap_or_else(|| {
            let namesake = self.inputs.iter().take_while(|input| input.name != name).count();
            self.inputs.push(Input { name, value: value.clone(), namesake });
            self.inputs.len() - 1
        })
    }

    /// The subscripts of a [`Entry::Read`].
    pub fn subscripts(&self, input: usize, first: usize) -> &[Subscript] {
        &self.subscripts[first..][..self.inputs[input].value.shape().rank()]
    }

    /// The entries that `entry` is computed from, the body of a reduction aside.
    fn operands(&self, entry: &Entry) -> SmallVec<[Id; 3]> {
        match *entry {
            Entry::Apply(_, operands) => operands.iter().copied().collect(),
            Entry::Read { input, first } => {
                self.subscripts(input, first).iter().map(|subscript| subscript.value).collect()
            }
            _ => SmallVec::new(),
        }
    }

    /// For each entry, the indices that it varies with.
    pub fn dependencies(&self) -> Vec<IndexSet> {
        let mut sets: Vec<IndexSet> = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            sets.push(match *entry {
                Entry::Index(index) => IndexSet::of(index),
                Entry::Reduce { body, over, .. } => sets[body.id as usize].without(over),
                _ => (self.operands(entry).iter())
                    .fold(IndexSet::default(), |all, &id| all.union(sets[id as usize])),
            });
        }
        sets
    }

    /// The entries that `roots` need, ascending.
    pub fn needed(&self, roots: &[Root], depth: Depth) -> Vec<Id> {
        let mut is_needed = vec![false; self.entries.len()];
        roots.iter().for_each(|root| is_needed[root.id as usize] = true);
        for (id, entry) in self.entries.iter().enumerate().rev() {
            match (is_needed[id], entry, depth) {
                (false, ..) => {}
                (true, Entry::Reduce { body, .. }, Depth::IntoReductions) => {
                    is_needed[body.id as usize] = true;
                }
                (true, ..) => {
                    self.operands(entry).iter().for_each(|&id| is_needed[id as usize] = true)
                }
            }
        }
        self.ids().filter(|&id| is_needed[id as usize]).collect()
    }

    /// Whether `root` needs a missing value.
    pub fn is_waiting(&self, root: Root) -> bool {
        let needed = self.needed(&[root], Depth::IntoReductions);
        needed.iter().any(|&id| matches!(self.entry(id), Entry::Missing))
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.entries.len() as Id
    }

    /// Words that determine every form made from this tape.
    pub fn write_key(&self, key: &mut MemoKey) {
        key.word(pair(self.entries.len() as u32, self.subscripts.len() as u32));
        self.entries.iter().for_each(|entry| entry.write_key(key));
        for subscript in &self.subscripts {
            let mode = match subscript.mode {
                Mode::Exact => 0,
                Mode::Guarded => 1,
                Mode::Bounded(boundary) => 2 + boundary as u32,
            };
            key.word(pair(subscript.value, mode));
        }
        key.word(self.indices.len() as u64);
        for index in &self.indices {
            key.value(index.stated);
        }
        key.word(self.inputs.len() as u64);
        for input in &self.inputs {
            key.word(input.namesake as u64).input(&input.value);
        }
    }
}

/// How far [`Tape::needed`] looks.
#[derive(Clone, Copy)]
pub(super) enum Depth {
    /// A reduction is a leaf, as it is within one map.
    UpToReductions,
    IntoReductions,
}
