//! Where the elements of a computed array are: in this process, or somewhere that a back end keeps them.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;

use crate::{array::Strided, error::Result};

/// Elements outside this process's memory, as on a device or spread over ranks.
pub trait Storage: Any + Send + Sync {
    /// Copies them into an array of this process.
    fn fetch(&self) -> Result<Strided>;
}

/// Some [`Storage`], and the same elements in this process once they have been here.
pub struct Remote {
    storage: Box<dyn Storage>,
    local: Mutex<Option<Strided>>,
}

/// The elements of an array that is data or has been computed.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Elements {
    Local(Strided),
    Remote(Arc<Remote>),
}

impl Elements {
    /// Elements that lie in `storage`, and also in `local` if they were copied from there.
    pub fn remote(storage: impl Storage, local: Option<Strided>) -> Self {
        Self::Remote(Arc::new(Remote { storage: Box::new(storage), local: Mutex::new(local) }))
    }

    /// Their storage, if they are remote and it has this type.
    pub fn storage<S: Storage>(&self) -> Option<&S> {
        let Self::Remote(remote) = self else { return None };
        (&*remote.storage as &dyn Any).downcast_ref()
    }

    /// The array in this process, if there is one already.
    pub fn local(&self) -> Option<Strided> {
        match self {
            Self::Local(array) => Some(array.clone()),
            Self::Remote(remote) => remote.local.lock().clone(),
        }
    }

    /// The array in this process. Remote elements are copied by the first call that succeeds.
    #[inline]
    pub fn fetch(self) -> Result<Strided> {
        match self {
            Self::Local(array) => Ok(array),
            Self::Remote(remote) => remote.fetch(),
        }
    }
}

impl Remote {
    /// Others wait meanwhile, so a fetch must not run jobs of the thread pool.
    #[cold]
    fn fetch(&self) -> Result<Strided> {
        match &mut *self.local.lock() {
            Some(array) => Ok(array.clone()),
            vacant => Ok(vacant.insert(self.storage.fetch()?).clone()),
        }
    }
}
