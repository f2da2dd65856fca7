//! Machine code for kernels: a [`Nest`] in, a [`Kernel`] that is one call away out.
//!
//! `blueprint` splits a nest into what code depends on and a frame of numbers. For a blueprint
//! that `cache` lacks, `builder` writes the loops, `x86` selects their instructions, and `machine`
//! gives those registers. `docs/codegen.md` has the details.

mod blueprint;
mod builder;
mod cache;
mod machine;
#[cfg(all(test, unix))]
mod tests;
mod x86;

use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use self::{
    blueprint::{Blueprint, Frame},
    machine::Image,
};
use super::{Bounds, Nest, Tables, Target};

/// The entry of generated code. It returns something other than 0 if an iteration was faulty.
type Entry = unsafe extern "sysv64" fn(*const i64, *const Tables, *const Bounds) -> u64;

/// Executable pages, which are unmapped with their last user.
struct Executable {
    entry: Entry,
    _pages: Mmap,
}

impl Executable {
    fn new(image: &Image) -> std::io::Result<Self> {
        let mut pages = MmapMut::map_anon(image.bytes.len())?;
        pages.copy_from_slice(&image.bytes);
        let pages = pages.make_exec()?;
        // SAFETY: the image has a function of this type at its entry, and the pointer is kept
        // beside the pages that it points into.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(&pages[image.entry]) };
        Ok(Self { entry, _pages: pages })
    }
}

/// Shared code, and the numbers that fit it to one nest.
pub struct Kernel {
    entry: Entry,
    frame: Box<[i64]>,
    target: Target,
    _code: Arc<Executable>,
}

impl Kernel {
    /// `None` unless `target` is machine code that this process may run.
    pub fn new(nest: &Nest, target: Target) -> Option<Self> {
        let extension = x86::Extension::of(target).filter(|_| target.is_available())?;
        let mut frame = Frame::default();
        let blueprint = Blueprint::new(nest, extension.machine(), &mut frame);
        let code = cache::get_or_make(target, blueprint, |blueprint| {
            super::compiled::count_compilation();
            let code = builder::build(blueprint, x86::Selector::new(extension));
            let encoder = x86::Encoder::new(extension);
            Executable::new(&machine::assemble(code, extension.machine(), encoder)).ok()
        })?;
        Some(Self { entry: code.entry, frame: frame.into_words(), target, _code: code })
    }

    /// The instructions that the code uses.
    pub fn target(&self) -> Target {
        self.target
    }

    /// # Safety
    ///
    /// As for [`super::Compiled::run`].
    #[inline(always)]
    pub unsafe fn run(&self, tables: &Tables, bounds: &[Bounds]) -> bool {
        // SAFETY: the code is mapped, this machine runs it, and the frame was made with its
        // blueprint. It touches only what the caller vouches for.
        unsafe { (self.entry)(self.frame.as_ptr(), tables, bounds.as_ptr()) != 0 }
    }
}
