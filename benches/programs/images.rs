//! Image processing. Colour images have their three channels last.

use petal::prelude::*;
use rayon::prelude::*;

use crate::{
    Trial,
    duel::{chunked, fresh},
    noise,
};

/// The fourth level of a Gaussian pyramid.
pub fn blur_pyramid(trial: &Trial) {
    const LEVELS: usize = 4;
    let (height, width) = (trial.extent(2160), trial.extent(3840));
    let (image, pixels) = noise(&[height, width, 3], 1, |it| it as f32);
    let petal = || {
        let mut x = image.clone();
        for _ in 0..LEVELS {
            let y = lazy_kernel!(i j c => (x[clamp(i - 2), j, c] + x[clamp(i + 2), j, c]
                + 4.0 * (x[clamp(i - 1), j, c] + x[clamp(i + 1), j, c]) + 6.0 * x[i, j, c]) * 0.0625);
            let z = lazy_kernel!(i j c => (y[i, clamp(j - 2), c] + y[i, clamp(j + 2), c]
                + 4.0 * (y[i, clamp(j - 1), c] + y[i, clamp(j + 1), c]) + 6.0 * y[i, j, c]) * 0.0625);
            x = lazy_kernel!(i j c => z[2 * i, 2 * j, c]);
        }
        x
    };
    let blur = |a: f32, b: f32, c: f32, d: f32, e: f32| (a + e + 4.0 * (b + d) + 6.0 * c) * 0.0625;
    let halve = |x: &[f32], height: usize, width: usize| {
        let (pitch, half) = (3 * width, 3 * width.div_ceil(2));
        fresh(height.div_ceil(2) * half, |all| {
            let rows = all.par_chunks_mut(half).enumerate();
            let padded_row = || vec![0.0; pitch + 12];
            rows.for_each_init(padded_row, |y, (i, row)| {
                let at =
                    |p: usize| &x[(2 * i + p).saturating_sub(2).min(height - 1) * pitch..][..pitch];
                let (a, b, c, d, e, inner) =
                    (at(0), at(1), at(2), at(3), at(4), &mut y[6..pitch + 6]);
                (0..pitch).for_each(|j| inner[j] = blur(a[j], b[j], c[j], d[j], e[j]));
                (0..6)
                    .for_each(|j| (y[j], y[pitch + 6 + j]) = (y[6 + j % 3], y[pitch + 3 + j % 3]));
                for (pixel, y) in row.chunks_exact_mut(3).zip(y.windows(15).step_by(6)) {
                    (0..3).for_each(|c| {
                        pixel[c] = blur(y[c], y[c + 3], y[c + 6], y[c + 9], y[c + 12])
                    });
                }
            });
        })
    };
    let by_hand = || {
        let extent = |full: usize, level: usize| full.div_ceil(1 << level);
        let next = |x: Vec<f32>, level| halve(&x, extent(height, level), extent(width, level));
        (1..LEVELS).fold(halve(&pixels, height, width), next)
    };
    trial.run(1e-6, petal, by_hand);
}

