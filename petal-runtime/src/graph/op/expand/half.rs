//! Casts to and from 16-bit floats, as exact arithmetic on their `U16` bits.

use super::value::{Format, Val, two_to};
use crate::array::Prim;

const SIGN: i64 = 0x8000;

pub(super) fn is_half(prim: Prim) -> bool {
    matches!(prim, Prim::F16 | Prim::Bf16)
}

/// The bits of infinity.
fn infinity(format: Format) -> i64 {
    (2 * format.bias + 1) << format.fraction
}

/// The `F32` of the same value.
pub(super) fn widen(bits: Val, from: Prim) -> Val {
    let bits = bits.cast(Prim::U32);
    if from == Prim::Bf16 {
        return (bits << 16).bitcast(Prim::F32);
    }
    let (half, single) = (Format::of(from), Format::of(Prim::F32));
    let aligned = (bits & (SIGN - 1)) << (single.fraction - half.fraction);
    let rebiased = |extra: i64| {
        (aligned + ((single.bias - half.bias + extra) << single.fraction)).bitcast(Prim::F32)
    };
    let normal = rebiased(0);
    // A subnormal gets a leading 1 that it lacks, and then has it subtracted.
    let subnormal = rebiased(1) - half.least_normal();
    let finite = normal.lt(half.least_normal()).select(subnormal, normal);
    let special = (aligned | infinity(single)).bitcast(Prim::F32);
    normal.lt(two_to(half.bias + 1)).select(finite, special).flip_sign((bits & SIGN) << 16)
}

/// The bits of the nearest 16-bit float, with ties to even.
pub(super) fn narrow(value: Val, to: Prim) -> Val {
    let x = to_float(value);
    let (half, wide, a) = (Format::of(to), x.format(), x.abs());
    let dropped = wide.fraction - half.fraction;
    let rounding = (1 << (dropped - 1)) - 1 - ((wide.bias - half.bias) << wide.fraction);
    let normal = (a.bits() + rounding + (a.bits() >> dropped & 1)) >> dropped;
    // Adding a float whose last place is the least subnormal makes the hardware round.
    let magic = a.real(half.least_normal() * two_to(dropped));
    let subnormal = (a + magic).bits() - magic.bits();
    let finite = a.lt(half.least_normal()).select(subnormal, normal);
    let special = x.is_nan().select(finite.int(SIGN - 1), finite.int(infinity(half)));
    let magnitude = a.lt(two_to(half.bias + 1)).select(finite, special);
    (magnitude | x.sign_bit() >> (x.width() - 16)).cast(Prim::U16)
}

/// A float that rounds to the same 16-bit float as the value does.
fn to_float(value: Val) -> Val {
    match value.prim() {
        Prim::F32 | Prim::F64 => value,
        Prim::I32 | Prim::U32 => value.cast(Prim::F64),
        Prim::I64 | Prim::U64 => {
            // The bits that an `F64` would round away leave a trace in the next one instead.
            const LOST: i64 = 0x7ff;
            let sticky = (value | ((value & LOST) + LOST)) & !LOST;
            let float = value.cast(Prim::F64);
            float.abs().lt(two_to(53)).select(float, sticky.cast(Prim::F64))
        }
        _ => value.cast(Prim::F32),
    }
}
