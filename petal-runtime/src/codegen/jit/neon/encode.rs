//! Encodes instructions on real registers.
//!
//! Any location can be reached: what an instruction cannot hold is computed in `x16`.

use std::cell::Cell;

use super::opcode::{Opcode, word};
use crate::codegen::jit::machine::{
    Anchor, BLOCK, Call, Class, Condition, Encode, Image, Location, Place,
};

/// The register for addresses that take several instructions.
const SCRATCH: u8 = 16;
const SP: u8 = 31;

/// The first of each pair of registers that a function must give back as they were.
const SAVED_INTEGERS: [u8; 5] = [19, 21, 23, 25, 27];
/// Of these, only the low halves.
const SAVED_VECTORS: [u8; 4] = [8, 10, 12, 14];

/// The stack grows by at most this between two touches, so that no guard page is stepped over.
const PAGE: usize = 2048;

/// How far a conditional jump or a load of a constant reaches.
const NEAR: i32 = 1 << 20;

/// The kind of a prefetch that is a read, into L2, to be kept.
const INTO_L2: u32 = 0b00010;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Load,
    Store,
}

/// A load or a store of the first bytes of a register.
#[derive(Clone, Copy)]
struct Transfer {
    direction: Direction,
    class: Class,
    bytes: usize,
    register: u8,
}

/// Writes a function after its constants.
#[derive(Default)]
pub struct Encoder {
    pool: Vec<u8>,
    words: Vec<u32>,
    /// The registers that are written, one bit each.
    integers: u32,
    vectors: u32,
    has_stack: bool,
    /// The last instruction, with its base and displacement, if the next could make a pair with it.
    unpaired: Cell<Option<(Transfer, u8, i32)>>,
}

/// The pairs of which some register is written.
fn written<const N: usize>(pairs: [u8; N], bits: u32) -> impl DoubleEndedIterator<Item = u8> {
    pairs.into_iter().filter(move |first| bits >> first & 0b11 != 0)
}

fn register(place: Place) -> u8 {
    match place {
        Place::Register(register) => register,
        Place::Memory(_) => unreachable!("selection asked for a register"),
    }
}

/// A word with registers in its fields: the first at bit 0, and the others at bits 5 and 16.
fn filled(word: u32, first: u8, others: &[Place]) -> u32 {
    let fields = others.iter().zip([5, 16]).map(|(&place, bit)| u32::from(register(place)) << bit);
    fields.fold(word | u32::from(first), |word, field| word | field)
}

/// A jump that is taken if the last comparison holds, or with `holds` false, unless it does.
fn branch(condition: Condition, holds: bool, distance: i32) -> u32 {
    let word = match condition {
        Condition::Less => word!(b.lt distance),
        Condition::LessOrEqual => word!(b.le distance),
        Condition::Equal => word!(b.eq distance),
        Condition::NotEqual => word!(b.ne distance),
    };
    // Opposite conditions differ in their lowest bit.
    word ^ u32::from(!holds)
}

impl Encoder {
    fn push(&mut self, word: u32) {
        self.unpaired.set(None);
        self.words.push(word);
    }

    fn here(&self) -> usize {
        self.pool.len() + 4 * self.words.len()
    }

    fn load_immediate(&mut self, to: u8, bits: u64) {
        self.push(word!(movz X(to), bits as u32 & 0xffff));
        for shift in [16, 32, 48] {
            let part = (bits >> shift) as u32 & 0xffff;
            if part != 0 {
                self.push(word!(movk X(to), part, lsl shift));
            }
        }
    }

    /// Puts the address of a location in a register.
    fn load_address(&mut self, to: u8, location: Location) {
        let mut displacement = i64::from(location.displacement);
        let base = match location.anchor {
            Anchor::Register(base) => base,
            Anchor::Stack => SP,
            Anchor::Pool => {
                displacement -= self.here() as i64;
                self.push(word!(adr X(to), 0));
                to
            }
        };
        match displacement {
            0..4096 => self.push(word!(add XSP(to), XSP(base), displacement as u32)),
            _ => {
                self.load_immediate(17, displacement as u64);
                self.push(word!(add XSP(to), XSP(base), x17));
            }
        }
        if let Some((index, scale)) = location.index {
            self.push(word!(add X(to), X(to), X(index), lsl scale.ilog2()));
        }
    }

    /// A base and a displacement for a location, such that the displacement `fits`.
    fn reach(&mut self, location: Location, fits: impl Fn(i32) -> bool) -> (u8, i32) {
        match location {
            Location { anchor: Anchor::Register(base), index: None, displacement }
                if fits(displacement) =>
            {
                (base, displacement)
            }
            Location { anchor: Anchor::Stack, index: None, displacement } if fits(displacement) => {
                (SP, displacement)
            }
            _ => {
                self.load_address(SCRATCH, location);
                (SCRATCH, 0)
            }
        }
    }