/// Sobel's edge strength of an 8-bit colour image.
pub fn edges(trial: &Trial) {
    let (height, width) = (trial.extent(3000), trial.extent(4000));
    let (image, pixels) = noise(&[height, width, 3], 1, |it| (it * 64.0) as u8);
    let petal = || {
        let g = lazy_kernel!(i j =>
            0.299 * image[i, j, 0] as f32 + 0.587 * image[i, j, 1] as f32 + 0.114 * image[i, j, 2] as f32);
        lazy_kernel!(i j => {
            let x = g[i - 1, j + 1] + 2.0 * g[i, j + 1] + g[i + 1, j + 1]
                - (g[i - 1, j - 1] + 2.0 * g[i, j - 1] + g[i + 1, j - 1]);
            let y = g[i + 1, j - 1] + 2.0 * g[i + 1, j] + g[i + 1, j + 1]
                - (g[i - 1, j - 1] + 2.0 * g[i - 1, j] + g[i - 1, j + 1]);
            (x * x + y * y).sqrt() as u8
        })
    };
    const BAND: usize = 64;
    let band = |at: usize, band: &mut [u8]| {
        let mut grey = [(); 3].map(|()| vec![0.0; width]);
        let advance = |grey: &mut [Vec<f32>; 3], i: usize| {
            grey.rotate_left(1);
            for (g, it) in grey[2].iter_mut().zip(pixels[3 * width * i..].chunks_exact(3)) {
                *g = 0.299 * it[0] as f32 + 0.587 * it[1] as f32 + 0.114 * it[2] as f32;
            }
        };
        (0..2).for_each(|i| advance(&mut grey, BAND * at + i));
        for (i, row) in band.chunks_exact_mut(width - 2).enumerate() {
            advance(&mut grey, BAND * at + i + 2);
            let [a, b, c] = grey.each_ref().map(|it| it.windows(3));
            for (strength, ((a, b), c)) in row.iter_mut().zip(a.zip(b).zip(c)) {
                let x = a[2] + 2.0 * b[2] + c[2] - (a[0] + 2.0 * b[0] + c[0]);
                let y = c[0] + 2.0 * c[1] + c[2] - (a[0] + 2.0 * a[1] + a[2]);
                // A saturating `as` does not vectorise, so this reads the bits after a bias.
                let whole = (x * x + y * y).sqrt().min(255.0).floor();
                *strength = (whole + 8_388_608.0).to_bits() as u8;
            }
        }
    };
    trial.run(0.0, petal, || chunked((height - 2) * (width - 2), BAND * (width - 2), &band));
}

/// Histogram equalisation of an 8-bit grey image.
pub fn equalise(trial: &Trial) {
    let (height, width) = (trial.extent(3000), trial.extent(4000));
    let (image, pixels) = noise(&[height, width], 1, |it| (it * it * 200.0) as u8);
    let scale = 255.0 / (height * width) as f64;
    let petal = || {
        let counts = zeros::<u32>([256]).scatter_add(0, &image, 1);
        let table = (counts.cumsum_axis(0).cast::<f64>() * scale).cast::<u8>();
        table.gather(0, &image)
    };
    let by_hand = || {
        const CHUNK: usize = 1 << 18;
        let count = |chunk: &[u8]| {
            let mut counts = [0u32; 256];
            chunk.iter().for_each(|&it| counts[usize::from(it)] += 1);
            counts
        };
        let counts: Vec<_> = pixels.par_chunks(CHUNK).map(count).collect();
        let mut total = 0;
        let table: [u8; 256] = std::array::from_fn(|level| {
            total += counts.iter().map(|it| it[level]).sum::<u32>();
            (f64::from(total) * scale) as u8
        });
        chunked(pixels.len(), CHUNK, &|at, chunk: &mut [u8]| {
            let pairs = chunk.iter_mut().zip(&pixels[at * CHUNK..]);
            pairs.for_each(|(new, &old)| *new = table[usize::from(old)]);
        })
    };
    trial.run(0.0, petal, by_hand);
}

/// Escape times. The loop by hand takes one point at a time and stops when it escapes, which
/// Petal's cannot.
pub fn mandelbrot(trial: &Trial) {
    const STEPS: usize = 100;
    let n = trial.extent(1200);
    let h = 2.5 / n as f64;
    let petal = || {
        let plane = shape!(~ n ~ n);
        let (a, b) = lazy_kernel!(i j in &plane => (j as f64 * h - 2.0, i as f64 * h - 1.25));
        let start = (zeros::<f64>(&plane), zeros::<f64>(&plane), zeros::<u32>(&plane));
        let step = |(x, y, count): (LazyArray<f64>, LazyArray<f64>, LazyArray<u32>)| {
            lazy_kernel!(if x * x + y * y <= 4.0 {
                (x * x - y * y + a, 2.0 * x * y + b, count + 1)
            } else {
                (x, y, count)
            })
        };
        iterate(STEPS, start, step).2
    };
    let row = |i: usize, row: &mut [u32]| {
        for (j, result) in row.iter_mut().enumerate() {
            let (a, b) = (j as f64 * h - 2.0, i as f64 * h - 1.25);
            let (mut x, mut y, mut count) = (0.0, 0.0, 0);
            while count < STEPS as u32 && x * x + y * y <= 4.0 {
                (x, y, count) = (x * x - y * y + a, 2.0 * x * y + b, count + 1);
            }
            *result = count;
        }
    };
    trial.run(0.0, petal, || chunked(n * n, n, &row));
}
