//! Remembers the forms that recent operations worked out, so that a loop does its shape algebra once.

use std::{borrow::Borrow, cell::RefCell};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::ArrayType;
use crate::{array::DType, index::Shape};

/// Words that determine a result in full.
#[derive(Clone, Debug, Default)]
pub struct MemoKey(SmallVec<[u64; 48]>);

impl MemoKey {
    /// Appends one word.
    #[inline]
    pub fn word(&mut self, word: u64) -> &mut Self {
        self.0.push(word);
        self
    }

    /// Appends the name of an operation, by its address.
    #[inline]
    pub fn name(&mut self, name: &'static str) -> &mut Self {
        self.word(name.as_ptr().addr() as u64).word(name.len() as u64)
    }

    /// Appends the type of an array.
    #[inline]
    pub fn array(&mut self, array: &ArrayType) -> &mut Self {
        self.word(type_code(array.dtype)).shape(&array.shape)
    }

    /// Appends the type of a scalar, which differs from that of every array.
    #[inline]
    pub fn scalar(&mut self, dtype: DType) -> &mut Self {
        self.word(!type_code(dtype))
    }

    /// Appends a shape, rank first, so that lists of shapes cannot run together.
    #[inline]
    pub fn shape(&mut self, shape: &Shape) -> &mut Self {
        self.0.push(shape.rank() as u64);
        for range in shape.ranges() {
            self.0.extend_from_slice(&[
                range.first() as u64,
                range.stride() as u64,
                range.len() as u64,
            ]);
        }
        self
    }

    /// Appends whatever a value's `Hash` writes, which must tell unequal values apart, as derived
    /// implementations do.
    #[inline]
    pub fn value(&mut self, value: impl std::hash::Hash) -> &mut Self {
        value.hash(self);
        self
    }
}

/// A word that no other type has. Addresses lie far above the codes of the numbers.
#[inline]
fn type_code(dtype: DType) -> u64 {
    match dtype {
        DType::Prim(prim) => 2 * prim as u64,
        DType::Complex(part) => 2 * part as u64 + 1,
        DType::Opaque(opaque) => std::ptr::from_ref(opaque).addr() as u64,
    }
}

impl std::hash::Hasher for MemoKey {
    fn finish(&self) -> u64 {
        unreachable!("a key records what is written to it, and is never reduced to a hash")
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0.push(u64::from_ne_bytes(word));
        }
    }
}

/// A bounded table from keys to results. Keep one in a `thread_local!` for each operation.
#[derive(Debug)]
pub struct Memo<V>(RefCell<HashMap<Box<[u64]>, V>>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<V: Clone> Memo<V> {
    /// Above the number of distinct operations in the body of any likely loop.
    const CAPACITY: usize = 2048;

    /// The result for `key`, from `make` unless it is remembered. Errors are not remembered.
    #[inline]
    pub fn get<E>(&self, key: &MemoKey, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let key: &[u64] = key.0.borrow();
        if let Some(known) = self.0.borrow().get(key) {
            return Ok(known.clone());
        }
        let value = make()?;
        let mut table = self.0.borrow_mut();
        if table.len() >= Self::CAPACITY {
            table.clear();
        }
        table.insert(key.into(), value.clone());
        Ok(value)
    }
}
