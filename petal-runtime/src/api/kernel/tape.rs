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
#[derive(Clone, Debug, Hash)]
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
    Apply(Operation, SmallVec<[Id; 3]>),
    /// The `output`-th result of reducing `body` over some indices.
    Reduce { reduction: Reduction, body: Root, over: IndexSet, output: u32 },
    /// A value that failed, or that waits for a second pass. No plan ever needs one.
    Missing,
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
            entries: Vec::with_capacity(16),
            subscripts: SmallVec::new(),
            indices: SmallVec::new(),
            inputs: SmallVec::new(),
            scalars: SmallVec::new(),
            at,
        }
    }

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
            Entry::Apply(_, ref operands) => operands.clone(),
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
        key.value(&self.entries).value(&self.subscripts[..]).word(self.indices.len() as u64);
        for index in &self.indices {
            key.value(index.stated);
        }
        key.word(self.inputs.len() as u64);
        for input in &self.inputs {
            key.word(input.namesake as u64).array(input.value.array());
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
