//! The limits on indices, ranks and cuts, and the checks that enforce them.

use super::ShapeError;

/// The greatest magnitude of an index, 2^62 - 1, so that the distance between two fits an `i64`.
pub const MAX_INDEX: i64 = (1 << 62) - 1;

/// The most axes that a shape, or either side of a transformation, may have.
pub const MAX_RANK: usize = 32;

/// The most pieces that a difference of ranges or shapes may be cut into.
pub const MAX_PIECES: usize = 1 << 20;

/// Narrows `value` to an index, if it is within the limit.
#[inline]
pub(crate) fn checked_index(value: i128) -> Result<i64, ShapeError> {
    if value.unsigned_abs() <= MAX_INDEX as u128 { Ok(value as i64) } else { Err(overflow(value)) }
}

#[cold]
fn overflow(value: i128) -> ShapeError {
    ShapeError::IndexOverflow { value: value.to_string() }
}

#[inline]
pub(super) fn check_rank(rank: usize) -> Result<(), ShapeError> {
    if rank <= MAX_RANK { Ok(()) } else { Err(ShapeError::RankLimit { rank }) }
}

pub(super) fn check_pieces(pieces: usize) -> Result<(), ShapeError> {
    if pieces <= MAX_PIECES { Ok(()) } else { Err(ShapeError::PieceLimit { pieces }) }
}
