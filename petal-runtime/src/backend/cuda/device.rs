//! The few things that only a GPU can do. All the rest of the back end is the same on any [`Device`].

use std::{any::Any, sync::Arc};

use crate::{
    codegen::cuda::Source,
    error::Result,
    schedule::gpu::{Machine, Product},
};

/// A place in a device's memory.
pub type Address = u64;

/// A kernel or a recording, which only the device that made it understands. Dropping frees it.
pub type Handle = Arc<dyn Any + Send + Sync>;

/// One piece of work for a device.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Command {
    /// Launches a kernel with its one argument.
    Launch {
        kernel: Handle,
        blocks: u32,
        words: Vec<u64>,
    },
    Product(Product<Address>),
}

/// A GPU with one queue, which does its work in the order of the calls, from whichever threads.
///
/// # Safety
///
/// It does what each method says, and touches no other memory of this process.
pub unsafe trait Device: Send + Sync {
    /// What scheduling needs to know of it.
    fn machine(&self) -> Machine;

    /// Memory that is aligned to 16 bytes, or `None` if there is not enough.
    fn allocate(&self, bytes: usize) -> Result<Option<Address>>;

    /// Gives memory back, once the queue is done with it.
    ///
    /// # Safety
    ///
    /// It came from [`Self::allocate`], and no later call uses it.
    unsafe fn free(&self, address: Address);

    /// Copies bytes to the device, and waits for that.
    ///
    /// # Safety
    ///
    /// Both ranges are valid.
    unsafe fn upload(&self, from: *const u8, to: Address, bytes: usize) -> Result<()>;

    /// Copies bytes from the device, and waits for that.
    ///
    /// # Safety
    ///
    /// Both ranges are valid.
    unsafe fn download(&self, from: Address, to: *mut u8, bytes: usize) -> Result<()>;

    /// Compiles kernels.
    fn load(&self, sources: &[&Source]) -> Result<Vec<Handle>>;

    /// Queues commands.
    ///
    /// # Safety
    ///
    /// Each has the arguments that its kernel was generated for, at addresses that are valid now.
    unsafe fn submit(&self, commands: &[Command]) -> Result<()>;

    /// Prepares commands, which have been submitted before, to be queued by one call.
    fn record(&self, commands: &[Command]) -> Result<Handle>;

    /// Queues the commands of a recording.
    ///
    /// # Safety
    ///
    /// As for [`Self::submit`], and their kernels have not been dropped.
    unsafe fn replay(&self, recording: &Handle) -> Result<()>;

    /// Waits until the queue is empty.
    fn synchronize(&self) -> Result<()>;
}
