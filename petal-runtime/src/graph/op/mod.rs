//! The one table of scalar operations.
//!
//! Operands have one type, which is also the result's, unless the entry says otherwise. Every
//! operation is total: none traps or panics.

mod function;

pub use function::Function;

/// An operation that back ends implement directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `-a`, for floats and integers. Integers wrap, here and below.
    Neg,
    /// `|a|`, for floats and signed integers.
    Abs,
    /// `!a`, for `bool` and integers.
    Not,
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`. An integer divided by zero gives 0 and is a fault (see [`super::Expr`]).
    Div,
    /// `a % b`, for floats and integers. A zero divisor is treated as in [`Op::Div`].
    Rem,
    /// `a * b + c` for floats, rounded once.
    MulAdd,
    /// The square root of a float.
    Sqrt,
    /// A float rounded down.
    Floor,
    /// A float rounded up.
    Ceil,
    /// A float rounded towards zero.
    Trunc,
    /// A float rounded to the nearest whole number, ties to even.
    RoundTiesEven,
    /// The lesser number. NaN if either is NaN, and `-0.0` is less than `0.0`.
    Minimum,
    /// The greater number, by the rules of [`Op::Minimum`].
    Maximum,
    /// `a & b`, for `bool` and integers.
    And,
    /// `a | b`.
    Or,
    /// `a ^ b`.
    Xor,
    /// `a << b`. The amount is read as unsigned, and an oversized one shifts everything out.
    Shl,
    /// `a >> b`, arithmetic for signed integers, with the amount as in [`Op::Shl`].
    Shr,
    /// `a == b` for numbers, giving a `bool`.
    Eq,
    /// `a != b`.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `if a { b } else { c }`, where `a` is a `bool`.
    Select,
    /// Rust's `as`, to the result's type. A `bool` casts to 0 or 1 of any numeric type.
    Cast,
    /// The same bits as another numeric type of the same size.
    Bitcast,
    /// A call of a library function on floats.
    Library(Library),
    /// `if a { f(b) } else { c }`, where `a` is so rarely true that `f` is only called then.
    Patch(Library),
}

/// A function that `libm` computes, one element at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Library {
    Sin,
    Cos,
    Tan,
    Cbrt,
}
