//! Seeded random choices, and numbers that tend to find mistakes.

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::array::Prim;

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.0.next_u32() as usize % count
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The bits of a value: often small, special, or next to a power of two.
    pub fn bits(&mut self, prim: Prim) -> u64 {
        let (width, random) = (8 * prim.size(), self.0.next_u64());
        let near_power =
            (1u64 << self.below(64)).wrapping_add(self.below(3) as u64).wrapping_sub(1);
        let sign = self.pick(&[1, -1]);
        let float = |number: f64| match prim {
            Prim::F32 => (number as f32 * sign as f32).to_bits().into(),
            _ => (number * sign as f64).to_bits(),
        };
        let bits = match self.below(6) {
            _ if prim == Prim::Bool => random & 1,
            0 => random,
            1 if prim.is_float() => {
                float(self.pick(&[0.0, 0.0, 0.5, 1.0, 2.5, f64::INFINITY, f64::NAN]))
            }
            2 if prim.is_float() => float(near_power as f64),
            _ if prim.is_float() => float((random % 4096) as f64 / 16.0),
            1 => near_power.wrapping_mul(sign as u64),
            // Just off a tie, when it is rounded to an `f32`.
            2 => ((1 << 24 | 1) << self.below(40)) + (random & 1),
            3 => 1 << (width - 1),
            _ => (random % 70).wrapping_sub(3),
        };
        bits & u64::MAX >> (64 - width)
    }
}