    fn transfer(&mut self, transfer: Transfer, location: Location) {
        let Transfer { direction, class, bytes, register } = transfer;
        macro_rules! access {
            ($load:ident, $store:ident, $($address:tt)*) => {
                match direction {
                    Direction::Load => access!(@ $load $($address)*),
                    Direction::Store => access!(@ $store $($address)*),
                }
            };
            (@ $name:ident $($address:tt)*) => {
                match (class, bytes) {
                    (Class::Int, _) => word!($name X(register), $($address)*),
                    (_, 1) => word!($name B(register), $($address)*),
                    (_, 2) => word!($name H(register), $($address)*),
                    (_, 4) => word!($name S(register), $($address)*),
                    (_, 8) => word!($name D(register), $($address)*),
                    _ => word!($name Q(register), $($address)*),
                }
            };
        }
        let (size, back) = (bytes as i32, location.displacement - self.here() as i32);
        match location {
            Location { anchor: Anchor::Pool, .. } if back >= -NEAR => {
                return self.push(match class {
                    Class::Int => word!(ldr X(register), back),
                    _ => word!(ldr Q(register), back),
                });
            }
            Location {
                anchor: Anchor::Register(base),
                index: Some((index, scale)),
                displacement: 0,
            } if [1, size].contains(&scale.into()) => {
                return self.push(access!(ldr, str, [X(base), X(index), lsl scale.ilog2()]));
            }
            _ => {}
        }
        let is_scaled = |offset: i32| offset % size == 0 && (0..4096 * size).contains(&offset);
        let (base, offset) = self.reach(location, |it| is_scaled(it) || (-256..256).contains(&it));
        if self.join(transfer, base, offset) {
            return;
        }
        self.push(match is_scaled(offset) {
            true => access!(ldr, str, [XSP(base), offset as u32]),
            false => access!(ldur, stur, [XSP(base), offset]),
        });
        if bytes == BLOCK {
            self.unpaired.set(Some((transfer, base, offset)));
        }
    }

    /// Makes the last instruction do this transfer too, if they are of neighbouring vectors.
    fn join(&mut self, second: Transfer, base: u8, offset: i32) -> bool {
        let Some((first, first_base, first_offset)) = self.unpaired.take() else { return false };
        let (a, b, low) = match offset > first_offset {
            true => (first.register, second.register, first_offset),
            false => (second.register, first.register, offset),
        };
        let joins = (first.direction, first.bytes, first_base)
            == (second.direction, second.bytes, base)
            && offset.abs_diff(first_offset) == 16
            && low % 16 == 0
            && (-1024..1024).contains(&low)
            && (a != b || first.direction == Direction::Store);
        if joins {
            self.words.pop();
            self.push(match first.direction {
                Direction::Load => word!(ldp Q(a), Q(b), [XSP(base), low]),
                Direction::Store => word!(stp Q(a), Q(b), [XSP(base), low]),
            });
        }
        joins
    }

    /// Each of the three instructions overwrites another of its operands.
    fn select(&mut self, result: u8, [mask, a, b]: [Place; 3]) {
        let to = Place::Register(result);
        self.vectors |= 1 << result;
        let (word, others) = if to == a {
            (word!(bif v0.b16, v0.b16, v0.b16), [b, mask])
        } else if to == b {
            (word!(bit v0.b16, v0.b16, v0.b16), [a, mask])
        } else {
            self.copy(Class::Vector, BLOCK, to, mask);
            (word!(bsl v0.b16, v0.b16, v0.b16), [a, b])
        };
        self.push(filled(word, result, &others));
    }
}

impl Encode for Encoder {
    type Opcode = Opcode;

    fn enter(&mut self, mut pool: Vec<u8>, stack_bytes: usize, integers: u32) {
        pool.resize(pool.len().next_multiple_of(64), 0);
        (self.pool, self.integers, self.has_stack) = (pool, integers, stack_bytes > 0);
        // Room to save the vectors that turn out to be written.
        self.words = vec![0; SAVED_VECTORS.len()];
        self.words.reserve(1024);
        for first in written(SAVED_INTEGERS, integers) {
            self.push(word!(stp X(first), X(first + 1), [sp, -16]!));
        }
        if !self.has_stack {
            return;
        }
        self.push(word!(stp x29, x30, [sp, -16]!));
        self.push(word!(mov x29, sp));
        self.push(word!(and sp, x29, !63));
        let mut left = stack_bytes.next_multiple_of(64);
        while left > 0 {
            let step = left.min(PAGE);
            self.push(word!(sub sp, sp, step as u32));
            self.push(word!(str xzr, [sp]));
            left -= step;
        }
    }

