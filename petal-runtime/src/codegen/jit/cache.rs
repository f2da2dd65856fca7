//! The process's code, by blueprint.
//!
//! There are two generations. A hit moves to the young one, and when that is full the old one is
//! dropped, so what stays is what was used lately.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Executable, blueprint::Blueprint};
use crate::codegen::Target;

/// Most kernels take one page, so a generation holds about 4 MiB of code.
const GENERATION: usize = 1024;

type Key = (Target, Blueprint);

#[derive(Default)]
struct Cache {
    young: HashMap<Key, Arc<Executable>>,
    old: HashMap<Key, Arc<Executable>>,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

/// The code for a blueprint, from `make` unless it is kept. No lock is held while `make` runs.
pub fn get_or_make(
    target: Target,
    blueprint: Blueprint,
    make: impl FnOnce(&Blueprint) -> Option<Executable>,
) -> Option<Arc<Executable>> {
    let key = (target, blueprint);
    let old = {
        let mut cache = CACHE.lock();
        if let Some(code) = cache.young.get(&key) {
            return Some(code.clone());
        }
        cache.old.remove(&key)
    };
    let code = old.or_else(|| make(&key.1).map(Arc::new))?;
    let mut cache = CACHE.lock();
    if cache.young.len() >= GENERATION {
        cache.old = std::mem::take(&mut cache.young);
    }
    cache.young.insert(key, code.clone());
    Some(code)
}
