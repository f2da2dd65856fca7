//! The Rust meaning of every [`Op`]: an operation and its types in, a [`Strip`] out.
//!
//! Types that an operation cannot tell apart share one loop: signs matter to few integer
//! operations, and a `bool` is a `u8`.

use super::{
    Library, Op,
    function::unsigned,
    strip::{BlockFn, Meaning, Strip},
};
use crate::array::Prim;

/// The strip of a function of one, two or three lanes.
macro_rules! lanes {
    (|$a:ident: $A:ty| -> $Out:ty $body:block) => {
        lanes!(|$a: $A, _b: (), _c: ()| -> $Out $body)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty| -> $Out:ty $body:block) => {
        lanes!(|$a: $A, $b: $B, _c: ()| -> $Out $body)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| -> $Out:ty $body:block) => {{
        struct Lane;
        impl Meaning for Lane {
            type A = $A;
            type B = $B;
            type C = $C;
            type Out = $Out;

            #[inline(always)]
            fn apply($a: $A, $b: $B, $c: $C) -> $Out $body
        }
        Some(Strip::of::<Lane>())
    }};
}

/// Evaluates `$body` with `$T` as the Rust type of `$prim`, if that is in the named family.
macro_rules! with {
    (floats $($rest:tt)*) => { with!([F32 f32, F64 f64] $($rest)*) };
    (signed $($rest:tt)*) => { with!([I8 i8, I16 i16, I32 i32, I64 i64] $($rest)*) };
    (unsigned $($rest:tt)*) => { with!([U8 u8, U16 u16, U32 u32, U64 u64] $($rest)*) };
    (integers $($rest:tt)*) => { with!(signed $($rest)*).or_else(|| with!(unsigned $($rest)*)) };
    (numbers $($rest:tt)*) => { with!(integers $($rest)*).or_else(|| with!(floats $($rest)*)) };
    ([$($variant:ident $type:ty),*] $T:ident = $prim:expr, $body:expr) => {
        match $prim {
            $(Prim::$variant => {
                type $T = $type;
                $body
            })*
            _ => None,
        }
    };
}

/// The loops for `op`, unless it is not defined on these types.
pub(super) fn strip(op: Op, operand: Prim, result: Prim) -> Option<Strip> {
    let number = if operand == Prim::Bool { Prim::U8 } else { operand };
    match op {
        Op::Not if operand == Prim::Bool => lanes!(|a: u8| -> u8 { a ^ 1 }),
        Op::Select | Op::Shortcut => with!(unsigned T = unsigned(operand), {
            lanes!(|a: u8, b: T, c: T| -> T { if a != 0 { b } else { c } })
        }),
        Op::Cast | Op::Bitcast if op == Op::Bitcast || operand == result => {
            cast(unsigned(operand), unsigned(result))
        }
        Op::Cast => cast(number, result),
        Op::Lt => with!(numbers T = number, lanes!(|a: T, b: T| -> u8 { u8::from(a < b) })),
        Op::Le => with!(numbers T = number, lanes!(|a: T, b: T| -> u8 { u8::from(a <= b) })),
        _ if operand.is_float() => float(op, operand),
        _ => signless(op, unsigned(number)).or_else(|| integer(op, number)),
    }
}

#[allow(clippy::unnecessary_cast, reason = "one pair of types in each family is the same type")]
fn cast(from: Prim, to: Prim) -> Option<Strip> {
    if to.is_float() {
        with!(numbers A = from, with!(floats B = to, lanes!(|a: A| -> B { a as B })))
    } else if from.is_float() {
        with!(floats A = from, with!(integers B = to, lanes!(|a: A| -> B { a as B })))
    } else {
        // Only widening looks at the sign.
        let from = if from.size() < to.size() { from } else { unsigned(from) };
        let to = to.is_integer().then(|| unsigned(to))?;
        with!(integers A = from, with!(unsigned B = to, lanes!(|a: A| -> B { a as B })))
    }
}

