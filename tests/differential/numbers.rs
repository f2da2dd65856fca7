//! The element types that programs are tried on, and seeded values of each.

use std::fmt::Debug;

use petal::prelude::*;

/// A small generator whose stream follows from one step's seed alone.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u32) -> Self {
        Self(u64::from(seed))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ mixed >> 29
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }
}

pub trait Sample: Real + PartialOrd + Debug {
    const IS_FLOAT: bool;

    /// Now and then a special value, unless it must be tame.
    fn sample(dice: &mut Dice, is_tame: bool) -> Self;

    /// Its bits, with one pattern for all NaNs.
    fn canonical(self) -> u64;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Sample for $type {
            const IS_FLOAT: bool = false;

            fn sample(dice: &mut Dice, is_tame: bool) -> Self {
                match dice.below(40) {
                    0 if !is_tame => Self::MIN,
                    1 if !is_tame => Self::MAX,
                    2 if !is_tame => dice.bits() as Self,
                    _ => (dice.below(19) as i64 - 9) as Self,
                }
            }

            fn canonical(self) -> u64 {
                self as u64
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Sample for $type {
            const IS_FLOAT: bool = true;

            fn sample(dice: &mut Dice, is_tame: bool) -> Self {
                let special = [Self::NAN, Self::INFINITY, Self::MIN, -0.0, 0.0, Self::MIN_POSITIVE / 8.0];
                match special.get(dice.below(600)) {
                    Some(&special) if !is_tame => special,
                    _ => dice.below(2001) as Self / 1000.0 - 1.0,
                }
            }

            fn canonical(self) -> u64 {
                if self.is_nan() { u64::MAX } else { self.to_bits().into() }
            }
        }
    )*};
}

integers!(u8, i16, i32, i64);
floats!(f32, f64);
