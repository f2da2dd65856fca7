//! Solvers of the Poisson equation `4 u - neighbours(u) = f`.

use petal::prelude::*;

type Grid = LazyArray<f64>;

/// Red-black Gauss-Seidel. Each colour is two lattices with a step of 2.
fn smooth(u: &Grid, f: &Grid, sweeps: usize) -> Grid {
    let end = u.dimensions()[0] - 1;
    let mut u = u.clone();
    for _ in 0..sweeps {
        for colour in [[(1, 1), (2, 2)], [(1, 2), (2, 1)]] {
            let [a, b] = colour.map(|(row, column)| {
                lazy_kernel!(i j in shape!(~ row end 2 ~ column end 2) =>
                    0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + f[i, j]))
            });
            u = overwrite([u, a, b]);
        }
    }
    u
}

/// Full weighting, times 4 for the doubled spacing.
fn restrict(r: &Grid, coarse: usize) -> Grid {
    let r = lazy_kernel!(i j => 0.5 * (r[2 * i - 1, j] + r[2 * i + 1, j]) + r[2 * i, j]);
    let r = lazy_kernel!(i j => 0.5 * (r[i, 2 * j - 1] + r[i, 2 * j + 1]) + r[i, 2 * j]);
    zeros::<f64>(shape!(~ coarse ~ coarse)).update(r)
}

/// Bilinear interpolation.
fn prolong(e: &Grid) -> Grid {
    let between = lazy_kernel!(i j => 0.5 * (e[i, j] + e[i, j + 1]));
    let e = fuse([
        e.reshape(transform!(i j => i, 2 * j)),
        between.reshape(transform!(i j => i, 2 * j + 1)),
    ]);
    let between = lazy_kernel!(i j => 0.5 * (e[i, j] + e[i + 1, j]));
    fuse([e.reshape(transform!(i j => 2 * i, j)), between.reshape(transform!(i j => 2 * i + 1, j))])
}

pub fn v_cycle(u: &Grid, f: &Grid, sweeps: usize) -> Grid {
    let (n, u) = (u.dimensions()[0], smooth(u, f, sweeps));
    if n <= 3 {
        return u;
    }
    let residual = lazy_kernel!(i j =>
        f[i, j] - 4.0 * u[i, j] + (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]));
    let coarse = restrict(&residual, n / 2 + 1);
    let correction = v_cycle(&zeros(coarse.shape()), &coarse, sweeps);
    smooth(&(u + prolong(&correction)), f, sweeps)
}

/// Starts from 0, and takes the grid to be 0 outside.
pub fn conjugate_gradients(b: &Grid, steps: usize) -> Grid {
    let (mut x, mut r, mut p, mut rr) = (zeros(b.shape()), b.clone(), b.clone(), (b * b).sum());
    for _ in 0..steps {
        let h = p.pad(0, 1, 1, 0.0).pad(1, 1, 1, 0.0);
        let q = lazy_kernel!(i j => 4.0 * h[i, j] - (h[i - 1, j] + h[i + 1, j] + h[i, j - 1] + h[i, j + 1]));
        let alpha = &rr / (&p * &q).sum();
        (x, r) = (x + &alpha * &p, r - alpha * q);
        let next_rr = (&r * &r).sum();
        (p, rr) = (&r + &next_rr / rr * p, next_rr);
    }
    x
}
