//! Short lists of plain values: a slice in, a `SmallVec` out.

use smallvec::SmallVec;

/// A copy of `list`, with `blank` in the unused room.
///
/// `SmallVec` itself copies through an iterator or a call of `memcpy`, which costs several times
/// as much for the few axes of an array.
#[inline]
pub(crate) fn copied<T: Copy>(list: &[T], blank: T) -> SmallVec<[T; 4]> {
    let padded = std::array::from_fn(|place| list.get(place).copied().unwrap_or(blank));
    if list.len() <= 4 { SmallVec::from_buf_and_len(padded, list.len()) } else { list.into() }
}
