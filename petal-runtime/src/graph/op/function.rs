//! The operations that are written in terms of primitive ones.

use crate::array::Prim;

/// An operation that is written in terms of [`super::Op`]s, so that it fuses on every back end.
///
/// It stays whole in the graph, so that it can have a derivative rule of its own. Each is Rust's
/// method of the same name, and its operands and result have one type, unless its entry says more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Function {
    // Of one float.
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Ln1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    /// `1 / (1 + exp(-a))`.
    Sigmoid,
    /// The error function.
    Erf,
    Cbrt,
    Round,
    Fract,
    /// A fixed power by repeated squaring, with the bits of Rust's `powi`.
    Powi(i32),

    // Of one float, giving a `bool`.
    IsNan,
    IsInfinite,
    IsFinite,
    IsNormal,
    IsSubnormal,
    IsSignNegative,
    IsSignPositive,

    // Of two floats.
    Atan2,
    Powf,
    Hypot,
    Copysign,
    /// `a * b`, but `0` wherever `a` is 0, even if `b` is infinite or NaN: the chain rule's product.
    ChainMul,
    /// `a * b`, but `0` wherever either is 0: the derivative of [`Self::ChainMul`] by `b`.
    GateMul,

    // Of one float or signed integer.
    Signum,

    // Of two floats or two integers.
    /// Ignores a NaN, unlike [`super::Op::Maximum`].
    Max,
    /// Ignores a NaN, unlike [`super::Op::Minimum`].
    Min,
    DivEuclid,
    RemEuclid,

    // Of one integer.
    SwapBytes,
    ReverseBits,

    // Of one integer, giving a `U32`.
    CountOnes,
    CountZeros,
    LeadingZeros,
    TrailingZeros,

    // Of two integers.
    SaturatingAdd,
    SaturatingSub,
    SaturatingMul,
    /// Gives the unsigned type of the same size.
    AbsDiff,

    // Of an integer, and an integer of any type that is cast to `U32`.
    /// Wraps.
    Pow,
    RotateLeft,
    RotateRight,

    /// A random `U64` that depends only on a seed and a counter, both 64-bit integers.
    RandomBits,
}

impl Function {
    /// The type of the result, given that of the first operand.
    pub fn result(self, operand: Prim) -> Prim {
        match self {
            Self::IsNan
            | Self::IsInfinite
            | Self::IsFinite
            | Self::IsNormal
            | Self::IsSubnormal
            | Self::IsSignNegative
            | Self::IsSignPositive => Prim::Bool,
            Self::CountOnes | Self::CountZeros | Self::LeadingZeros | Self::TrailingZeros => {
                Prim::U32
            }
            Self::AbsDiff => unsigned(operand),
            Self::RandomBits => Prim::U64,
            _ => operand,
        }
    }
}

/// The unsigned integer type of the same size.
pub(crate) fn unsigned(prim: Prim) -> Prim {
    match prim.size() {
        1 => Prim::U8,
        2 => Prim::U16,
        4 => Prim::U32,
        _ => Prim::U64,
    }
}
