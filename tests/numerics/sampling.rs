use petal::prelude::*;

use super::*;

const COUNT: usize = 50_000;

/// Asserts that the mean of `terms` is within five standard errors of `mean`.
#[track_caller]
fn averages(terms: impl Iterator<Item = f64>, mean: f64, variance: f64) {
    let found = terms.sum::<f64>() / COUNT as f64;
    assert!((found - mean).abs() < 5.0 * (variance / COUNT as f64).sqrt(), "{found} for {mean}");
}

/// The test of Kolmogorov and Smirnov, at a level of about one in a thousand.
#[track_caller]
fn follows(samples: &[f64], cumulative: impl Fn(f64) -> f64) {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let distance = |(rank, x)| (cumulative(x) - rank as f64 / COUNT as f64).abs();
    let greatest = sorted.into_iter().enumerate().map(distance).fold(0.0, f64::max);
    assert!(greatest < 1.95 / (COUNT as f64).sqrt(), "{greatest}");
}

fn is_well_spread<T: Float>() {
    let uniform = elements(random::uniform::<T>([COUNT], 1).cast::<f64>());
    assert!(uniform.iter().all(|x| (0.0..1.0).contains(x)));
    follows(&uniform, |x| x);
    let [normal, other] =
        [1, 2].map(|seed| elements(random::normal::<T>([COUNT], seed).cast::<f64>()));
    follows(&normal, |x| 0.5 + 0.5 * libm::erf(x / 2f64.sqrt()));
    averages(normal.iter().map(|x| x.powi(2)), 1.0, 2.0);
    averages(normal.iter().map(|x| x.powi(4)), 3.0, 96.0);
    averages(normal.windows(2).map(|pair| pair[0] * pair[1]), 0.0, 1.0);
    averages(normal.iter().zip(other).map(|(a, b)| a * b), 0.0, 1.0);
    averages(normal.iter().zip(uniform).map(|(a, b)| a * a * (b - 0.5)), 0.0, 0.25);
}

#[test]
fn samples_are_independent_and_follow_their_distributions() {
    is_well_spread::<f32>();
    is_well_spread::<f64>();
}

#[test]
fn an_element_depends_on_the_seed_and_its_position_alone() {
    let line = agreed(random::normal::<f64>([60], 7));
    assert_eq!(agreed(random::normal::<f64>(shape!(~ 1 4 ~ 0 10 2 ~ 4), 7)), line);
    assert_eq!(agreed(random::normal::<f64>([60], 7).slices(0, 10..20)), line[10..20]);
    assert_eq!(agreed(random::normal::<f64>(shape!(), 7)), line[..1]);
    assert_ne!(agreed(random::normal::<f64>([60], 7 + (1 << 32))), line);
    assert_eq!(on_any_threads(|| random::uniform::<f32>([300, 100], 7)).len(), 30_000);
}
