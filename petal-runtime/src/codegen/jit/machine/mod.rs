//! What all instruction sets share: [`Code`] on virtual registers in, an [`Image`] out.

mod allocate;
mod code;
mod emit;
mod isa;
mod lifetimes;
mod tidy;

pub use code::{Address, Class, Code, Instruction, Kind, Source, Value};
pub use isa::{
    Anchor, BLOCK, Call, Condition, Encode, Image, IntOp, Lanes, Location, Machine, Pick, Place,
    Select, Write,
};

/// Gives code its registers and encodes it.
pub fn assemble<E: Encode>(code: Code<E::Opcode>, machine: &Machine, encoder: E) -> Image {
    let listing = tidy::tidy(code.finish());
    let lifetimes = lifetimes::Lifetimes::new(&listing);
    let allocation = allocate::allocate(&listing, &lifetimes, machine);
    emit::emit(&listing, &lifetimes, &allocation, encoder)
}
