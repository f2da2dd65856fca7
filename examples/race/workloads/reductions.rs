//! Reductions along each axis, and over all pairs.

use petal::prelude::*;

pub fn softmax(x: &LazyArray<f32>) -> LazyArray<f32> {
    let e = (x - x.max_axis(1)).exp();
    &e * e.sum_axis(1).recip()
}

pub fn column_stats(x: &LazyArray<f64>) -> [LazyArray<f64>; 2] {
    [x.mean_axis(0), x.var_axis(0, 0)]
}

pub fn nbody(p: &LazyArray<f32>, mass: &LazyArray<f32>, softening: f32) -> LazyArray<f32> {
    let d = [0, 1, 2].map(|axis| lazy_kernel!(i j => p[axis, j] - p[axis, i]));
    let [dx, dy, dz] = &d;
    let r2 = dx.mul_add(dx, dy.mul_add(dy, dz.mul_add(dz, softening)));
    let weight = lazy_kernel!(i j => mass[j] / (r2[i, j] * r2[i, j].sqrt()));
    stack_new_axis(0, d.map(|d| (&weight * d).sum_axis(1)))
}

pub fn kmeans(x: &LazyArray<f32>, centres: &LazyArray<f32>) -> LazyArray<i32> {
    lazy_kernel!(i => argmin(c => sum(d => (x[i, d] - centres[c, d]).powi(2))) as i32)
}
