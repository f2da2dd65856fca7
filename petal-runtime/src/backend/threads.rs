//! The size of the current rayon pool, or an error where rayon would panic.

use std::{error::Error as _, sync::LazyLock};

use rayon::{ThreadPoolBuildError, ThreadPoolBuilder};

use crate::error::{Error, Result};

/// How many threads the current pool has. The global one is started if need be, which the system
/// may refuse. Rayon tries that only once.
pub(crate) fn threads() -> Result<usize> {
    // An error without a source says that the pool was started before.
    static REFUSAL: LazyLock<Option<ThreadPoolBuildError>> = LazyLock::new(|| {
        ThreadPoolBuilder::new().build_global().err().filter(|it| it.source().is_some())
    });
    if rayon::current_thread_index().is_none()
        && let Some(refusal) = &*REFUSAL
    {
        return Err(no_threads(refusal));
    }
    Ok(rayon::current_num_threads())
}

pub(crate) fn no_threads(cause: &ThreadPoolBuildError) -> Error {
    let advice = "RAYON_NUM_THREADS asks for fewer";
    Error::Backend { problem: format!("cannot start threads to compute on: {cause}; {advice}") }
}
