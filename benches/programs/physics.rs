//! Simulations that step through time.

use std::array::from_fn;

use petal::prelude::*;
use rayon::prelude::*;

use crate::{
    Trial,
    duel::{chunked, fresh},
    noise,
};

/// The rows above, at and below `i` of a periodic grid with rows of `n`.
fn rows_around<T>(grid: &[T], n: usize, i: usize) -> [&[T]; 3] {
    let m = grid.len() / n;
    [(i + m - 1) % m, i, (i + 1) % m].map(|i| &grid[i * n..][..n])
}

/// Calls `point(left, here, right)` along a periodic row, with the ends outside the loop.
#[inline(always)]
fn around_row(n: usize, mut point: impl FnMut(usize, usize, usize)) {
    point(n - 1, 0, 1);
    for j in 0..n - 2 {
        point(j, j + 1, j + 2);
    }
    point(n - 2, n - 1, 0);
}

/// Lax-Friedrichs steps of the shallow water equations on a periodic grid.
pub fn shallow_water(trial: &Trial) {
    const STEPS: usize = 20;
    let (n, g, c) = (trial.extent(1500), 9.81, 0.05);
    let (depth, stored) = noise(&[n, n], 1, |it| 1.0 + 0.1 * it);
    let petal = || {
        let advance = |q: &LazyArray<f64>, f: &LazyArray<f64>, g: &LazyArray<f64>| {
            lazy_kernel!(i j =>
                0.25 * (q[wrap(i - 1), j] + q[wrap(i + 1), j] + q[i, wrap(j - 1)] + q[i, wrap(j + 1)])
                - c * (f[wrap(i + 1), j] - f[wrap(i - 1), j] + g[i, wrap(j + 1)] - g[i, wrap(j - 1)]))
        };
        let (mut h, mut hu, mut hv) = (depth.clone(), zeros(depth.shape()), zeros(depth.shape()));
        for _ in 0..STEPS {
            let (u, v, pressure) = (&hu / &h, &hv / &h, &h * &h * (0.5 * g));
            (h, hu, hv) = (
                advance(&h, &hu, &hv),
                advance(&hu, &(&hu * &u + &pressure), &(&hu * &v)),
                advance(&hv, &(&hv * &u), &(&hv * &v + &pressure)),
            );
        }
        h
    };
    // A task does a band of rows, and keeps the velocities of three.
    let band = |old: &[Vec<f64>; 3], first: usize, mut new: [&mut [f64]; 3]| {
        let mut velocities: [[Vec<f64>; 2]; 3] = from_fn(|_| from_fn(|_| vec![0.0; n]));
        let divide = |[u, v]: &mut [Vec<f64>; 2], i: usize| {
            let [h, hu, hv] = from_fn(|field| &old[field][i % n * n..][..n]);
            let (u, v) = (&mut u[..n], &mut v[..n]);
            (0..n).for_each(|j| (u[j], v[j]) = (hu[j] / h[j], hv[j] / h[j]));
        };
        divide(&mut velocities[1], first + n - 1);
        divide(&mut velocities[2], first);
        for row in 0..new[0].len() / n {
            velocities.rotate_left(1);
            divide(&mut velocities[2], first + row + 1);
            let fields = from_fn(|field| rows_around(&old[field], n, first + row));
            let [h, hu, hv] = new.each_mut().map(|it| &mut it[row * n..][..n]);
            let velocities = [&velocities[0][0][..], &velocities[2][0], &velocities[1][1]];
            water_row(fields, velocities, (g, c), h, hu, hv);
        }
    };
    let by_hand = || {
        let mut old = [stored.clone(), vec![0.0; n * n], vec![0.0; n * n]];
        let mut new: [_; 3] = from_fn(|_| fresh(n * n, |_| ()));
        for _ in 0..STEPS {
            let [h, hu, hv] = new.each_mut().map(|it| it.par_chunks_mut(32 * n));
            let bands = (h, hu, hv).into_par_iter().enumerate();
            bands.for_each(|(at, (h, hu, hv))| band(&old, 32 * at, [h, hu, hv]));
            (old, new) = (new, old);
        }
        std::mem::take(&mut old[0])
    };
    trial.run(1e-12, petal, by_hand);
}

