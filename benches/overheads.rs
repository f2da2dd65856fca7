//! The fixed costs: generating code, planning, and building and computing with a cached plan.

use std::{hint::black_box, time::Instant};

use petal::prelude::*;
use petal_runtime::codegen::compilations;

/// The least time of some runs, in microseconds.
fn best<R>(runs: usize, mut work: impl FnMut() -> R) -> f64 {
    let once = |_| {
        let start = Instant::now();
        let result = black_box(work());
        let time = start.elapsed();
        drop(result);
        time.as_secs_f64() * 1e6
    };
    (0..runs).map(once).fold(f64::INFINITY, f64::min)
}

/// 50 operations, which the bits of `variant` choose so that each variant is a new kernel.
fn fifty_operations(x: &LazyArray<f64>, y: &LazyArray<f64>, variant: u32) -> LazyArray<f64> {
    (0..50).fold(x.clone(), |sum, at| match (variant >> (at % 10) & 1, at % 2) {
        (0, 0) => sum + y,
        (0, _) => sum * 0.5,
        (_, 0) => sum - x,
        (_, _) => sum * y,
    })
}

/// Planning a new kernel, less planning it again when only its code is cached.
fn code_generation() -> Result<()> {
    let (x, y) = (lazy(vec![1.0; 1000]), lazy(vec![2.0; 1000]));
    let mut times = Vec::new();
    for variant in 0..101 {
        let plan = || {
            let kernel = fifty_operations(&x, &y, variant);
            // A new back end has no plans.
            with_backend(&Backend::native(), || best(1, || kernel.compute().unwrap()))
        };
        let before = compilations();
        let (cold, warm) = (plan(), plan());
        times.extend((compilations() > before).then_some(cold - warm));
    }
    times.sort_by(f64::total_cmp);
    if let Some(median) = times.get(times.len() / 2) {
        println!(
            "{} code for 50 operations: {median:.0} us (target 200)",
            Backend::current()?.name()
        );
    }
    Ok(())
}

fn cached_plans() {
    let x = lazy(vec![1.0; 16]);
    for nodes in [1, 10, 100] {
        let chain = || (0..nodes).fold(x.clone(), |sum, _| sum + &x).compute().unwrap();
        let time = best(200, || (0..50).for_each(|_| drop(chain()))) / 50.0;
        println!(
            "build and compute {nodes} nodes: {time:.2} us (target {:.2})",
            1.0 + 0.1 * f64::from(nodes)
        );
    }
}

fn planning() {
    type Step = fn(&LazyArray<f64>) -> LazyArray<f64>;
    let programs: [(&str, usize, Step); 2] = [
        ("a chain", 1, |u| u * 0.5),
        ("a stencil loop", 2, |u| {
            u.overwrite(lazy_kernel!(i j => u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]))
        }),
    ];
    for (name, nodes_per_step, step) in programs {
        let mut before = None;
        for nodes in [1_000, 10_000, 100_000, 1_000_000] {
            let u = (0..nodes / nodes_per_step).fold(unknown(shape!(~ 200 ~ 200)), |u, _| step(&u));
            let time = best((100_000 / nodes).clamp(1, 5), || u.explain()) / 1e3;
            let growth = before
                .replace(time)
                .map(|before| format!(", {:.1} times as long (target 12)", time / before));
            println!("plan {name} of {nodes} nodes: {time:.1} ms{}", growth.unwrap_or_default());
        }
    }
}

fn main() -> Result<()> {
    code_generation()?;
    cached_plans();
    planning();
    Ok(())
}