    fn instruction(&mut self, opcode: Opcode, result: Option<u8>, sources: &[Place]) {
        let to = result.unwrap_or(0);
        match opcode {
            Opcode::Int(word) => self.push(filled(word, to, sources)),
            Opcode::Vector(word) => {
                self.vectors |= 1 << to;
                self.push(filled(word, to, sources));
            }
            Opcode::Update(word) => {
                self.copy(Class::Vector, BLOCK, Place::Register(to), sources[0]);
                self.push(filled(word, to, &sources[1..]));
            }
            Opcode::StoreLane(word) => self.push(filled(word, register(sources[0]), &sources[1..])),
            Opcode::Load(bytes) => {
                self.copy(Class::Vector, bytes.into(), Place::Register(to), sources[0])
            }
            Opcode::Store(bytes) => self.copy(Class::Vector, bytes.into(), sources[0], sources[1]),
            Opcode::Prefetch => {
                let Place::Memory(location) = sources[0] else { unreachable!("it has an address") };
                let (base, offset) = self.reach(location, |it| (-256..256).contains(&it));
                self.push(word!(prfum INTO_L2, [XSP(base), offset]));
            }
            Opcode::Select => self.select(to, [sources[0], sources[1], sources[2]]),
            Opcode::Lesser => {
                self.push(filled(word!(cmp x0, x0), 0, sources));
                self.push(filled(word!(csel x0, x0, x0, lt), to, sources));
            }
        }
    }

    fn copy(&mut self, class: Class, bytes: usize, to: Place, from: Place) {
        if let (Class::Vector, Place::Register(to)) = (class, to) {
            self.vectors |= 1 << to;
        }
        let (direction, register, location) = match (to, from) {
            _ if to == from => return,
            (Place::Memory(location), from) => (Direction::Store, register(from), location),
            (Place::Register(to), Place::Memory(location)) => (Direction::Load, to, location),
            (Place::Register(to), Place::Register(from)) => {
                return self.push(match class {
                    Class::Int => word!(mov X(to), X(from)),
                    _ => word!(orr V(to).b16, V(from).b16, V(from).b16),
                });
            }
        };
        self.transfer(Transfer { direction, class, bytes, register }, location);
    }

    fn call(&mut self, call: Call, strips: [Location; 4]) {
        (0..).zip(strips).for_each(|(argument, strip)| self.load_address(argument, strip));
        self.load_immediate(4, call.lanes.into());
        self.load_immediate(SCRATCH, call.function as u64);
        self.push(word!(blr X(SCRATCH)));
    }

    fn position(&self) -> usize {
        // A jump may come here, so no pair spans this place.
        self.unpaired.set(None);
        self.here()
    }

    fn repeat_if(&mut self, condition: Condition, start: usize) {
        let distance = start as i32 - self.here() as i32;
        if distance >= -NEAR {
            return self.push(branch(condition, true, distance));
        }
        self.push(branch(condition, false, 8));
        self.push(word!(b distance - 4));
    }

    /// The second word is for a jump that turns out to be far.
    fn skip_unless(&mut self, condition: Condition) {
        self.push(branch(condition, false, 0));
        self.push(word!(nop));
    }

    fn land(&mut self, jump_end: usize) {
        let distance = (self.position() - jump_end) as i32 + 8;
        let jump = &mut self.words[(jump_end - self.pool.len()) / 4 - 2..];
        // The code of `Equal` is 0, so these words have just a distance.
        if distance < NEAR {
            jump[0] |= branch(Condition::Equal, true, distance);
        } else {
            jump[0] ^= branch(Condition::Equal, true, 0) ^ branch(Condition::Equal, false, 8);
            jump[1] = word!(b distance - 4);
        }
    }

    fn leave(mut self, result: Place) -> Image {
        self.copy(Class::Int, 8, Place::Register(0), result);
        if self.has_stack {
            self.push(word!(mov sp, x29));
            self.push(word!(ldp x29, x30, [sp], 16));
        }
        for first in written(SAVED_INTEGERS, self.integers).rev() {
            self.push(word!(ldp X(first), X(first + 1), [sp], 16));
        }
        let mut entry = SAVED_VECTORS.len();
        for first in written(SAVED_VECTORS, self.vectors) {
            entry -= 1;
            self.words[entry] = word!(stp D(first), D(first + 1), [sp, -16]!);
            self.push(word!(ldp D(first), D(first + 1), [sp], 16));
        }
        self.push(word!(ret));
        let entry = self.pool.len() + 4 * entry;
        self.pool.extend(self.words.iter().flat_map(|word| word.to_le_bytes()));
        Image { bytes: self.pool, entry }
    }
}
