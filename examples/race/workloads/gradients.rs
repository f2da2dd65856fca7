//! Gradients. Only the losses are written down.

use petal::prelude::*;

type Grid = LazyArray<f64>;
type Matrix = LazyArray<f32>;

/// The mean cross-entropy of a network with one hidden layer, and its gradient by each weight.
pub fn mlp_grad([x, y, w1, b1, w2, b2]: &[Matrix; 6]) -> [Matrix; 5] {
    let loss = |[w1, b1, w2, b2]: [Matrix; 4]| {
        let hidden = (x.matmul(w1) + b1.insert_axis(0)).maximum(0.0);
        let scores = hidden.matmul(w2) + b2.insert_axis(0);
        let scores = &scores - scores.max_axis(1).stop_gradient();
        let log_p = &scores - scores.exp().sum_axis(1).ln();
        -(y * log_p).sum() / x.dimensions()[0] as f32
    };
    let (loss, [dw1, db1, dw2, db2]) = value_and_grad(loss, [w1, b1, w2, b2]);
    [loss, dw1, db1, dw2, db2]
}

/// One step of the wave equation, where `c2` is the square of the speed.
fn leapfrog(u: &Grid, old: &Grid, c2: &Grid) -> Grid {
    u.overwrite(lazy_kernel!(i j => 2.0 * u[i, j] - old[i, j]
        + c2[i, j] * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j])))
}

/// How far a wave that starts from rest ends from `observed`, and the gradient of that by its speed.
pub fn wave_grad([c, start, observed]: &[Grid; 3], steps: usize) -> [Grid; 2] {
    let misfit = |c: Grid| {
        let (c2, mut u, mut old) = (&c * &c, start.clone(), start.clone());
        for _ in 0..steps {
            (u, old) = (leapfrog(&u, &old, &c2), u);
        }
        0.5 * (u - observed).powi(2).sum()
    };
    value_and_grad(misfit, c).into()
}
