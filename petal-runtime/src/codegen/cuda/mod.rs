//! Code generation for CUDA: a [`Pass`] in, a [`Launch`] of CUDA C++ out.
//!
//! The text of a kernel is its blueprint. It holds the bodies, the shifts of a stream and which
//! strides are 0 or 1. Every other number is a word of its one argument, so a new size or scalar
//! mostly compiles nothing. It uses no header and no warp instruction, so a C++ compiler can run it too.

mod bands;
mod body;
mod fold;
mod map;
mod routines;
mod stream;
mod writer;

use self::writer::Writer;
use crate::{
    error::{Error, Result},
    schedule::gpu::{Pass, THREADS, Word},
};

/// What must precede any [`Source::definition`].
pub const PRELUDE: &str = concat!(include_str!("prelude.cu"), include_str!("routines.cu"));

/// CUDA's limits on the blocks of a launch, and on the bytes of its arguments.
const MAX_BLOCKS: usize = i32::MAX as usize;
const MAX_FRAME_BYTES: usize = 32764;

/// A kernel, and what each of its launches needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    statements: String,
    /// How many blocks a multiprocessor must be able to hold, if that matters.
    residents: Option<usize>,
    /// The threads of a block.
    pub threads: u32,
    /// The shared memory of a block.
    pub shared_bytes: u32,
    /// The number of words in its argument.
    pub words: usize,
}

impl Source {
    /// The kernel as a function with this name.
    pub fn definition(&self, name: &str) -> String {
        let Self { statements, threads, words, .. } = self;
        let residents = self.residents.map_or(String::new(), |it| format!(", {it}"));
        format!(
            "extern \"C\" __global__ void __launch_bounds__({threads}{residents}) \
             {name}(const __grid_constant__ Frame<{words}> frame) {{\n\
             const i64* w = frame.w;\n{statements}}}\n"
        )
    }
}

/// A kernel and its arguments.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Launch<Kernel = Source> {
    pub kernel: Kernel,
    pub blocks: u32,
    pub words: Vec<Word>,
}

/// Writes a pass as a kernel, unless it is past CUDA's limits.
pub fn generate(pass: &Pass) -> Result<Launch> {
    let (mut out, mut threads, mut residents) = (Writer::default(), THREADS, None);
    let blocks = match pass {
        Pass::Map(parts) => map::write(&mut out, parts),
        Pass::Fold(reduction) => fold::write(&mut out, reduction),
        Pass::Stream(it) => {
            (threads, residents) = (it.threads[0] * it.threads[1], Some(it.residents));
            stream::write(&mut out, it)
        }
        Pass::Bands(it) => bands::write(&mut out, it),
        Pass::Call(call) => routines::write(&mut out, call),
    };
    let Writer { text, words, shared_bytes, .. } = out;
    if blocks > MAX_BLOCKS || size_of::<u64>() * words.len() > MAX_FRAME_BYTES {
        let problem = format!(
            "a CUDA kernel is too large: it has {blocks} blocks and {} bytes of arguments, and the \
             limits are {MAX_BLOCKS} and {MAX_FRAME_BYTES}",
            size_of::<u64>() * words.len()
        );
        return Err(Error::Backend { problem });
    }
    let (threads, shared_bytes) = (threads as u32, shared_bytes as u32);
    let kernel = Source { statements: text, residents, threads, shared_bytes, words: words.len() };
    Ok(Launch { kernel, blocks: blocks as u32, words })
}
