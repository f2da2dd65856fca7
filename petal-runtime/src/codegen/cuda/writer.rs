//! A kernel while it is written: its text, the words of its argument, and its shared memory.

use foldhash::HashMap;

use crate::{
    array::Prim,
    lower::BufferId,
    schedule::gpu::{Nest, Seat, Word},
};

/// Appends a line of formatted text to a [`Writer`]. The arguments may use that writer.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $out.text.push_str(&line);
        $out.text.push('\n');
    }};
}
pub(super) use put;

#[derive(Default)]
pub(super) struct Writer {
    pub text: String,
    pub words: Vec<Word>,
    pub shared_bytes: usize,
    /// In a kernel of bands, where each output of the current nest's map is for the row `band`.
    pub seats: Vec<Seat>,
    /// The text for each set of strides of the current nest, so that its operands share offsets.
    offsets: HashMap<Vec<i64>, String>,
}

/// The C++ name of a type. A `bool` is a byte that holds 0 or 1.
pub(super) fn name(prim: Prim) -> Prim {
    if prim == Prim::Bool { Prim::U8 } else { prim }
}

/// The number of blocks in a grid, or `usize::MAX` if there are more.
pub(super) fn blocks(grid: &[usize]) -> usize {
    grid.iter().fold(1, |blocks, &len| blocks.saturating_mul(len))
}

impl Writer {
    /// Adds a word to the argument, and returns the `i64` that it is.
    pub fn word(&mut self, word: impl Into<Word>) -> String {
        self.words.push(word.into());
        format!("w[{}]", self.words.len() - 1)
    }

    /// A count, as the type of offsets.
    pub fn count(&mut self, count: usize) -> String {
        format!("(ix){}", self.word(count))
    }

    /// A pointer to the value that lies `offset` values past the start of a buffer.
    pub fn pointer(&mut self, prim: Prim, buffer: BufferId, offset: i64) -> String {
        let address = self.word(Word::Address(buffer, offset.wrapping_mul(prim.size() as i64)));
        format!("at<{}>({address})", name(prim))
    }

    /// Makes room in shared memory, and returns a pointer to it.
    pub fn share(&mut self, prim: Prim, len: usize) -> String {
        let pointer = format!("({}*)(shared + {})", name(prim), self.shared_bytes);
        self.shared_bytes += (len * prim.size()).next_multiple_of(8);
        pointer
    }

    /// Starts the code of a nest, whose offsets have the type `ix`.
    pub fn start(&mut self, is_wide: bool) {
        self.offsets.clear();
        let bits = if is_wide { 64 } else { 32 };
        put!(self, "typedef i{bits} ix; typedef u{bits} ux;");
    }

    /// The sum of `coordinate(axis) * stride` over the axes, in the type `of`.
    pub fn sum(
        &mut self,
        of: &str,
        strides: &[i64],
        coordinate: impl Fn(usize) -> String,
    ) -> String {
        let moving = strides.iter().enumerate().filter(|(_, stride)| **stride != 0);
        let terms = moving.map(|(axis, &stride)| match stride {
            1 => format!("({of}){}", coordinate(axis)),
            _ => format!("({of}){} * ({of}){}", coordinate(axis), self.word(Word::Fixed(stride))),
        });
        terms.reduce(|sum, term| format!("{sum} + {term}")).unwrap_or_else(|| "0".into())
    }

    /// A pointer to the value of an operand at the iteration `i0, i1, ..`.
    pub fn operand(&mut self, nest: &Nest, operand: usize, prim: Prim) -> String {
        let strides = nest.map.row(operand);
        if !self.offsets.contains_key(strides) {
            let offset = self.sum("ix", strides, |axis| format!("i{axis}"));
            self.offsets.insert(strides.into(), offset);
        }
        let (buffer, offset) = (nest.buffers[operand], nest.map.offset(operand));
        let pointer = match self.seats.get(operand) {
            Some(&Seat::Shared(bytes)) => {
                let bytes = self.word(Word::Fixed(bytes as i64 + offset * prim.size() as i64));
                format!("({}*)(shared + (int){bytes})", name(prim))
            }
            _ => format!(
                "{} + ({})",
                self.pointer(prim, buffer, offset),
                self.past_first_band(operand, "i64")
            ),
        };
        format!("({pointer} + ({}))", self.offsets[strides])
    }

    /// The value of a load at the iteration `i0, i1, ..`.
    pub fn load(&mut self, nest: &Nest, load: usize, prim: Prim) -> String {
        let is_read_only = matches!(self.seats.get(load), None | Some(Seat::Fixed(_)));
        format!("{}{}", if is_read_only { "__ldg" } else { "*" }, self.operand(nest, load, prim))
    }

    /// What the block's band adds to an output of the nest's map, in the type `of`.
    pub fn past_first_band(&mut self, output: usize, of: &str) -> String {
        match self.seats.get(output) {
            Some(&(Seat::Fixed(stride) | Seat::Written(stride))) => {
                self.sum(of, &[stride], |_| "band".into())
            }
            _ => "0".into(),
        }
    }

    /// An `i64` that is linear in some coordinates, in wrapping arithmetic.
    pub fn index(
        &mut self,
        offset: i64,
        strides: &[i64],
        coordinate: impl Fn(usize) -> String,
    ) -> String {
        format!(
            "(i64)((u64){} + {})",
            self.word(Word::Fixed(offset)),
            self.sum("u64", strides, coordinate)
        )
    }

    /// The declarations that take the variable `number` apart into `i{first}, i{first + 1}, ..`.
    pub fn digits(&mut self, number: &str, first: usize, extents: &[usize]) -> String {
        let mut text = format!("ix i{first} = {number};");
        for (axis, &len) in extents.iter().enumerate().skip(1).rev() {
            let (digit, len) = (first + axis, self.word(len));
            text += &format!(
                " ix i{digit} = (ux)i{first} % (ux){len}; i{first} = (ux)i{first} / (ux){len};"
            );
        }
        text
    }
}