/// Rows whose length the compiler knows, so that it drops their bounds checks.
#[inline(always)]
fn cut_to([a, b, c]: [&[f64]; 3], n: usize) -> [&[f64]; 3] {
    [&a[..n], &b[..n], &c[..n]]
}

#[inline(never)]
fn water_row(
    fields: [[&[f64]; 3]; 3],
    velocities: [&[f64]; 3],
    (g, c): (f64, f64),
    new_h: &mut [f64],
    new_hu: &mut [f64],
    new_hv: &mut [f64],
) {
    let n = new_h.len();
    let (h, hu, hv) = (cut_to(fields[0], n), cut_to(fields[1], n), cut_to(fields[2], n));
    let ([up, down, v], new_hu, new_hv) =
        (cut_to(velocities, n), &mut new_hu[..n], &mut new_hv[..n]);
    let pressure = |h: f64| h * h * (0.5 * g);
    around_row(
        n,
        #[inline(always)]
        |l, j, r| {
            let mean = |q: [&[f64]; 3]| 0.25 * (q[0][j] + q[2][j] + q[1][l] + q[1][r]);
            new_h[j] = mean(h) - c * (hu[2][j] - hu[0][j] + hv[1][r] - hv[1][l]);
            let along =
                hu[2][j] * down[j] + pressure(h[2][j]) - hu[0][j] * up[j] - pressure(h[0][j]);
            new_hu[j] = mean(hu) - c * (along + hu[1][r] * v[r] - hu[1][l] * v[l]);
            let across = hv[1][r] * v[r] + pressure(h[1][r]) - hv[1][l] * v[l] - pressure(h[1][l]);
            new_hv[j] = mean(hv) - c * (hv[2][j] * down[j] - hv[0][j] * up[j] + across);
        },
    );
}

/// The acoustic wave equation in three dimensions, to the eighth order in space.
pub fn seismic(trial: &Trial) {
    const STEPS: usize = 8;
    let n = trial.extent(232);
    let [w0, w1, w2, w3, w4] = [-205.0 / 24.0, 1.6, -0.2, 8.0 / 315.0, -1.0 / 560.0f32];
    let (start, stored) = noise(&[n, n, n], 1, |it| it as f32);
    let (speed, speeds) = noise(&[n, n, n], 2, |it| 0.05 + 0.05 * it as f32);
    let petal = || {
        let (mut u, mut old) = (start.clone(), start.clone());
        for _ in 0..STEPS {
            let new = lazy_kernel!(i j k => 2.0 * u[i, j, k] - old[i, j, k] + speed[i, j, k] * (
                w0 * u[i, j, k]
                + w1 * (u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1] + u[i, j, k + 1])
                + w2 * (u[i - 2, j, k] + u[i + 2, j, k] + u[i, j - 2, k] + u[i, j + 2, k] + u[i, j, k - 2] + u[i, j, k + 2])
                + w3 * (u[i - 3, j, k] + u[i + 3, j, k] + u[i, j - 3, k] + u[i, j + 3, k] + u[i, j, k - 3] + u[i, j, k + 3])
                + w4 * (u[i - 4, j, k] + u[i + 4, j, k] + u[i, j - 4, k] + u[i, j + 4, k] + u[i, j, k - 4] + u[i, j, k + 4])));
            (u, old) = (u.update(new), u);
        }
        u
    };
    #[inline(never)]
    fn row(
        old: &mut [f32],
        curve: &mut [f32],
        u: &[f32],
        speed: &[f32],
        first: usize,
        n: usize,
        w: [f32; 5],
    ) {
        let len = old.len();
        let at = |place: usize| &u[place..place + len];
        // One ring at a time, since the pointers of all four would not fit in registers.
        let curve = &mut curve[..len];
        curve.iter_mut().zip(at(first)).for_each(|(curve, u)| *curve = w[0] * u);
        for (d, w) in w.into_iter().enumerate().skip(1) {
            let (a, b, c, e) = (
                at(first - d * n * n),
                at(first + d * n * n),
                at(first - d * n),
                at(first + d * n),
            );
            let (f, g) = (at(first - d), at(first + d));
            for k in 0..len {
                curve[k] += w * (a[k] + b[k] + c[k] + e[k] + f[k] + g[k]);
            }
        }
        let (centre, speed) = (at(first), &speed[first..first + len]);
        for k in 0..len {
            old[k] = 2.0 * centre[k] - old[k] + speed[k] * curve[k];
        }
    }
    let by_hand = || {
        let copy = || {
            chunked(n * n * n, n * n, &|i, it| it.copy_from_slice(&stored[i * n * n..][..n * n]))
        };
        let (mut u, mut old) = (copy(), copy());
        for _ in 0..STEPS {
            old.par_chunks_mut(n * n).enumerate().take(n - 4).skip(4).for_each(|(i, plane)| {
                let mut curve = vec![0.0; n];
                for j in 4..n - 4 {
                    let (old, first) = (&mut plane[j * n + 4..][..n - 8], (i * n + j) * n + 4);
                    row(old, &mut curve, &u, &speeds, first, n, [w0, w1, w2, w3, w4]);
                }
            });
            (u, old) = (old, u);
        }
        u
    };
    trial.run(1e-5, petal, by_hand);
}

