//! Statistics and learning.

use std::array::from_fn;

use petal::prelude::*;
use rayon::prelude::*;

use crate::{
    Trial,
    duel::{chunked, mix, normal_pair},
    noise,
};

/// The sum of `term` over pairs, in enough lanes that it vectorises. Their number is a multiple of 16.
#[inline(always)]
fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let mut sums = [0.0; 16];
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        sums = from_fn(|lane| sums[lane] + term(a[lane], b[lane]));
    }
    let sums: [f32; 4] =
        from_fn(|lane| sums[lane] + sums[lane + 4] + (sums[lane + 8] + sums[lane + 12]));
    sums[0] + sums[2] + (sums[1] + sums[3])
}

/// Gradient descent on the cross-entropy. Only the loop by hand is told the gradient.
pub fn logistic_regression(trial: &Trial) {
    const STEPS: usize = 10;
    const FEATURES: usize = 48;
    let (n, rate) = (trial.extent(400_000), 0.5f32);
    let (x, samples) = noise(&[n, FEATURES], 1, |it| it as f32 - 0.4);
    let (y, labels) = noise(&[n], 2, |it| f32::from(it < 0.7));
    let petal = || {
        let mut w = zeros::<f32>([FEATURES]);
        for _ in 0..STEPS {
            let loss = |w: LazyArray<f32>| {
                let score = x.matmul(w);
                (score.exp().ln_1p() - &y * score).mean()
            };
            w = &w - rate * value_and_grad(loss, &w).1;
        }
        w
    };
    let step = |w: Vec<f32>, _| {
        let slope = |(x, y): (&[f32], &[f32])| {
            let mut slope = [0.0; FEATURES];
            for (x, y) in x.as_chunks::<FEATURES>().0.chunks(64).zip(y.chunks(64)) {
                let mut errors = [0.0; 64];
                errors.iter_mut().zip(x).for_each(|(it, x)| *it = sum_of(x, &w, |x, w| x * w));
                errors.iter_mut().zip(y).for_each(|(it, y)| *it = 1.0 / (1.0 + (-*it).exp()) - y);
                for (x, error) in x.iter().zip(errors) {
                    slope = from_fn(|d| error.mul_add(x[d], slope[d]));
                }
            }
            slope
        };
        let chunks = samples.par_chunks(4096 * FEATURES).zip(labels.par_chunks(4096));
        let slope = chunks.map(slope).reduce(|| [0.0; FEATURES], |a, b| from_fn(|d| a[d] + b[d]));
        w.iter().zip(slope).map(|(w, slope)| w - rate * slope / n as f32).collect()
    };
    trial.run(1e-3, petal, || (0..STEPS).fold(vec![0.0; FEATURES], step));
}

/// The price of an option on the mean of a path. The two sides draw different samples.
pub fn monte_carlo(trial: &Trial) {
    const DAYS: usize = 32;
    let (paths, drift, volatility, strike) = (trial.extent(200_000), 0.001f32, 0.03f32, 0.9f32);
    let petal = || {
        let returns = drift + volatility * random::normal::<f32>([paths, DAYS], 7);
        let prices = returns.cumsum_axis(1).exp();
        (prices.mean_axis(1) - strike).maximum(0.0).mean()
    };
    let payoff = |path: usize| {
        let (mut log_price, mut total) = (0.0, 0.0);
        for pair in 0..DAYS / 2 {
            for sample in normal_pair(mix((path * DAYS + pair) as u64)) {
                log_price += drift + volatility * sample;
                total += f32::exp(log_price);
            }
        }
        f64::from((total / DAYS as f32 - strike).max(0.0))
    };
    let by_hand =
        || vec![((0..paths).into_par_iter().map(payoff).sum::<f64>() / paths as f64) as f32];
    trial.run(5.0 / (paths as f64).sqrt(), petal, by_hand);
}

/// A residual connection, and then each row brought to mean 0 and variance 1, scaled and shifted.
pub fn layer_norm(trial: &Trial) {
    const WIDTH: usize = 768;
    let n = trial.extent(16_000);
    let [(x, xs), (skip, skips)] = [1, 2].map(|seed| noise(&[n, WIDTH], seed, |it| it as f32));
    let [(gain, gains), (bias, biases)] = [3, 4].map(|seed| noise(&[WIDTH], seed, |it| it as f32));
    let petal = || {
        let x = &x + &skip;
        let normal = (&x - x.mean_axis(1)) / (x.var_axis(1, 0) + 1e-5).sqrt();
        normal * gain.insert_axis(0) + bias.insert_axis(0)
    };
    let row = |i: usize, y: &mut [f32]| {
        let inputs = xs[i * WIDTH..].iter().zip(&skips[i * WIDTH..]);
        y.iter_mut().zip(inputs).for_each(|(y, (x, skip))| *y = x + skip);
        let mean = sum_of(y, y, |y, _| y) / WIDTH as f32;
        let variance = sum_of(y, y, |y, _| (y - mean).powi(2)) / WIDTH as f32;
        let scale = (variance + 1e-5).sqrt().recip();
        for (y, (gain, bias)) in y.iter_mut().zip(gains.iter().zip(&biases)) {
            *y = (*y - mean) * scale * gain + bias;
        }
    };
    trial.run(1e-5, petal, || chunked(n * WIDTH, WIDTH, &row));
}

/// How far each sample of some series lies above its mean over a window, by a running sum.
pub fn moving_average(trial: &Trial) {
    const WINDOW: usize = 20;
    let (series, n) = (trial.extent(1000), trial.extent(5000));
    let (x, samples) = noise(&[series, n], 1, |it| it);
    let share = 1.0 / WINDOW as f64;
    let petal = || {
        let total = x.cumsum_axis(1);
        lazy_kernel!(s t => x[s, t] - (total[s, t] - total[s, t - WINDOW]) * share)
    };
    let row = |s: usize, row: &mut [f64]| {
        let x = &samples[s * n..][..n];
        let mut sum: f64 = x[..WINDOW].iter().sum();
        for (result, (new, old)) in row.iter_mut().zip(x[WINDOW..].iter().zip(x)) {
            sum += new - old;
            *result = new - sum * share;
        }
    };
    trial.run(1e-9, petal, || chunked(series * (n - WINDOW), n - WINDOW, &row));
}
