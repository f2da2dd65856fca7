//! Random programs, on which reverse mode, forward mode and finite differences must agree.

use petal::prelude::*;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::check::{Reals, check, noise};

/// Each keeps the shape of two square arrays, and keeps their elements small.
const OPERATIONS: &[fn(&Reals, &Reals) -> Reals] = &[
    |a, b| a + b,
    |a, b| a - b * 0.5,
    |a, b| (a * b).tanh(),
    |a, b| a / (b * b + 1.0),
    |a, b| a.sin() * b.sigmoid(),
    |a, b| select(a.gt(0.3141), (a - 0.25).sqrt(), b),
    |a, b| a.maximum(b * 0.73 + 0.0123),
    |a, _| a.transpose(),
    |a, b| a.roll(0, 1) - b.reverse(1),
    |a, _| a.rearrange([a.size()]).roll(0, 3).rearrange(a),
    |a, b| a.update(b.reshape(peel(1)).cos()),
    |a, b| a.update(b.slices(1, Range::new(0, b.dimensions()[1] as i64, 2).unwrap())),
    |a, b| a * b.mean_axis(0),
    |a, b| a - b.max_axis(1).insert_axis(0),
    |a, b| a + b.cos().product_axis(0),
    |a, b| (a.matmul(b) * 0.2).sin(),
    |a, _| a.cumsum_axis(1) * 0.3,
    |a, _| a.sort_axis(1),
    |a, b| a.scatter_add(1, vec![2, 0, 2], b.gather(1, vec![1, 1, 0])),
    |a, b| (a.fft_axis(0) * b.cast::<Complex<f64>>()).im() * 0.3,
    |a, b| iterate(3, a, |a| (a.roll(1, 1) * b).sin()),
    |a, b| scan(1, b.slice(0, 0), a, |carry, x| (carry * x).cos()),
    |a, b| {
        let shifted =
            |i: i64, j: i64| a.reshape(transform!(p q => p + i, q + j)).crop(a.reshape(peel(1)));
        b.update((shifted(1, 0) + shifted(-1, 0) + shifted(0, 1) * shifted(0, -1)) * 0.3)
    },
];

proptest! {
    // Fixed cases: a finite difference that straddles a kink would be a false alarm.
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_modes_agree(
        steps in prop::collection::vec((0..OPERATIONS.len(), 0..3usize, 0..8usize), 1..8),
        side in 3..7usize,
        seed in 0..1000u64,
    ) {
        let constant = noise([side, side], seed + 1);
        check(&format!("{steps:?}"), &noise([side, side], seed), |x| {
            let mut arrays = vec![constant.clone(), x.clone()];
            for &(operation, a, b) in &steps {
                let recent = |back: usize| &arrays[arrays.len() - 1 - back % arrays.len()];
                arrays.push(OPERATIONS[operation](recent(a), recent(b)));
            }
            arrays.swap_remove(arrays.len() - 1) + &arrays[arrays.len() - 1]
        });
    }
}