fn float(op: Op, prim: Prim) -> Option<Strip> {
    with!(floats T = prim, {
        type Math = libm::Libm<T>;

        /// Merging the bits of both answers keeps a NaN, and the sign of `-0.0`.
        #[inline(always)]
        fn minimum(a: T, b: T) -> T {
            let (left, right) = (if a < b { a } else { b }, if b < a { b } else { a });
            T::from_bits(left.to_bits() | right.to_bits())
        }

        macro_rules! library {
            ($name:ident) => {
                match op {
                    Op::Library(_) => lanes!(|a: T| -> T { Math::$name(a) }),
                    _ => lanes!(|a: u8, b: T, c: T| -> T {
                        if a != 0 { Math::$name(b) } else { c }
                    }),
                }
            };
        }

        match op {
            Op::Neg => lanes!(|a: T| -> T { -a }),
            Op::Abs => lanes!(|a: T| -> T { a.abs() }),
            Op::Add => lanes!(|a: T, b: T| -> T { a + b }),
            Op::Sub => lanes!(|a: T, b: T| -> T { a - b }),
            Op::Mul => lanes!(|a: T, b: T| -> T { a * b }),
            Op::Div => lanes!(|a: T, b: T| -> T { a / b }),
            Op::Rem => lanes!(|a: T, b: T| -> T { a % b }),
            Op::MulAdd => lanes!(|a: T, b: T, c: T| -> T { a.mul_add(b, c) }),
            Op::Sqrt => lanes!(|a: T| -> T { a.sqrt() }),
            Op::Floor => lanes!(|a: T| -> T { a.floor() }),
            Op::Ceil => lanes!(|a: T| -> T { a.ceil() }),
            Op::Trunc => lanes!(|a: T| -> T { a.trunc() }),
            Op::RoundTiesEven => lanes!(|a: T| -> T { a.round_ties_even() }),
            Op::Minimum => lanes!(|a: T, b: T| -> T { minimum(a, b) }),
            Op::Maximum => lanes!(|a: T, b: T| -> T { -minimum(-a, -b) }),
            Op::Eq => lanes!(|a: T, b: T| -> u8 { u8::from(a == b) }),
            Op::Ne => lanes!(|a: T, b: T| -> u8 { u8::from(a != b) }),
            Op::Library(function) | Op::Patch(function) => match function {
                Library::Sin => library!(sin),
                Library::Cos => library!(cos),
                Library::Tan => library!(tan),
                Library::Cbrt => library!(cbrt),
            },
            _ => None,
        }
    })
}

/// The integer operations whose bits do not depend on the sign of the type.
fn signless(op: Op, prim: Prim) -> Option<Strip> {
    with!(unsigned T = prim, match op {
        Op::Neg => lanes!(|a: T| -> T { a.wrapping_neg() }),
        Op::Not => lanes!(|a: T| -> T { !a }),
        Op::Add => lanes!(|a: T, b: T| -> T { a.wrapping_add(b) }),
        Op::Sub => lanes!(|a: T, b: T| -> T { a.wrapping_sub(b) }),
        Op::Mul => lanes!(|a: T, b: T| -> T { a.wrapping_mul(b) }),
        Op::And => lanes!(|a: T, b: T| -> T { a & b }),
        Op::Or => lanes!(|a: T, b: T| -> T { a | b }),
        Op::Xor => lanes!(|a: T, b: T| -> T { a ^ b }),
        Op::Shl => lanes!(|a: T, b: T| -> T { if b < T::BITS as T { a << b } else { 0 } }),
        Op::Eq => lanes!(|a: T, b: T| -> u8 { u8::from(a == b) }),
        Op::Ne => lanes!(|a: T, b: T| -> u8 { u8::from(a != b) }),
        _ => None,
    })
}

fn integer(op: Op, prim: Prim) -> Option<Strip> {
    match op {
        Op::Abs => with!(signed T = prim, lanes!(|a: T| -> T { a.wrapping_abs() })),
        Op::Shr if prim.is_signed() => with!(signed T = prim, {
            lanes!(|a: T, b: T| -> T { a >> b.cast_unsigned().min(T::BITS.wrapping_sub(1) as _) })
        }),
        Op::Shr => with!(unsigned T = prim, {
            lanes!(|a: T, b: T| -> T { if b < T::BITS as T { a >> b } else { 0 } })
        }),
        _ => with!(integers T = prim, match op {
            Op::Div => lanes!(|a: T, b: T| -> T { if b == 0 { 0 } else { a.wrapping_div(b) } }),
            Op::Rem => lanes!(|a: T, b: T| -> T { if b == 0 { 0 } else { a.wrapping_rem(b) } }),
            Op::Minimum => lanes!(|a: T, b: T| -> T { a.min(b) }),
            Op::Maximum => lanes!(|a: T, b: T| -> T { a.max(b) }),
            _ => None,
        }),
    }
}

/// The loop for `a + b * c` on floats, or if `squares`, for `a + (b - c)²`. Each step is rounded.
pub(crate) fn summing(prim: Prim, squares: bool) -> Option<BlockFn> {
    let strip = with!(floats T = prim, match squares {
        true => lanes!(|a: T, b: T, c: T| -> T { a + (b - c) * (b - c) }),
        false => lanes!(|a: T, b: T, c: T| -> T { a + b * c }),
    });
    strip.map(|it| it.blocks)
}
