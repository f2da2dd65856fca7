//! What gradients cost: through a long loop, to build, and over a long training run.
//!
//! `cargo bench --bench gradients [NAME]` prints the measurements.

use std::time::Instant;

use petal::{pool, prelude::*};

type Grid = LazyArray<f64>;

/// Prints the most memory and the least time that `work` takes in three runs. Returns the seconds.
fn measure(name: &str, work: impl Fn() -> Result<()>) -> Result<f64> {
    pool::reset_peak();
    let mut seconds = f64::INFINITY;
    for _ in 0..3 {
        let start = Instant::now();
        work()?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    println!("{name}: {seconds:.4} s, {} MB", pool::stats().peak_bytes / 1_000_000);
    Ok(seconds)
}

/// The misfit at a line of receivers, of a wave that a source drives for 10,000 steps.
fn long_wave() -> Result<()> {
    let (n, steps) = (512, 10_000);
    let c = (random::uniform::<f64>([n, n], 1) * 0.1 + 0.4).persist()?;
    let wavelet = (indices([steps], 0).cast::<f64>() * 0.05).sin().persist()?;
    let observed = random::uniform::<f64>([steps, n], 2).persist()?;
    let (rest, source) = (zeros::<f64>([n, n]), shape!(~ 100 101 ~ 256 257));
    let misfit = |c: Grid| {
        let c2 = &c * &c;
        let (_, recorded) = iterate_collect(steps, (&rest, &rest), |t, (u, old)| {
            let new = u.update(lazy_kernel!(i j => 2.0 * u[i, j] - old[i, j] + c2[i, j]
                * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j])));
            let new = new.update(new.crop(&source) + wavelet.gather(0, t));
            ((new.clone(), u), new.slice(0, 400))
        });
        (recorded - &observed).powi(2).sum()
    };
    let forward = measure("wave, forward", || misfit(c.clone()).compute().map(drop))?;
    let both =
        measure("wave, with its gradient", || compute(value_and_grad(misfit, &c)).map(drop))?;
    println!("wave: the gradient takes {:.1} times as long", both / forward);
    Ok(())
}

fn building() -> Result<()> {
    let (start, c) = (lazy(vec![1.0; 64]), lazy(vec![0.1; 64]));
    let step = |u: Grid| u.update(lazy_kernel!(i => u[i] + c[i] * (u[i - 1] - u[i + 1])));
    let loss = (0..50).fold(start, |u, _| step(u)).sum();
    let seconds = measure("1000 gradients of 101 nodes", || {
        (0..1000).try_for_each(|_| grad(&loss, &c).check())
    })?;
    println!("building: {:.2} µs a node", seconds * 1e3 / 101.0);
    Ok(())
}

fn training() -> Result<()> {
    let mut weights = vec![random::normal::<f32>([8, 16], 1), random::normal::<f32>([16], 2)];
    let mut adam = Adam::new(0.01);
    for round in 0..5 {
        let start = Instant::now();
        for step in 0..20_000 {
            let x = random::normal::<f32>([32, 8], round * 20_000 + step).persist()?;
            let loss =
                (x.matmul(&weights[0]).tanh().matmul(&weights[1]) - x.slice(1, 0)).powi(2).mean();
            let (loss, gradients) = persist((&loss, grad(&loss, &weights)))?;
            std::hint::black_box(loss.item()?);
            adam.rate *= 0.9999;
            adam.step(&mut weights, &gradients)?;
        }
        let (micros, stats) = (start.elapsed().as_secs_f64() / 0.02, pool::stats());
        println!("training: {micros:.1} µs a step, {} bytes live", stats.live_bytes);
    }
    Ok(())
}

/// The Thomas algorithm on 4096 systems of 512 unknowns, which lie along `axis`.
fn tridiagonal(axis: usize) -> Result<()> {
    let dims = if axis == 0 { [512, 4096] } else { [4096, 512] };
    let (rhs, zero) = (random::uniform::<f64>(dims, 1).persist()?, zeros::<f64>([4096]));
    let diagonal = (&rhs + 4.0).persist()?;
    let solve = || {
        let (c, d) = scan(axis, (&zero, &zero), (&diagonal, &rhs), |(c, d), (diagonal, rhs)| {
            let c = (diagonal - c).recip();
            (c.clone(), (rhs - d) * c)
        });
        let x = scan(axis, &zero, (c.reverse(axis), d.reverse(axis)), |x, (c, d)| d - c * x);
        x.reverse(axis).compute().map(drop)
    };
    measure(&format!("tridiagonal along axis {axis}"), solve).map(drop)
}

fn main() -> Result<()> {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let run = |name: &str, bench: &dyn Fn() -> Result<()>| match &only {
        Some(only) if only != name => Ok(()),
        _ => bench(),
    };
    run("building", &building)?;
    run("training", &training)?;
    run("tridiagonal", &|| tridiagonal(0).and_then(|()| tridiagonal(1)))?;
    run("wave", &long_wave)
}
