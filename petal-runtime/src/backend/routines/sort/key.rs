//! The bits of a number in, a signed integer with the same order out, and back.

use num_traits::{PrimInt, Signed, WrappingAdd, WrappingSub};

use crate::array::{DType, Prim};

/// `i32` or `i64`.
pub(super) trait Key:
    PrimInt + Signed + WrappingAdd + WrappingSub + Into<i64> + Send + Sync + 'static
{
    /// How many NaNs of each sign the float of this size has.
    const NANS: Self;
}

impl Key for i32 {
    const NANS: Self = (1 << (f32::MANTISSA_DIGITS - 1)) - 1;
}

impl Key for i64 {
    const NANS: Self = (1 << (f64::MANTISSA_DIGITS - 1)) - 1;
}

/// A one-to-one map from bits to keys.
#[derive(Clone, Copy)]
pub(super) struct Coding<K> {
    /// The bits to flip in negative numbers.
    negative: K,
    /// What is then taken away. It carries negative NaNs round to the top.
    offset: K,
    /// The least key of a NaN, if there are any, and otherwise the greatest key.
    ceiling: K,
}

impl<K: Key> Coding<K> {
    pub fn of(dtype: DType) -> Self {
        let plain = Self { negative: K::zero(), offset: K::zero(), ceiling: K::max_value() };
        match dtype {
            DType::Prim(Prim::I32 | Prim::I64) => plain,
            DType::Prim(Prim::U32 | Prim::U64) => Self { offset: K::min_value(), ..plain },
            DType::Prim(Prim::F32 | Prim::F64) => {
                let ceiling = K::max_value() - K::NANS - K::NANS + K::one();
                Self { negative: K::max_value(), offset: K::NANS, ceiling }
            }
            other => unreachable!("{other} is not sorted as it is"),
        }
    }

    #[inline(always)]
    fn flip(self, bits: K) -> K {
        bits ^ (bits >> (8 * size_of::<K>() - 1) & self.negative)
    }

    #[inline(always)]
    pub fn encode(self, bits: K) -> K {
        self.flip(bits).wrapping_sub(&self.offset)
    }

    pub fn decode_all(self, keys: &mut [K]) {
        keys.iter_mut().for_each(|key| *key = self.flip(key.wrapping_add(&self.offset)));
    }

    /// As [`Self::encode`], but the same for all NaNs.
    #[inline(always)]
    pub fn tying(self, bits: K) -> K {
        self.encode(bits).min(self.ceiling)
    }

    /// [`Self::tying`], widened.
    #[inline(always)]
    pub fn rank(self, bits: K) -> i64 {
        self.tying(bits).into()
    }
}
