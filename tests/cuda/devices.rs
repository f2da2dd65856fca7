//! The device under test, which is the host runner or else a real GPU, and what it is asked to do.

use std::{
    collections::HashMap,
    env,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
};

use petal::prelude::*;
use petal_runtime::{
    backend::cuda::{self, Address, Command, Device, Gpu, Handle, nvrtc},
    codegen::cuda::Source,
    schedule::gpu::{Forced, Machine},
};

use crate::host::Host;

/// The compute capability that NVRTC compiles for when there is no GPU.
const H100: u32 = 90;

pub fn has_gpu() -> bool {
    env::var_os("PETAL_TEST_GPU").is_some_and(|value| value != "0")
}

/// How often each call was made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub allocations: usize,
    pub uploads: usize,
    pub downloads: usize,
    pub kernels: usize,
    pub launches: usize,
    pub products: usize,
    pub recordings: usize,
    pub replays: usize,
}

/// Passes every call on and counts it. Without a GPU, it can have NVRTC compile each kernel too.
pub struct Watched {
    device: Arc<dyn Device>,
    uses_nvrtc: bool,
    /// It refuses to hold more bytes than this.
    capacity: usize,
    sizes: Mutex<HashMap<Address, usize>>,
    counts: Mutex<Counts>,
}

impl Watched {
    pub fn new(uses_nvrtc: bool, capacity: usize) -> Arc<Self> {
        let device = if has_gpu() { cuda::open().unwrap() } else { Arc::new(Host::default()) };
        let uses_nvrtc = uses_nvrtc && !has_gpu();
        Arc::new(Self {
            device,
            uses_nvrtc,
            capacity,
            sizes: Mutex::default(),
            counts: Mutex::default(),
        })
    }

    /// The calls that `work` makes.
    pub fn during(&self, work: impl FnOnce()) -> Counts {
        *self.counts() = Counts::default();
        work();
        *self.counts()
    }

    pub fn bytes_held(&self) -> usize {
        self.sizes.lock().unwrap().values().sum()
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap()
    }
}

/// Compiles kernels with NVRTC alone.
pub fn compile(sources: &[&Source]) -> Result<()> {
    sources.iter().try_for_each(|source| {
        assert!(nvrtc::compile(source, H100)?.starts_with(b"\x7fELF"));
        Ok(())
    })
}

// SAFETY: each method is that of another device.
unsafe impl Device for Watched {
    fn machine(&self) -> Machine {
        self.device.machine()
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Address>> {
        if bytes > self.capacity - self.bytes_held().min(self.capacity) {
            return Ok(None);
        }
        self.counts().allocations += 1;
        Ok(self
            .device
            .allocate(bytes)?
            .inspect(|&it| _ = self.sizes.lock().unwrap().insert(it, bytes)))
    }

    unsafe fn free(&self, address: Address) {
        self.sizes.lock().unwrap().remove(&address);
        // SAFETY: the caller's promise is passed on, here and below.
        unsafe { self.device.free(address) }
    }

    unsafe fn upload(&self, from: *const u8, to: Address, bytes: usize) -> Result<()> {
        self.counts().uploads += 1;
        // SAFETY: as above.
        unsafe { self.device.upload(from, to, bytes) }
    }

    unsafe fn download(&self, from: Address, to: *mut u8, bytes: usize) -> Result<()> {
        self.counts().downloads += 1;
        // SAFETY: as above.
        unsafe { self.device.download(from, to, bytes) }
    }

    fn load(&self, sources: &[&Source]) -> Result<Vec<Handle>> {
        self.counts().kernels += sources.len();
        compile(if self.uses_nvrtc { sources } else { &[] })?;
        self.device.load(sources)
    }

    unsafe fn submit(&self, commands: &[Command]) -> Result<()> {
        let products = commands.iter().filter(|it| matches!(it, Command::Product(_))).count();
        self.counts().products += products;
        self.counts().launches += commands.len() - products;
        // SAFETY: as above.
        unsafe { self.device.submit(commands) }
    }

    fn record(&self, commands: &[Command]) -> Result<Handle> {
        self.counts().recordings += 1;
        self.device.record(commands)
    }

    unsafe fn replay(&self, recording: &Handle) -> Result<()> {
        self.counts().replays += 1;
        // SAFETY: as above.
        unsafe { self.device.replay(recording) }
    }

    fn synchronize(&self) -> Result<()> {
        self.device.synchronize()
    }
}

/// More than any test needs.
pub const ROOMY: usize = 1 << 32;

/// Streams wherever it can, with tiny blocks, and cuts every fold.
pub const FINE: Forced = Forced { depth: 5, run: 5, unroll: 2, is_wide: false };

/// A back end on the device that most tests share, so that they share its kernels.
pub fn shared(forced: Option<Forced>) -> Backend {
    static GPU: LazyLock<Arc<Gpu>> = LazyLock::new(|| Gpu::new(Watched::new(false, ROOMY)));
    Backend::on_gpu(GPU.clone(), forced).debug(true)
}

/// As [`shared`], on a device whose kernels NVRTC must accept too.
pub fn compiling(forced: Option<Forced>) -> Backend {
    static GPU: LazyLock<Arc<Gpu>> = LazyLock::new(|| Gpu::new(Watched::new(true, ROOMY)));
    Backend::on_gpu(GPU.clone(), forced).debug(true)
}

/// A back end on a device of its own.
pub fn watched(capacity: usize) -> (Arc<Watched>, Backend) {
    let device = Watched::new(false, capacity);
    (device.clone(), Backend::on_gpu(Gpu::new(device), None).debug(true))
}
