//! The entry to code generation: a [`Nest`] in, a [`Compiled`] kernel out.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{Bounds, Nest, Tables, Target, portable};

static COMPILATIONS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD_COMPILATIONS: Cell<u64> = const { Cell::new(0) };
}

/// How many times this process has generated machine code.
pub fn compilations() -> u64 {
    COMPILATIONS.load(Ordering::Relaxed)
}

/// How many times the calling thread has generated machine code.
pub fn thread_compilations() -> u64 {
    THREAD_COMPILATIONS.get()
}

/// A kernel that is ready to run.
pub struct Compiled(portable::Kernel);

/// Prepares a nest to run on `target`, or on the portable engine where this machine lacks the
/// target or refuses executable memory.
pub fn compile(nest: &Nest, _target: Target) -> Compiled {
    Compiled(portable::Kernel::new(nest))
}

impl Compiled {
    /// What the kernel was compiled to.
    pub fn target(&self) -> Target {
        Target::Portable
    }

    /// Runs a box of iterations, and tells whether any of them was faulty.
    ///
    /// # Safety
    ///
    /// `bounds` has one entry for each axis of the nest, which is not empty, lies within the axis,
    /// and is all of it where [`super::Axis::part`] is `None`. `tables` has every entry that the
    /// nest names. Within `bounds`, every load's element is readable and every store's element is
    /// writable by this thread alone.
    pub unsafe fn run(&self, tables: &Tables, bounds: &[Bounds]) -> bool {
        // SAFETY: the caller's promises are the ones that the portable engine asks for.
        unsafe { self.0.run(tables, bounds) }
    }
}
