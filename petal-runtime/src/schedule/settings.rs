//! What the scheduler knows of the machine, and the cuts that tests may force on it.

use std::sync::LazyLock;

/// The sizes of the caches that one core can use, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Caches {
    pub l1: usize,
    pub l2: usize,
    /// Shared with the other cores.
    pub l3: usize,
}

impl Caches {
    /// Sizes that nearly every current processor reaches.
    const TYPICAL: Self = Self { l1: 32 << 10, l2: 1 << 20, l3: 16 << 20 };

    /// The caches of this machine.
    pub fn detect() -> Self {
        static CACHES: LazyLock<Caches> = LazyLock::new(Caches::ask_processor);
        *CACHES
    }

    #[cfg(target_arch = "x86_64")]
    fn ask_processor() -> Self {
        let mut caches = Self::TYPICAL;
        for cache in raw_cpuid::CpuId::new().get_cache_parameters().into_iter().flatten() {
            let lines = cache.associativity() * cache.physical_line_partitions() * cache.sets();
            let bytes = lines * cache.coherency_line_size();
            match (cache.level(), cache.cache_type()) {
                (1, raw_cpuid::CacheType::Data) => caches.l1 = bytes,
                (2, _) => caches.l2 = bytes,
                // Larger ones are spread over so many cores that one core sees no more of them.
                (3, _) => caches.l3 = bytes.min(32 << 20),
                _ => {}
            }
        }
        caches
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn ask_processor() -> Self {
        Self::TYPICAL
    }
}

/// Cuts that replace the cost model's, so that small arrays get seams, ghosts and windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ForcedCuts {
    /// The number of shards along each of the first axes.
    pub shards: [usize; 4],
    /// The length of a block along each of them, or 0 for no blocks.
    pub block: [usize; 4],
    /// How many blocks fit a scratch window before it slides.
    pub band: usize,
    /// The most stages in a group.
    pub depth: usize,
}

/// Everything besides the program that a schedule depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    /// The number of workers.
    pub threads: usize,
    /// Their caches.
    pub caches: Caches,
    /// Set by tests alone.
    pub forced: Option<ForcedCuts>,
}
