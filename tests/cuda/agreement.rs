//! The conformance cases and random programs give the reference's bits.

use std::{env, thread};

use petal::prelude::*;
use petal_runtime::schedule::gpu::Forced;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{
    arrays::Spelling,
    devices::{FINE, compiling, shared},
    judge,
    numbers::Sample,
    programs::{Move, Recipe, large, small, solvers},
};

/// How many cases to run, if the usual number of random programs is 16 and of these `usual`.
fn scaled(usual: u32) -> u32 {
    let cases = env::var("PROPTEST_CASES").map_or(16, |cases| cases.parse().unwrap());
    (usual * cases).div_ceil(16)
}

#[test]
fn conformance_cases_pass() {
    let every = (judge::CASES.lines().count() / scaled(64) as usize).max(1);
    let cases: Vec<&str> = judge::CASES.lines().step_by(every).collect();
    let spellings = [Spelling::Compiled, Spelling::Closures];
    let run = |cases: &[&str]| judge::failures(&cases.join("\n"), &[shared(None)], &spellings);
    let failures: Vec<String> = thread::scope(|scope| {
        let threads: Vec<_> = cases.chunks(200).map(|it| scope.spawn(|| run(it))).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    println!("{} cases passed", cases.len());
}

/// The dims and bits of each result, unless a fault reaches one.
fn outcome<T: Sample>(recipe: &Recipe, backend: &Backend) -> Option<Vec<(Vec<usize>, Vec<u64>)>> {
    let bits = |it: &Array<T>| (it.shape().to_vec(), it.iter().map(|it| it.canonical()).collect());
    match with_backend(backend, || compute(recipe.build(lazy(recipe.first::<T>(false)), false))) {
        Ok(results) => Some(results.iter().map(bits).collect()),
        Err(Error::DivisionByZero { .. } | Error::OutOfRange { .. }) => None,
        Err(error) => panic!("{error}"),
    }
}

fn forced() -> impl Strategy<Value = Forced> {
    (2..9usize, 2..12usize, 1..4usize, any::<bool>())
        .prop_map(|(depth, run, unroll, is_wide)| Forced { depth, run, unroll, is_wide })
}

/// Each `salt` gives other programs from the one seed.
fn agree<T: Sample>(
    (cases, salt): (u32, u64),
    programs: impl Strategy<Value = (Recipe, Option<Forced>)>,
    backend: fn(Option<Forced>) -> Backend,
    judge: Backend,
) {
    let seed = env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut runner = TestRunner::new(Config {
        cases: scaled(cases),
        rng_seed: RngSeed::Fixed(16 * seed + salt),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    });
    let result = runner.run(&programs, |(recipe, forced)| {
        prop_assert!(outcome::<T>(&recipe, &backend(forced)) == outcome::<T>(&recipe, &judge));
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

fn any_small() -> impl Strategy<Value = (Recipe, Option<Forced>)> {
    (small(), prop::option::weighted(0.7, forced()))
}

#[test]
fn f64_programs_have_the_references_bits() {
    agree::<f64>((16, 0), any_small(), shared, Backend::reference());
}

#[test]
fn i16_programs_have_the_references_bits() {
    agree::<i16>((16, 1), any_small(), shared, Backend::reference());
}

#[test]
fn nvrtc_compiles_random_programs() {
    agree::<f64>((4, 2), any_small(), compiling, Backend::reference());
    agree::<i16>((4, 3), any_small(), compiling, Backend::reference());
}

#[test]
fn streams_and_bands_have_the_references_bits() {
    use Move::*;
    let kinds = [
        FixedStencil,
        PeriodicStencil,
        CopiedEdges,
        ShrinkingStencil,
        RedBlack,
        Pad,
        Binary,
        Index,
        Kernel,
        Normalize,
    ];
    let dims =
        prop_oneof![prop::collection::vec(16..44usize, 2), prop::collection::vec(9..17usize, 3)];
    let stencils = (small(), dims, forced()).prop_map(move |(mut recipe, dims, forced)| {
        recipe.dims = dims;
        recipe
            .steps
            .iter_mut()
            .for_each(|step| step.kind = kinds[step.seed as usize % kinds.len()]);
        (recipe, Some(forced))
    });
    agree::<f64>((16, 4), stencils, shared, Backend::reference());
}

#[test]
fn solvers_have_the_references_bits() {
    agree::<f64>((6, 6), (solvers(), forced().prop_map(Some)), shared, Backend::reference());
}

/// The reference is too slow for these.
#[test]
fn large_programs_have_the_cpus_bits() {
    agree::<f64>((1, 5), (large(), Just(None)), shared, Backend::native());
}

#[test]
fn streams_form_around_every_kind_of_edge() {
    type Grid = LazyArray<f64>;
    let steps: [fn(&Grid) -> Grid; 3] = [
        |u| u.overwrite(lazy_kernel!(i j => u[i - 1, j + 1] - u[i + 2, j] * (i - j) as f64)),
        |u| lazy_kernel!(i j => u[wrap(i - 1), j] - u[i, wrap(j + 2)] * u[i, j] + u[wrap(i + 1), j]),
        |u| lazy_kernel!(i j => u[mirror(i + 1), j] - u[i, clamp(j - 1)] * u[i, j] + u[i, mirror(j + 1)]),
    ];
    for step in steps {
        let u = (0..5).fold(crate::data(&[23, 31], 1), |u, _| step(&u));
        let plan = with_backend(&shared(Some(FINE)), || u.explain().to_string());
        assert!(plan.contains("stages in one trip"), "{plan}");
        crate::agrees(&shared(Some(FINE)), &u);
    }
}
