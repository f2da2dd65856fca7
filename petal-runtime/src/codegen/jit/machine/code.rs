//! Structured code on virtual registers, which shares and hoists as it is written.
//!
//! A pure instruction is looked up first, and otherwise goes to the outermost open scope that has
//! all its operands. That one rule hoists invariants and shares loads between the copies of an
//! unrolled body. What must stay in a scope, such as a load that is only valid there, has an
//! operand that was [pinned](Code::pin) to it.

use std::{
    hash::{Hash, Hasher},
    num::NonZeroU32,
};

use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;

use super::{Call, Condition};

/// A kind of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Int,
    Vector,
    Mask,
}

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(NonZeroU32);

impl Value {
    /// The address of the frame, which has a register of its own.
    pub const FRAME: Self = Self(NonZeroU32::MIN);

    pub(super) fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub(super) fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Value,
    /// An integer, and a scale of 1, 2, 4 or 8.
    pub index: Option<(Value, u8)>,
    pub displacement: i32,
}

impl Address {
    /// The address that an integer holds.
    pub fn new(base: Value) -> Self {
        Self { base, index: None, displacement: 0 }
    }

    /// The address some bytes further.
    pub fn plus(self, bytes: i32) -> Self {
        Self { displacement: self.displacement + bytes, ..self }
    }
}

/// An operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A value that must be in a register.
    Register(Value),
    /// A value that may be read from memory, if no other source is.
    Either(Value),
    /// The instruction's address.
    Memory,
}

impl Source {
    pub(super) fn value(self) -> Option<Value> {
        match self {
            Self::Register(value) | Self::Either(value) => Some(value),
            Self::Memory => None,
        }
    }
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<O> {
    /// An instruction of the machine.
    Op(O),
    /// The result is the one source, in full.
    Copy,
    /// The result is one of the function's arguments.
    Argument(u8),
    /// The result is a function of the sources, all vectors.
    Call(Call),
    /// Starts code that runs if the last comparison holds.
    If(Condition),
    EndIf,
    /// Starts code that runs at least once.
    Loop,
    /// Ends a loop, which runs again if the last comparison holds.
    Repeat(Condition),
    /// Ends the function with the one source.
    Return,
}

/// An operation and its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction<O> {
    pub(super) kind: Kind<O>,
    pub(super) result: Option<Value>,
    pub(super) sources: [Option<Source>; 3],
    pub(super) address: Option<Address>,
    /// Whether the result starts as a copy of the first source, and so cannot share a register with
    /// another.
    pub updates_first: bool,
}

/// Hashing is much of the time that code takes to write, so the operands go in as one word.
impl<O: Hash> Hash for Instruction<O> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut operands = self.address.map_or(0, |address| address.displacement as u64);
        self.for_each_read(|value| operands = operands.rotate_left(15) ^ value.index() as u64);
        state.write_u64(operands);
        if let Kind::Op(opcode) = &self.kind {
            opcode.hash(state);
        }
    }
}

impl<O> Instruction<O> {
    /// An instruction with up to three sources.
    pub fn new(kind: Kind<O>, given: &[Source]) -> Self {
        let sources = [given.first().copied(), given.get(1).copied(), given.get(2).copied()];
        Self { kind, result: None, sources, address: None, updates_first: false }
    }

    /// The instruction with an address for its [`Source::Memory`].
    pub fn at(self, address: Address) -> Self {
        Self { address: Some(address), ..self }
    }

    /// Visits every value that the instruction reads.
    #[inline]
    pub(super) fn for_each_read(&self, mut visit: impl FnMut(Value)) {
        for source in &self.sources {
            if let Some(Source::Register(value) | Source::Either(value)) = source {
                visit(*value);
            }
        }
        if let Some(address) = self.address {
            visit(address.base);
            address.index.into_iter().for_each(|(index, _)| visit(index));
        }
    }
}

/// Where a value is when it is in no register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// In a slot that is written whenever the value is.
    Stack,
    /// At this offset in the frame.
    Frame(i32),
    /// At this place in the list of constants.
    Pool(u32),
}

