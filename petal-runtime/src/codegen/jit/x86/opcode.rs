//! What selection tells the encoder about an instruction, and a short way to write one.

use std::hash::{Hash, Hasher};

use iced_x86::{Code, Register};

use super::{Selector, table::Family};
use crate::codegen::jit::machine::{Address, Class, Instruction, Kind, Source, Value};

/// A set of registers of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    Int64,
    Mask,
    Xmm,
    Ymm,
    Zmm,
}

impl Bank {
    /// The narrowest vector registers that hold so many bytes.
    pub fn vectors(bytes: usize) -> Self {
        match bytes {
            ..=16 => Self::Xmm,
            17..=32 => Self::Ymm,
            _ => Self::Zmm,
        }
    }

    pub fn register(self, number: u8) -> Register {
        let first = match self {
            Self::Int64 => Register::RAX,
            Self::Mask => Register::K0,
            Self::Xmm => Register::XMM0,
            Self::Ymm => Register::YMM0,
            Self::Zmm => Register::ZMM0,
        };
        first + u32::from(number)
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Int64 | Self::Mask => 8,
            Self::Xmm => 16,
            Self::Ymm => 32,
            Self::Zmm => 64,
        }
    }

    fn class(self) -> Class {
        match self {
            Self::Int64 => Class::Int,
            Self::Mask => Class::Mask,
            Self::Xmm | Self::Ymm | Self::Zmm => Class::Vector,
        }
    }
}

/// How the result and the sources become the operands of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The result, and then the sources.
    Plain,
    /// As `Plain`, but the two sources swap if the first is in memory.
    Commutative,
    /// As `Plain`, but the last source masks the result. Other lanes are left alone.
    Masked,
    /// As `Masked`, but other lanes become 0.
    Zeroing,
    /// A commutative operation that overwrites its first operand.
    TwoAddress,
    /// The lesser of two integers: a comparison, and then the opcode's conditional move.
    Lesser,
    /// `a * b + c` in whichever order of operands saves a move. It holds whether lanes are doubles.
    MulAdd(bool),
}

/// An instruction without its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode {
    pub code: Code,
    pub form: Form,
    pub result: Bank,
    pub sources: [Bank; 3],
    pub immediate: Option<i32>,
}

/// Opcodes of one code rarely differ in anything else.
impl Hash for Opcode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.code as u16).hash(state);
    }
}

/// An instruction that is being put together. Its methods are inlined so that it is never copied.
#[must_use]
pub struct Draft<'a> {
    selector: &'a mut Selector,
    opcode: Opcode,
    sources: [Source; 3],
    count: usize,
    address: Option<Address>,
}

impl Selector {
    /// Starts an instruction whose result and sources are in `bank` unless they say otherwise.
    #[inline(always)]
    pub(super) fn draft(&mut self, code: Code, bank: Bank) -> Draft<'_> {
        let opcode =
            Opcode { code, form: Form::Plain, result: bank, sources: [bank; 3], immediate: None };
        Draft { selector: self, opcode, sources: [Source::Memory; 3], count: 0, address: None }
    }

    /// Starts an instruction on vectors of at least `bytes`, if the extension has it.
    #[inline(always)]
    pub(super) fn optional(&mut self, family: Family, bytes: usize) -> Option<Draft<'_>> {
        let bank = Bank::vectors(bytes);
        Some(self.draft(family.code(self.extension, bank.bytes())?, bank))
    }

    /// Starts an instruction on vectors of at least `bytes`.
    #[inline(always)]
    pub(super) fn vector(&mut self, family: Family, bytes: usize) -> Draft<'_> {
        self.optional(family, bytes).expect("the extension has the instruction")
    }
}

impl Draft<'_> {
    #[inline(always)]
    fn source(mut self, source: Source, bank: Bank) -> Self {
        (self.sources[self.count], self.opcode.sources[self.count]) = (source, bank);
        self.count += 1;
        self
    }

    #[inline(always)]
    fn next_bank(&self) -> Bank {
        self.opcode.sources[self.count]
    }

    /// Adds a source that must be in a register.
    #[inline(always)]
    pub fn register(self, value: Value) -> Self {
        let bank = self.next_bank();
        self.register_in(bank, value)
    }

    #[inline(always)]
    pub fn register_in(self, bank: Bank, value: Value) -> Self {
        self.source(Source::Register(value), bank)
    }

    /// Adds a source that may be in memory.
    #[inline(always)]
    pub fn either(self, value: Value) -> Self {
        let bank = self.next_bank();
        self.either_in(bank, value)
    }

    #[inline(always)]
    pub fn either_in(self, bank: Bank, value: Value) -> Self {
        // A narrower value has too few bytes in memory.
        match self.selector.code.bytes(value) >= bank.bytes() {
            true => self.source(Source::Either(value), bank),
            false => self.register_in(bank, value),
        }
    }

    /// Adds a source in memory.
    #[inline(always)]
    pub fn memory(self, address: Address) -> Self {
        let bank = self.next_bank();
        Self { address: Some(address), ..self }.source(Source::Memory, bank)
    }

    /// Adds the two sources of an operation that is not commutative.
    #[inline(always)]
    pub fn ordered(self, a: Value, b: Value) -> Self {
        self.register(a).either(b)
    }

    /// Adds the two sources of an operation that is commutative.
    #[inline(always)]
    pub fn unordered(self, a: Value, b: Value) -> Self {
        self.form(Form::Commutative).either(a).either(b)
    }

    /// Adds a mask register as the last source.
    #[inline(always)]
    pub fn masked(self, form: Form, mask: Value) -> Self {
        self.form(form).register_in(Bank::Mask, mask)
    }

    #[inline(always)]
    pub fn form(mut self, form: Form) -> Self {
        self.opcode.form = form;
        self
    }

    #[inline(always)]
    pub fn immediate(mut self, immediate: i32) -> Self {
        self.opcode.immediate = Some(immediate);
        self
    }

    #[inline(always)]
    fn instruction(&self) -> Instruction<Opcode> {
        let instruction = Instruction::new(Kind::Op(self.opcode), &self.sources[..self.count]);
        self.address.map_or(instruction, |address| instruction.at(address))
    }

    /// Ends an instruction that has a result.
    #[inline(always)]
    pub fn value(self) -> Value {
        let bank = self.opcode.result;
        self.value_in(bank)
    }

    #[inline(always)]
    pub fn value_in(mut self, bank: Bank) -> Value {
        self.opcode.result = bank;
        let instruction = self.instruction();
        self.selector.code.pure(bank.class(), bank.bytes(), instruction)
    }

    /// Ends an instruction that has none.
    #[inline(always)]
    pub fn effect(self) {
        let instruction = self.instruction();
        self.selector.code.effect(instruction);
    }
}
