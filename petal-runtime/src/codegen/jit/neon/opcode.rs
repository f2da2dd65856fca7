//! Instructions without their operands: assembly text in, a 32-bit word out, through dynasm.
//!
//! Nearly every instruction has its registers in the same three fields. So selection assembles it
//! with register 0 in each, and the encoder fills them in.

/// An instruction without its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    /// An integer or a comparison, from up to two sources.
    Int(u32),
    /// A vector, from up to two sources.
    Vector(u32),
    /// As `Vector`, after a first source that the result starts as.
    Update(u32),
    /// A vector, and the integer that is the address of its lane.
    StoreLane(u32),
    /// So many bytes from memory, to the start of a vector.
    Load(u8),
    /// Memory, and the vector whose first bytes go there.
    Store(u8),
    Prefetch,
    /// A mask, the bits where it is set, and the bits where it is clear.
    Select,
    /// The lesser of two signed integers.
    Lesser,
}

/// What dynasm assembles one instruction into.
#[derive(Default)]
pub struct Word(pub u32);

impl Word {
    pub fn extend(&mut self, bytes: &[u8; 4]) {
        self.0 = u32::from_le_bytes(*bytes);
    }

    pub fn push_u32(&mut self, word: u32) {
        self.0 = word;
    }
}

/// The word of an instruction.
macro_rules! word {
    ($($text:tt)*) => {{
        let mut sink = $crate::codegen::jit::neon::opcode::Word::default();
        #[allow(clippy::useless_conversion, reason = "dynasm converts each register's number")]
        {
            dynasmrt::dynasm!(sink; .arch aarch64; $($text)*);
        }
        sink.0
    }};
}

/// The word of an instruction for lanes of some size. The pattern takes the name of a vector of
/// such lanes and then that of one lane, such as `s4` and `s`.
macro_rules! sized {
    ($size:expr, $pattern:tt => $text:tt) => {{
        macro_rules! instruction {
            $pattern => { word! $text };
        }
        match $size {
            1 => instruction!(b16 b),
            2 => instruction!(h8 h),
            4 => instruction!(s4 s),
            _ => instruction!(d2 d),
        }
    }};
}

/// The words of an instruction on two or three whole vectors, for each kind of lane that is listed.
macro_rules! family {
    (2, $name:ident: $($lanes:ident)*) => { [$(word!($name v0.$lanes, v0.$lanes)),*] };
    (3, $name:ident: $($lanes:ident)*) => { [$(word!($name v0.$lanes, v0.$lanes, v0.$lanes)),*] };
}

/// The word of an instruction on two or three whole vectors, for integers of any size.
macro_rules! integers {
    ($operands:tt, $name:ident, $ty:expr) => {
        family!($operands, $name: b16 h8 s4 d2)[$ty.size().ilog2() as usize]
    };
}

/// As `integers`, for floats.
macro_rules! floats {
    ($operands:tt, $name:ident, $ty:expr) => {
        family!($operands, $name: s4 d2)[$ty.size() / 8]
    };
}

pub(super) use {family, floats, integers, sized, word};
