//! Programs that are not in the race, as a user would first write them, each beside loops that are
//! fused by hand and spread with rayon. `benches/fair programs [NAME,NAME]` runs them.

#[path = "../duel/mod.rs"]
mod duel;
mod images;
mod physics;
mod solvers;
mod statistics;

use std::process::ExitCode;

use clap::Parser;
use duel::{Duel, Measured};
use petal::{ndarray::ArrayD, prelude::*};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: duel::Options,
    /// Multiplies the extents.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Print each plan.
    #[arg(long)]
    explain: bool,
}

/// What a program takes its sizes from, and hands its two versions to.
struct Trial<'a> {
    duel: &'a Duel,
    name: &'a str,
    scale: f64,
    explain: bool,
}

impl Trial<'_> {
    fn extent(&self, usual: usize) -> usize {
        ((usual as f64 * self.scale) as usize).max(32)
    }

    fn run<T: Measured>(
        &self,
        tolerance: f64,
        petal: impl Fn() -> LazyArray<T>,
        by_hand: impl Fn() -> Vec<T> + Sync,
    ) {
        if self.explain {
            println!("{:#}", petal().explain());
        }
        self.duel.run(self.name, tolerance, &|| petal().compute().unwrap(), &by_hand);
    }
}

/// An input for both sides. `element` gets numbers between 0 and 1.
fn noise<T: Scalar>(
    dims: &[usize],
    seed: u64,
    element: impl Fn(f64) -> T,
) -> (LazyArray<T>, Vec<T>) {
    let unit = |at| (duel::mix(seed << 40 | at as u64) >> 11) as f64 / (1u64 << 53) as f64;
    let elements: Vec<T> = (0..dims.iter().product()).map(|at: usize| element(unit(at))).collect();
    (lazy(ArrayD::from_shape_vec(dims, elements.clone()).unwrap()), elements)
}

type Program = fn(&Trial);

const PROGRAMS: &[(&str, Program)] = &[
    ("shallow_water", physics::shallow_water),
    ("seismic", physics::seismic),
    ("lattice_boltzmann", physics::lattice_boltzmann),
    ("orbits", physics::orbits),
    ("blur_pyramid", images::blur_pyramid),
    ("edges", images::edges),
    ("equalise", images::equalise),
    ("mandelbrot", images::mandelbrot),
    ("tridiagonal", solvers::tridiagonal),
    ("page_rank", solvers::page_rank),
    ("shortest_paths", solvers::shortest_paths),
    ("logistic_regression", statistics::logistic_regression),
    ("monte_carlo", statistics::monte_carlo),
    ("layer_norm", statistics::layer_norm),
    ("moving_average", statistics::moving_average),
];

fn main() -> ExitCode {
    let Arguments { options, scale, explain } = Arguments::parse();
    let duel = Duel::new(options);
    for &(name, program) in PROGRAMS.iter().filter(|(name, _)| duel.wants(name)) {
        program(&Trial { duel: &duel, name, scale, explain });
    }
    duel.report()
}
