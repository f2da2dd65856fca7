//! The pool of buffers behind every result: a byte count in, a reused [`Block`] out.
//!
//! Touching fresh pages costs several times more than filling them, so freed blocks wait here, by
//! size class, and the one freed last, which is likeliest to be in cache, goes out first.
//!
//! Live and waiting blocks together stay within one and a half times the *recent* peak of live
//! bytes, plus 8 MiB; past that, those that have waited longest go back to the system. "Recent" is
//! measured in bytes handed out, not in seconds: a peak is forgotten once the pool has served 16 to
//! 32 times as much, so fetching that memory again is a small share of the work done meanwhile.

use std::collections::VecDeque;
use std::fmt;
use std::mem::ManuallyDrop;

use parking_lot::Mutex;

use super::chunk::{ALIGN, Chunk, HUGE_PAGE};

/// The most bytes that one array may take: 64 TiB.
pub const MAX_BYTES: usize = 1 << 46;
/// What the pool may hold beyond its share of the peak, so that small programs never evict.
const SLACK: usize = 8 << 20;
/// An epoch ends when this many times the recent peak has been handed out.
const TURNOVERS_PER_EPOCH: usize = 16;
/// Smaller blocks count as this much, so that a run of tiny computes also ends an epoch.
const MIN_TRAFFIC: usize = 4096;
const CLASSES_PER_DOUBLING: usize = 4;

static POOL: Mutex<Pool> = Mutex::new(Pool::new());

/// Why there is no memory for an array.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AllocError {
    /// The element count does not fit an `isize`.
    #[error("an array of shape {dims:?} has too many elements: the count overflows")]
    TooManyElements {
        /// The size of each axis.
        dims: Vec<usize>,
    },
    /// The byte count is above [`MAX_BYTES`].
    #[error("an array of {bytes} bytes is too large: the limit is {MAX_BYTES} bytes (64 TiB)")]
    TooManyBytes {
        /// How many bytes were asked for.
        bytes: u128,
    },
    /// The system refused.
    #[error("out of memory: the system refused {bytes} bytes")]
    OutOfMemory {
        /// How many bytes were asked for.
        bytes: usize,
    },
}

/// What the pool has done. Bytes are whole blocks, whose sizes are rounded up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Bytes in use now.
    pub live_bytes: usize,
    /// Bytes waiting to be reused.
    pub pooled_bytes: usize,
    /// The most bytes in use at once since the last [`reset_peak`].
    pub peak_bytes: usize,
    /// How many blocks have come from the system and not from the pool.
    pub fresh_allocations: u64,
}

/// The pool's counters, which cover the whole process.
pub fn stats() -> Stats {
    POOL.lock().stats
}

/// Lowers [`Stats::peak_bytes`] to what is in use now.
pub fn reset_peak() {
    let stats = &mut POOL.lock().stats;
    stats.peak_bytes = stats.live_bytes;
}

/// Gives every waiting block back to the system.
pub fn clear() {
    let waiting = POOL.lock().take_all();
    drop(waiting);
}

/// Uninitialised bytes, aligned to 64, that go back to the pool on drop.
pub struct Block {
    chunk: ManuallyDrop<Chunk>,
    len: usize,
}

impl Block {
    /// The alignment of every block.
    pub const ALIGN: usize = ALIGN;

    /// Takes `bytes` bytes from the pool, or else from the system.
    pub fn new(bytes: usize) -> Result<Self, AllocError> {
        if bytes > MAX_BYTES {
            return Err(AllocError::TooManyBytes { bytes: bytes as u128 });
        }
        let chunk = acquire(&POOL, bytes).ok_or(AllocError::OutOfMemory { bytes })?;
        Ok(Self { chunk: ManuallyDrop::new(chunk), len: bytes })
    }

    /// The first byte. The block's owner may write through this pointer.
    pub fn as_ptr(&self) -> *mut u8 {
        self.chunk.as_ptr()
    }

    /// How many bytes were asked for.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no bytes were asked for.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the field is never used again.
        let chunk = unsafe { ManuallyDrop::take(&mut self.chunk) };
        release(&POOL, chunk);
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} bytes)", self.len)
    }
}

fn acquire(pool: &Mutex<Pool>, bytes: usize) -> Option<Chunk> {
    let class = SizeClass::holding(bytes);
    if let Some(chunk) = pool.lock().reuse(class) {
        return Some(chunk);
    }
    let chunk = Chunk::new(class.capacity).or_else(|| {
        // What waits in the pool may be just what the system lacks.
        let waiting = pool.lock().take_all();
        drop(waiting);
        Chunk::new(class.capacity)
    })?;
    // Its pages are untouched so far, so evicting only now does not raise resident memory.
    let evicted = pool.lock().admit(chunk.capacity());
    drop(evicted);
    Some(chunk)
}

