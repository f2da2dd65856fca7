//! One pass over the data.

use petal::prelude::*;

pub fn triad(a: f64, x: &LazyArray<f64>, y: &LazyArray<f64>) -> LazyArray<f64> {
    lazy_kernel!(a * x + y)
}

pub fn tiny(a: f64, x: &LazyArray<f64>, y: &LazyArray<f64>) -> LazyArray<f64> {
    lazy_kernel!(a * x + y).sum()
}

pub fn transpose_add(a: &LazyArray<f32>, b: &LazyArray<f32>) -> LazyArray<f32> {
    a + b.transpose()
}

/// The normal distribution, by formula 26.2.17 of Abramowitz and Stegun.
fn normal_cdf(d: &LazyArray<f32>) -> LazyArray<f32> {
    let b = [0.319_381_53, -0.356_563_78, 1.781_477_9, -1.821_256, 1.330_274_5];
    let [b0, b1, b2, b3, b4] = b.map(|b: f32| b * 0.398_942_3);
    lazy_kernel!({
        let k = 1.0 / d.abs().mul_add(0.231_641_9, 1.0);
        let series = k.mul_add(b4, b3).mul_add(k, b2).mul_add(k, b1).mul_add(k, b0);
        let tail = (-0.5 * d * d).exp() * k * series;
        if d > 0.0 { 1.0 - tail } else { tail }
    })
}

pub fn black_scholes(
    spot: &LazyArray<f32>,
    strike: &LazyArray<f32>,
    years: &LazyArray<f32>,
    rate: f32,
    volatility: f32,
) -> [LazyArray<f32>; 2] {
    let spread = volatility * years.sqrt();
    let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / &spread;
    let discounted = strike * (-rate * years).exp();
    let call = spot * normal_cdf(&d1) - &discounted * normal_cdf(&(&d1 - spread));
    let put = &call - spot + discounted;
    [call, put]
}