const DIRECTIONS: [(i32, i32); 9] =
    [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)];

fn lattice_weight((x, y): (i32, i32)) -> f32 {
    [4.0 / 9.0, 1.0 / 9.0, 1.0 / 36.0][(x * x + y * y) as usize]
}

/// D2Q9 with one relaxation time, on a periodic grid. The result is the density.
pub fn lattice_boltzmann(trial: &Trial) {
    const STEPS: usize = 10;
    const OMEGA: f32 = 1.2;
    let n = trial.extent(1200);
    let (density, stored) = noise(&[n, n], 1, |it| 1.0 + 0.1 * it as f32);
    let petal = || {
        let mut f = DIRECTIONS.map(|direction| &density * lattice_weight(direction));
        let total = |f: &[LazyArray<f32>]| f[1..].iter().fold(f[0].clone(), |sum, it| sum + it);
        for _ in 0..STEPS {
            f = from_fn(|q| f[q].roll(0, DIRECTIONS[q].0).roll(1, DIRECTIONS[q].1));
            let rho = total(&f);
            let ux = (&f[1] - &f[3] + &f[5] - &f[6] - &f[7] + &f[8]) / &rho;
            let uy = (&f[2] - &f[4] + &f[5] + &f[6] - &f[7] - &f[8]) / &rho;
            let rest = 1.0 - 1.5 * (&ux * &ux + &uy * &uy);
            f = from_fn(|q| {
                let along = &ux * DIRECTIONS[q].0 as f32 + &uy * DIRECTIONS[q].1 as f32;
                let shape = &rest + &along * (3.0 + 4.5 * &along);
                &f[q] + OMEGA * (lattice_weight(DIRECTIONS[q]) * &rho * shape - &f[q])
            });
        }
        total(&f)
    };
    // Each row holds its nine populations one after another. They are pulled into the new row, and
    // collide there while it is in cache.
    let row = |old: &[f32], i: usize, new: &mut [f32]| {
        for (q, (new, (x, y))) in new.chunks_exact_mut(n).zip(DIRECTIONS).enumerate() {
            let from = &rows_around(old, 9 * n, i)[(1 - x) as usize][q * n..][..n];
            let shift = y.rem_euclid(n as i32) as usize;
            new[shift..].copy_from_slice(&from[..n - shift]);
            new[..shift].copy_from_slice(&from[n - shift..]);
        }
        const RUN: usize = 240;
        for start in (0..n).step_by(RUN) {
            let len = RUN.min(n - start);
            let (mut rho, mut ux, mut uy) = ([0.0; RUN], [0.0; RUN], [0.0; RUN]);
            let at = |q: usize| &new[q * n + start..][..len];
            let f = [at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8)];
            for j in 0..len {
                let f = |q: usize| f[q][j];
                rho[j] = f(0) + f(1) + f(2) + f(3) + f(4) + f(5) + f(6) + f(7) + f(8);
                ux[j] = (f(1) - f(3) + f(5) - f(6) - f(7) + f(8)) / rho[j];
                uy[j] = (f(2) - f(4) + f(5) + f(6) - f(7) - f(8)) / rho[j];
            }
            for (q, (x, y)) in DIRECTIONS.into_iter().enumerate() {
                let (f, weight) = (&mut new[q * n + start..][..len], lattice_weight((x, y)));
                for j in 0..len {
                    let along = ux[j] * x as f32 + uy[j] * y as f32;
                    let rest = 1.0 - 1.5 * (ux[j] * ux[j] + uy[j] * uy[j]);
                    f[j] += OMEGA * (weight * rho[j] * (rest + along * (3.0 + 4.5 * along)) - f[j]);
                }
            }
        }
    };
    let by_hand = || {
        let mut f = chunked(9 * n * n, n, &|at, f: &mut [f32]| {
            let weight = lattice_weight(DIRECTIONS[at % 9]);
            f.iter_mut().zip(&stored[at / 9 * n..]).for_each(|(f, rho)| *f = rho * weight);
        });
        for _ in 0..STEPS {
            f = chunked(9 * n * n, 9 * n, &|i, new| row(&f, i, new));
        }
        chunked(n * n, n, &|i, rho: &mut [f32]| {
            rho.fill(0.0);
            for f in f[9 * n * i..][..9 * n].chunks_exact(n) {
                rho.iter_mut().zip(f).for_each(|(rho, f)| *rho += f);
            }
        })
    };
    trial.run(1e-5, petal, by_hand);
}

