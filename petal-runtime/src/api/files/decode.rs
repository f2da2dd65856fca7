//! The bytes of a `.npy` file in, an array in a pooled buffer out.
//!
//! Nothing in a header is trusted: every size is checked before memory is taken for it.

use std::io::Read;
use std::ops::Range;
use std::slice;

use ndarray_npy::npy::header::Header;

use super::PIECE_BYTES;
use super::descriptor::{self, ByteOrder};
use super::problem::Problem;
use crate::array::{DType, Fresh, Prim, Strided};

const MAGIC: &[u8] = b"\x93NUMPY";
const ZIP_MAGIC: &[u8] = b"PK";
/// The longest header of format 1.0. That of any array of numbers is far shorter.
const MAX_HEADER_BYTES: usize = u16::MAX as usize;

/// Reads one array of type `wanted` from `source`, which holds at most `source_bytes` bytes.
pub(super) fn decode(
    source: &mut dyn Read,
    source_bytes: u64,
    wanted: DType,
) -> Result<Strided, Problem> {
    let contents = Contents::read(source, source_bytes, wanted)?;
    let fresh = Fresh::new(wanted, contents.dims())?;
    // SAFETY: `fresh` owns the room for these elements (invariant 2), and all of them are written.
    let array = unsafe {
        contents.read_run(source, 0..fresh.layout().len(), fresh.as_mut_ptr())?;
        fresh.finish()
    };
    Ok(if contents.is_transposed() { array.transpose() } else { array })
}

/// What a header promises.
pub(super) struct Contents {
    header: Header,
    dtype: DType,
    order: ByteOrder,
}

impl Contents {
    /// Reads the header, and checks it against the type and the most bytes that `source` holds.
    pub fn read(source: &mut dyn Read, source_bytes: u64, dtype: DType) -> Result<Self, Problem> {
        let header_bytes = read_header_bytes(source)?;
        let header = parse_header(&header_bytes)?;
        let available = source_bytes.saturating_sub(header_bytes.len() as u64);
        let needed =
            header.shape.iter().fold(dtype.size(), |bytes, &dim| bytes.saturating_mul(dim));
        let contents = Self { order: check_type(&header, dtype)?, header, dtype };
        if needed as u64 > available { Err(contents.truncated(available)) } else { Ok(contents) }
    }

    fn truncated(&self, available: u64) -> Problem {
        Problem::TruncatedData { dims: self.header.shape.clone(), dtype: self.dtype, available }
    }

    /// Fortran order is the row-major order of the transpose.
    pub fn is_transposed(&self) -> bool {
        self.header.layout.is_fortran()
    }

    /// The dims of the row-major array that the file holds.
    pub fn dims(&self) -> Vec<usize> {
        let dims = self.header.shape.iter().copied();
        if self.is_transposed() { dims.rev().collect() } else { dims.collect() }
    }

    /// Reads the elements with these numbers, which `source` yields next, as valid values.
    ///
    /// # Safety
    ///
    /// There is room for them at `first`.
    pub unsafe fn read_run(
        &self,
        source: &mut dyn Read,
        run: Range<usize>,
        first: *mut u8,
    ) -> Result<(), Problem> {
        let (skipped, needed) = (run.start * self.dtype.size(), run.len() * self.dtype.size());
        for start in (0..needed).step_by(PIECE_BYTES) {
            let len = PIECE_BYTES.min(needed - start);
            // SAFETY: this piece of the room is zeroed before it becomes a slice.
            let piece = unsafe {
                first.add(start).write_bytes(0, len);
                slice::from_raw_parts_mut(first.add(start), len)
            };
            let filled = fill(source, piece)?;
            if filled < len {
                return Err(self.truncated((skipped + start + filled) as u64));
            }
            // `check_type` admits only numbers, for which any bits are valid, and `bool`.
            make_native(piece, self.dtype, self.order);
        }
        Ok(())
    }
}

/// Reads until `buffer` is full or `source` ends, and returns how many bytes came.
fn fill(source: &mut dyn Read, buffer: &mut [u8]) -> std::io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match source.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Everything before the elements. The library would allocate whatever length the file claims.
fn read_header_bytes(source: &mut dyn Read) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    source.take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes != MAGIC {
        return Err(match bytes.as_slice() {
            start if start.starts_with(ZIP_MAGIC) => Problem::IsArchive,
            start if MAGIC.starts_with(start) => Problem::TruncatedHeader,
            _ => Problem::NotNpy,
        });
    }
    let mut next = |count: usize| {
        let start = bytes.len();
        let came = source.take(count as u64).read_to_end(&mut bytes)?;
        if came < count { Err(Problem::TruncatedHeader) } else { Ok(bytes[start..].to_vec()) }
    };
    let length_bytes = match next(2)?[..] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        ref other => {
            let problem = format!("format {}.{} is not one of 1.0 to 3.0", other[0], other[1]);
            return Err(Problem::InvalidHeader(problem));
        }
    };
    let length = next(length_bytes)?.iter().rfold(0, |high, &low| high << 8 | usize::from(low));
    if length > MAX_HEADER_BYTES {
        return Err(Problem::LongHeader { bytes: length, limit: MAX_HEADER_BYTES });
    }
    let mut text = next(length)?;
    // Python 2 wrote sizes as `3L`, which NumPy still reads.
    for at in 1..length {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    bytes.splice(bytes.len() - length.., text);
    Ok(bytes)
}

fn parse_header(mut bytes: &[u8]) -> Result<Header, Problem> {
    // The parser recurses and backtracks, so deep nesting would take exponential time. An array of
    // numbers opens two brackets, the dictionary and the shape, and the length may spell two more.
    let brackets = bytes.iter().filter(|byte| b"([{".contains(byte)).count();
    if brackets > 4 {
        return Err(Problem::NestedHeader);
    }
    Header::from_reader(&mut bytes).map_err(|error| Problem::InvalidHeader(error.to_string()))
}

fn check_type(header: &Header, wanted: DType) -> Result<ByteOrder, Problem> {
    match header.type_descriptor.as_string().and_then(|text| descriptor::parse(text)) {
        Some((found, order)) if found == wanted => Ok(order),
        Some((found, _)) => Err(Problem::OtherType { found, wanted }),
        None => {
            Err(Problem::UnreadableType { descriptor: header.type_descriptor.to_string(), wanted })
        }
    }
}

/// Turns elements as a file has them into valid values of this machine.
fn make_native(bytes: &mut [u8], dtype: DType, order: ByteOrder) {
    fn swap_each<const SIZE: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|value| value.reverse());
    }

    if dtype == DType::Prim(Prim::Bool) {
        // As in NumPy, any byte but 0 is true.
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    } else if order == ByteOrder::Swapped {
        match dtype.size() / dtype.parts() {
            2 => swap_each::<2>(bytes),
            4 => swap_each::<4>(bytes),
            8 => swap_each::<8>(bytes),
            _ => {}
        }
    }
}
