//! The codes that shadows hold: a fault in, one `I64` out, and back again.
//!
//! The high bits number the fault's site, and the low ones hold the index that was out of range.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    error::{Error, Location},
    graph::op::Val,
    index::Range,
};

const INDEX_BITS: i64 = 48;

/// For a fault whose site or index does not fit.
const NO_CODE: i64 = 1;

/// An operation of the user's that can be faulty.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Site {
    Division(Location),
    Subscript(Location, Range),
}

/// The sites of one graph, numbered from 1. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Sites(Arc<Mutex<Vec<Site>>>);

impl Sites {
    /// The code of a fault at `site`, which is about an `I64` `index`.
    pub fn encode<'a>(&self, site: Site, index: Val<'a>) -> Val<'a> {
        let mut sites = self.0.lock();
        let place = sites.iter().position(|known| *known == site).unwrap_or_else(|| {
            sites.push(site);
            sites.len() - 1
        });
        let Ok(number) = i16::try_from(place + 1) else { return index.int(NO_CODE) };
        let biased = index + (1 << (INDEX_BITS - 1));
        let fits = (biased & -(1 << INDEX_BITS)).eq(0);
        fits.select(biased | i64::from(number) << INDEX_BITS, index.int(NO_CODE))
    }

    /// The error that a code other than 0 stands for.
    pub fn decode(&self, code: i64) -> Error {
        if code == NO_CODE {
            return Error::Unsettled;
        }
        let index = (code & ((1 << INDEX_BITS) - 1)) - (1 << (INDEX_BITS - 1));
        match self.0.lock()[(code >> INDEX_BITS) as usize - 1] {
            Site::Division(at) => Error::DivisionByZero { at },
            Site::Subscript(at, range) => Error::OutOfRange { index, range, at },
        }
    }
}