/// What is known of a value.
#[derive(Clone, Copy)]
pub(super) struct Info {
    pub class: Class,
    pub bytes: u8,
    pub home: Home,
    /// Whether it is assigned more than once.
    pub variable: bool,
    /// The value that holds its bits: itself, unless it is a pin.
    pub storage: Value,
    depth: u32,
}

/// Bits that are compiled in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Constant {
    /// One element of `size` bytes, repeated.
    Splat { bits: u64, size: u8 },
    /// Any bytes.
    Table(Box<[u8]>),
}

/// Finished code.
pub(super) struct Listing<O> {
    pub instructions: Vec<Instruction<O>>,
    pub values: Vec<Info>,
    pub constants: Vec<Constant>,
}

/// Proof that a scope is open, to be given back to [`Code::close`].
#[must_use]
pub struct Scope(());

/// A function that is being written.
pub struct Code<O> {
    /// The instructions of each open scope. A scope joins its parent when it closes.
    scopes: SmallVec<[Vec<Instruction<O>>; 8]>,
    values: Vec<Info>,
    constants: Vec<Constant>,
    known: HashMap<Instruction<O>, Value>,
    known_constants: HashMap<(Class, u8, Constant), Value>,
    known_words: HashMap<i32, Value>,
}

impl<O: Copy + Eq + Hash> Default for Code<O> {
    fn default() -> Self {
        let mut code = Self {
            scopes: smallvec::smallvec![Vec::with_capacity(512)],
            values: Vec::with_capacity(512),
            constants: Vec::new(),
            known: HashMap::with_capacity(400),
            known_constants: HashMap::with_capacity(48),
            known_words: HashMap::with_capacity(24),
        };
        code.value(Class::Int, 8, Home::Stack, 0);
        code
    }
}

impl<O: Copy + Eq + Hash> Code<O> {
    fn value(&mut self, class: Class, bytes: usize, home: Home, depth: u32) -> Value {
        let storage = Value::new(self.values.len());
        self.values.push(Info { class, bytes: bytes as u8, home, variable: false, storage, depth });
        storage
    }

    fn depth(&self) -> u32 {
        self.scopes.len() as u32 - 1
    }

    /// The size of a value.
    #[cfg(target_arch = "x86_64")]
    pub fn bytes(&self, value: Value) -> usize {
        self.values[value.index()].bytes.into()
    }

    /// Whether a value belongs to a scope further out than another's.
    #[cfg(target_arch = "aarch64")]
    pub fn outlives(&self, value: Value, other: Value) -> bool {
        self.values[value.index()].depth < self.values[other.index()].depth
    }

    /// The result of an instruction that depends on nothing but its operands.
    pub fn pure(&mut self, class: Class, bytes: usize, instruction: Instruction<O>) -> Value {
        let fresh = Value::new(self.values.len());
        let result = *self.known.entry(instruction).or_insert(fresh);
        if result == fresh {
            let mut depth = 0;
            instruction.for_each_read(|value| depth = depth.max(self.values[value.index()].depth));
            self.value(class, bytes, Home::Stack, depth);
            self.scopes[depth as usize].push(Instruction { result: Some(result), ..instruction });
        }
        result
    }

    /// Appends an instruction that must run here.
    pub fn effect(&mut self, instruction: Instruction<O>) {
        let depth = self.depth() as usize;
        self.scopes[depth].push(instruction);
    }

    /// The contents of a whole register from memory, which a reader may take as its operand.
    pub fn load(&mut self, class: Class, bytes: usize, address: Address) -> Value {
        self.pure(class, bytes, Instruction::new(Kind::Copy, &[Source::Memory]).at(address))
    }

    /// An argument of the function. All must be asked for before anything else is written.
    pub fn argument(&mut self, place: u8) -> Value {
        self.pure(Class::Int, 8, Instruction::new(Kind::Argument(place), &[]))
    }