fn release(pool: &Mutex<Pool>, chunk: Chunk) {
    // Unmapping is slow, so it happens after the lock is released.
    let evicted = pool.lock().put(chunk);
    drop(evicted);
}

/// Sizes that share blocks: multiples of 64 up to 512, then four to each doubling.
#[derive(Clone, Copy)]
struct SizeClass {
    index: usize,
    capacity: usize,
}

impl SizeClass {
    fn holding(bytes: usize) -> Self {
        let last_line = bytes.saturating_sub(1) / ALIGN;
        let doublings = (last_line / CLASSES_PER_DOUBLING).max(1).ilog2();
        let steps = last_line >> doublings;
        Self {
            index: doublings as usize * CLASSES_PER_DOUBLING + steps,
            capacity: ((steps + 1) << doublings) * ALIGN,
        }
    }
}

struct Waiting {
    chunk: Chunk,
    /// The value of [`Pool::releases`] when it was freed.
    since: u64,
}

struct Pool {
    /// For each size class, its waiting chunks, oldest first.
    classes: Vec<VecDeque<Waiting>>,
    releases: u64,
    stats: Stats,
    epoch_traffic: usize,
    epoch_peak: usize,
    previous_epoch_peak: usize,
}

impl Pool {
    const fn new() -> Self {
        Self {
            classes: Vec::new(),
            releases: 0,
            stats: Stats { live_bytes: 0, pooled_bytes: 0, peak_bytes: 0, fresh_allocations: 0 },
            epoch_traffic: 0,
            epoch_peak: 0,
            previous_epoch_peak: 0,
        }
    }

    fn reuse(&mut self, class: SizeClass) -> Option<Chunk> {
        // Fresh pages are so dear that a large request takes a chunk of up to twice its size.
        let choices = if class.capacity < HUGE_PAGE { 1 } else { 1 + CLASSES_PER_DOUBLING };
        let queues = self.classes.get_mut(class.index..)?;
        let chunk = queues.iter_mut().take(choices).find_map(VecDeque::pop_back)?.chunk;
        self.stats.pooled_bytes -= chunk.capacity();
        self.count_live(chunk.capacity());
        Some(chunk)
    }

    /// Counts a chunk that came from the system, and returns those that must make way for it.
    fn admit(&mut self, bytes: usize) -> Vec<Chunk> {
        self.stats.fresh_allocations += 1;
        self.count_live(bytes);
        self.evict()
    }

    /// Takes a chunk back, and returns those that the pool may no longer hold.
    fn put(&mut self, chunk: Chunk) -> Vec<Chunk> {
        let class = SizeClass::holding(chunk.capacity());
        if self.classes.len() <= class.index {
            self.classes.resize_with(class.index + 1, VecDeque::new);
        }
        self.stats.live_bytes -= class.capacity;
        self.stats.pooled_bytes += class.capacity;
        self.releases += 1;
        self.classes[class.index].push_back(Waiting { chunk, since: self.releases });
        self.evict()
    }

    fn take_all(&mut self) -> Vec<VecDeque<Waiting>> {
        self.stats.pooled_bytes = 0;
        self.epoch_peak = self.stats.live_bytes;
        self.previous_epoch_peak = 0;
        std::mem::take(&mut self.classes)
    }

    fn count_live(&mut self, bytes: usize) {
        self.stats.live_bytes += bytes;
        let live = self.stats.live_bytes;
        self.stats.peak_bytes = self.stats.peak_bytes.max(live);
        self.epoch_peak = self.epoch_peak.max(live);
        self.epoch_traffic += bytes.max(MIN_TRAFFIC);
        if self.epoch_traffic > TURNOVERS_PER_EPOCH * self.recent_peak() {
            self.previous_epoch_peak = std::mem::replace(&mut self.epoch_peak, live);
            self.epoch_traffic = 0;
        }
    }

    fn recent_peak(&self) -> usize {
        self.epoch_peak.max(self.previous_epoch_peak)
    }

    fn evict(&mut self) -> Vec<Chunk> {
        let budget = self.recent_peak() / 2 * 3 + SLACK;
        let mut evicted = Vec::new();
        while self.stats.live_bytes + self.stats.pooled_bytes > budget
            && let Some(chunk) = self.take_oldest()
        {
            self.stats.pooled_bytes -= chunk.capacity();
            evicted.push(chunk);
        }
        evicted
    }

    fn take_oldest(&mut self) -> Option<Chunk> {
        let queues = self.classes.iter_mut().filter(|queue| !queue.is_empty());
        Some(queues.min_by_key(|queue| queue[0].since)?.pop_front()?.chunk)
    }
}
