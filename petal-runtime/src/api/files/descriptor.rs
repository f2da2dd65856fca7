//! NumPy's type strings, such as `<f8`: one in and a [`DType`] out, and the reverse.

use crate::array::{DType, Prim};

/// NumPy's kind and size for each type that it shares with Petal.
const CODES: [(&str, DType); 14] = [
    ("b1", DType::Prim(Prim::Bool)),
    ("i1", DType::Prim(Prim::I8)),
    ("i2", DType::Prim(Prim::I16)),
    ("i4", DType::Prim(Prim::I32)),
    ("i8", DType::Prim(Prim::I64)),
    ("u1", DType::Prim(Prim::U8)),
    ("u2", DType::Prim(Prim::U16)),
    ("u4", DType::Prim(Prim::U32)),
    ("u8", DType::Prim(Prim::U64)),
    ("f2", DType::Prim(Prim::F16)),
    ("f4", DType::Prim(Prim::F32)),
    ("f8", DType::Prim(Prim::F64)),
    ("c8", DType::Complex(Prim::F32)),
    ("c16", DType::Complex(Prim::F64)),
];

const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// How a file's byte order compares with this machine's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ByteOrder {
    Native,
    Swapped,
}

/// The type that `descriptor` names, if it is a number or `bool`.
pub(super) fn parse(descriptor: &str) -> Option<(DType, ByteOrder)> {
    let code = descriptor.strip_prefix(['<', '>', '=', '|']).unwrap_or(descriptor);
    let is_swapped = descriptor.starts_with(['<', '>']) && !descriptor.starts_with(NATIVE);
    let &(_, dtype) = CODES.iter().find(|&&(known, _)| known == code)?;
    Some((dtype, if is_swapped { ByteOrder::Swapped } else { ByteOrder::Native }))
}

/// The descriptor of `dtype` in this machine's byte order, if NumPy has the type.
pub(super) fn format(dtype: DType) -> Option<String> {
    let (code, _) = CODES.iter().find(|&&(_, known)| known == dtype)?;
    let order = if dtype.size() == 1 { '|' } else { NATIVE };
    Some(format!("{order}{code}"))
}