    /// The integer at an offset in the frame.
    pub fn word(&mut self, offset: i32) -> Value {
        if let Some(&value) = self.known_words.get(&offset) {
            return value;
        }
        let value = self.value(Class::Int, 8, Home::Frame(offset), 0);
        self.known_words.insert(offset, value);
        value
    }

    fn constant(&mut self, class: Class, bytes: usize, constant: Constant) -> Value {
        let key = (class, bytes as u8, constant);
        if let Some(&value) = self.known_constants.get(&key) {
            return value;
        }
        let value = self.value(class, bytes, Home::Pool(self.constants.len() as u32), 0);
        self.constants.push(key.2.clone());
        self.known_constants.insert(key, value);
        value
    }

    /// A constant integer.
    pub fn int(&mut self, value: i64) -> Value {
        self.constant(Class::Int, 8, Constant::Splat { bits: value as u64, size: 8 })
    }

    /// A constant for a mask register.
    #[cfg(target_arch = "x86_64")]
    pub fn mask(&mut self, bits: u64) -> Value {
        self.constant(Class::Mask, 8, Constant::Splat { bits, size: 8 })
    }

    /// A vector of `bytes` with the low `size` bytes of `bits` in every lane.
    pub fn splat(&mut self, bytes: usize, size: usize, bits: u64) -> Value {
        let bits = bits & (u64::MAX >> (64 - 8 * size));
        let size = if bits == 0 { 1 } else { size as u8 };
        self.constant(Class::Vector, bytes, Constant::Splat { bits, size })
    }

    /// A vector of `bytes` with the low `size` bytes of `lane(i)` in lane `i`.
    pub fn table(&mut self, bytes: usize, size: usize, lane: impl Fn(usize) -> i64) -> Value {
        let table = (0..bytes / size).flat_map(|i| lane(i).to_le_bytes().into_iter().take(size));
        self.constant(Class::Vector, bytes, Constant::Table(table.collect()))
    }

    /// The bits in each lane, if a value is a constant with equal lanes.
    pub fn splat_bits(&self, value: Value) -> Option<u64> {
        let Home::Pool(place) = self.values[value.index()].home else { return None };
        match self.constants[place as usize] {
            Constant::Splat { bits, .. } => Some(bits),
            Constant::Table(_) => None,
        }
    }

    /// A value that [`Code::assign`] may change. It is read through [`Code::pin`].
    pub fn variable(&mut self, first: Value) -> Value {
        let Info { class, bytes, .. } = self.values[first.index()];
        let variable = self.value(class, bytes.into(), Home::Stack, self.depth());
        self.values[variable.index()].variable = true;
        self.assign(variable, first);
        variable
    }

    /// Changes a variable. Its earlier pins must not be used again.
    pub fn assign(&mut self, variable: Value, value: Value) {
        let copy = Instruction::new(Kind::Copy, &[Source::Either(value)]);
        self.effect(Instruction { result: Some(variable), ..copy });
    }

    /// A new name for what a value holds now. Nothing that depends on it leaves this scope.
    pub fn pin(&mut self, value: Value) -> Value {
        self.values.push(Info { depth: self.depth(), ..self.values[value.index()] });
        Value::new(self.values.len() - 1)
    }

    /// Opens a scope. Its instructions, branches included, follow whatever is hoisted out of it.
    pub fn open(&mut self) -> Scope {
        self.scopes.push(Vec::with_capacity(32));
        Scope(())
    }

    /// Closes the innermost scope with the instruction that ends it.
    pub fn close(&mut self, _: Scope, end: Kind<O>) {
        self.effect(Instruction::new(end, &[]));
        let inner = self.scopes.pop().expect("a scope is open");
        let depth = self.depth() as usize;
        self.scopes[depth].extend_from_slice(&inner);
    }

    pub(super) fn finish(mut self) -> Listing<O> {
        let instructions = self.scopes.swap_remove(0);
        Listing { instructions, values: self.values, constants: self.constants }
    }
}
