//! Linear algebra and graphs.

use petal::prelude::*;
use rayon::prelude::*;

use crate::{
    Trial,
    duel::{chunked, fresh},
    noise,
};

/// Thomas's algorithm, with one system in each column.
pub fn tridiagonal(trial: &Trial) {
    let (n, systems) = (trial.extent(256), trial.extent(10_000));
    let [(a, below), (b, diagonal), (c, above), (d, given)] =
        [(1, 0.0), (2, 3.0), (3, 0.0), (4, 0.0)]
            .map(|(seed, least)| noise(&[n, systems], seed, |it| least + it));
    let petal = || {
        let zero = zeros::<f64>([systems]);
        let (c, d) = scan(0, (&zero, &zero), (&a, &b, &c, &d), |(last_c, last_d), (a, b, c, d)| {
            let pivot = (b - &a * last_c).recip();
            (c * &pivot, (d - a * last_d) * pivot)
        });
        scan(0, &zero, (c.reverse(0), d.reverse(0)), |x, (c, d)| d - c * x).reverse(0)
    };
    // A task takes a strip of columns down and up again while it is in cache.
    const STRIP: usize = 512;
    let strip = |c: &mut Vec<f64>, (at, mut x): (usize, Vec<&mut [f64]>)| {
        let len = x[0].len();
        for i in 0..n {
            let row = i * systems + at * STRIP..i * systems + at * STRIP + len;
            let (a, b) = (&below[row.clone()][..len], &diagonal[row.clone()][..len]);
            let (above, d) = (&above[row.clone()][..len], &given[row][..len]);
            let (last_c, c) = c[i * STRIP..].split_at_mut(STRIP);
            let (done, rest) = x.split_at_mut(i);
            let (last_c, c, x) = (&last_c[..len], &mut c[..len], &mut rest[0][..len]);
            let last_d = done.last().map_or(last_c, |it| &it[..len]);
            for j in 0..len {
                let pivot = (b[j] - a[j] * last_c[j]).recip();
                (c[j], x[j]) = (above[j] * pivot, (d[j] - a[j] * last_d[j]) * pivot);
            }
        }
        for i in (0..n - 1).rev() {
            let [x, next] = x.get_disjoint_mut([i, i + 1]).unwrap();
            let terms = c[(i + 1) * STRIP..].iter().zip(&**next);
            x.iter_mut().zip(terms).for_each(|(x, (c, next))| *x -= c * next);
        }
    };
    let by_hand = || {
        fresh(n * systems, |x| {
            let mut strips: Vec<Vec<_>> =
                (0..systems.div_ceil(STRIP)).map(|_| Vec::new()).collect();
            for row in x.chunks_mut(systems) {
                strips.iter_mut().zip(row.chunks_mut(STRIP)).for_each(|(it, part)| it.push(part));
            }
            strips.into_par_iter().enumerate().for_each_init(|| vec![0.0; (n + 1) * STRIP], strip);
        })
    };
    trial.run(1e-12, petal, by_hand);
}

/// Power iteration on a graph in which twelve pages link to each.
pub fn page_rank(trial: &Trial) {
    const STEPS: usize = 10;
    const LINKS: usize = 12;
    let n = trial.extent(300_000);
    let (source, sources) = noise(&[n, LINKS], 1, |it| (it * n as f64) as u32);
    let (weight, weights) = noise(&[n, LINKS], 2, |it| it as f32 / 6.0);
    let petal = || {
        let mut rank = ones::<f32>([n]);
        for _ in 0..STEPS {
            rank = lazy_kernel!(i => 0.15 + 0.85 * sum(k => weight[i, k] * rank[source[i, k]]));
        }
        rank
    };
    const CHUNK: usize = 4096;
    let step = |rank: Vec<f32>, _| {
        chunked(n, CHUNK, &|at, new: &mut [f32]| {
            let first = at * CHUNK * LINKS;
            let links =
                sources[first..].chunks_exact(LINKS).zip(weights[first..].chunks_exact(LINKS));
            for (new, (sources, weights)) in new.iter_mut().zip(links) {
                let votes =
                    sources.iter().zip(weights).map(|(&it, weight)| weight * rank[it as usize]);
                *new = 0.15 + 0.85 * votes.sum::<f32>();
            }
        })
    };
    trial.run(1e-5, petal, || (0..STEPS).fold(vec![1.0; n], step));
}

/// Floyd and Warshall's algorithm.
pub fn shortest_paths(trial: &Trial) {
    let n = trial.extent(700);
    let (length, lengths) = noise(&[n, n], 1, |it| (it * 1000.0) as i32 + 1);
    let petal = || {
        let mut d = length.clone();
        for k in 0..n {
            d = lazy_kernel!(i j => d[i, j].min(d[i, k] + d[k, j]));
        }
        d
    };
    let by_hand = || {
        let mut d = lengths.clone();
        for k in 0..n {
            let onward = d[k * n..][..n].to_vec();
            d.par_chunks_mut(n).with_min_len(32).for_each(|row| {
                let there = row[k];
                row.iter_mut().zip(&onward).for_each(|(d, onward)| *d = (*d).min(there + onward));
            });
        }
        d
    };
    trial.run(0.0, petal, by_hand);
}