/// Particles that fall round a centre. Each is a row of three coordinates.
pub fn orbits(trial: &Trial) {
    const STEPS: usize = 20;
    let (n, dt) = (trial.extent(1_000_000), 0.01f64);
    let (position, positions) = noise(&[n, 3], 1, |it| 1.0 + it);
    let (velocity, velocities) = noise(&[n, 3], 2, |it| it - 0.5);
    let petal = || {
        let (mut x, mut v) = (position.clone(), velocity.clone());
        for _ in 0..STEPS {
            let r2 = (&x * &x).sum_axis(1);
            v -= &x * (dt / (&r2 * r2.sqrt()));
            x += &v * dt;
        }
        x
    };
    // A few particles at a time go through every step, with each coordinate in a vector.
    const GROUP: usize = 16;
    let group = |first: usize, result: &mut [f64]| {
        let split = |rows: &[f64]| -> [[f64; GROUP]; 3] {
            from_fn(|d| from_fn(|p| rows[3 * (first + p).min(n - 1) + d]))
        };
        let (mut x, mut v) = (split(&positions), split(&velocities));
        for _ in 0..STEPS {
            for p in 0..GROUP {
                let r2 = x[0][p] * x[0][p] + x[1][p] * x[1][p] + x[2][p] * x[2][p];
                let pull = dt / (r2 * r2.sqrt());
                for d in 0..3 {
                    v[d][p] -= x[d][p] * pull;
                    x[d][p] += v[d][p] * dt;
                }
            }
        }
        result.iter_mut().enumerate().for_each(|(at, it)| *it = x[at % 3][at / 3]);
    };
    trial.run(1e-12, petal, || chunked(3 * n, 3 * GROUP, &|at, result| group(GROUP * at, result)));
}
