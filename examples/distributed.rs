//! Lets heat spread through a square plate that is split over MPI ranks, and checks the result.
//!
//! ```sh
//! cargo build --release --features mpi --example distributed
//! mpirun -n 2 target/release/examples/distributed
//! ```
//!
//! Without `mpirun` it is one process. The plate starts as a sum of standing waves, each of which
//! fades at a known rate.

use std::{f64::consts::PI, path::PathBuf, process::ExitCode, time::Instant};

use clap::Parser;
use petal::{pool, prelude::*};

#[derive(Parser)]
struct Arguments {
    /// The number of points along each side.
    #[arg(long, default_value_t = 4096, value_parser = clap::value_parser!(u32).range(3..))]
    size: u32,
    /// The number of time steps.
    #[arg(long, default_value_t = 100)]
    steps: u16,
    /// How often to solve it. The time is the best of these.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// A .npy file for the result, which the ranks write between them.
    #[arg(long)]
    out: Option<PathBuf>,
}

/// How many half waves fit along each side, for each wave.
const WAVES: [(f64, f64); 2] = [(1.0, 2.0), (37.0, 90.0)];
const TOLERANCE: f64 = 1e-10;

fn step(u: &LazyArray<f64>) -> LazyArray<f64> {
    u.overwrite(lazy_kernel!(i j =>
        0.2 * (u[i, j] + (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]))))
}

/// The exact temperature after some steps. The edges stay at 0.
fn exact(size: u32, steps: u16) -> LazyArray<f64> {
    let angle = PI / f64::from(size - 1);
    let [first, second] = WAVES.map(|(down, across)| {
        let (a, b) = (down * angle, across * angle);
        let height = (0.2 * (1.0 + 2.0 * a.cos() + 2.0 * b.cos())).powi(steps.into());
        lazy_kernel!(i j in shape!(~ size ~ size) => height * (a * i as f64).sin() * (b * j as f64).sin())
    });
    first + second
}

/// Whether the result is right. Every rank runs all of this.
fn run(Arguments { size, steps, repeats, out }: Arguments) -> Result<bool> {
    let start = exact(size, 0).persist()?;
    let (mut best, mut end) = (f64::INFINITY, start.clone());
    for _ in 0..repeats {
        let clock = Instant::now();
        end = (0..steps).fold(start.clone(), |u, _| step(&u));
        end = end.persist()?; // each rank keeps its own rows
        best = best.min(clock.elapsed().as_secs_f64());
    }
    let (sent, repeats) = (cluster::traffic()?, u64::from(repeats));
    let error = (&end - exact(size, steps)).abs().max().item()?;
    out.map(|path| npy::save(path, &end)).transpose()?;

    if cluster::rank()? == 0 {
        let (ranks, threads) = (cluster::ranks()?, rayon::current_num_threads());
        println!(
            "{steps} steps of {size} x {size} points; ranks: {ranks}, threads on each: {threads}"
        );
        println!("time: {:.1} ms", best * 1e3);
        println!(
            "rank 0 sent {} bytes; messages: {}, exchanges: {}",
            sent.bytes / repeats,
            sent.messages / repeats,
            sent.exchanges / repeats
        );
        println!("rank 0 held at most {:.1} MB of arrays", pool::stats().peak_bytes as f64 / 1e6);
        println!(
            "greatest error: {error:.1e}, which is {}",
            if error <= TOLERANCE { "right" } else { "WRONG" }
        );
    }
    Ok(error <= TOLERANCE)
}

fn main() -> ExitCode {
    match run(Arguments::parse()).inspect_err(|error| eprintln!("error: {error}")) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) | Err(_) => ExitCode::FAILURE,
    }
}
