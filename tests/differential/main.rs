//! Random programs, on every back end, with random shards, blocks and thread counts.
//!
//! `PROPTEST_CASES` sets how many programs of each element type run, and `PROPTEST_RNG_SEED` which.

mod numbers;
mod programs;

use std::sync::LazyLock;

use numbers::Sample;
use petal::prelude::*;
use petal_runtime::schedule::ForcedCuts;
use programs::{Recipe, recipes};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// How a program is run, besides the back end.
#[derive(Clone, Copy, Debug)]
struct Setting {
    cuts: Option<ForcedCuts>,
    threads: usize,
}

fn settings() -> impl Strategy<Value = [Setting; 3]> {
    let shards = prop::array::uniform4(prop_oneof![Just(1), 1..5usize]);
    let block = prop::array::uniform4(prop_oneof![Just(0), 1..4usize, 1..20usize]);
    let cuts = (shards, block, 1..4usize, prop_oneof![1..8usize, Just(64)])
        .prop_map(|(shards, block, band, depth)| ForcedCuts { shards, block, band, depth });
    prop::array::uniform3(
        (prop::option::weighted(0.85, cuts), 1..=8usize)
            .prop_map(|(cuts, threads)| Setting { cuts, threads }),
    )
}

static POOLS: LazyLock<Vec<ThreadPool>> = LazyLock::new(|| {
    (1..=8).map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap()).collect()
});

/// The dims and bits of each result.
type Outcome = Vec<(Vec<usize>, Vec<u64>)>;

fn run<T: Sample>(recipe: &Recipe, rounds: bool, backend: &Backend, setting: Setting) -> Outcome {
    let backend =
        setting.cuts.map_or_else(|| backend.debug(true), |cuts| backend.with_forced_cuts(cuts));
    let results = POOLS[setting.threads - 1]
        .install(|| with_backend(&backend, || compute(recipe.build::<T>(rounds))));
    let bits = |array: &Array<T>| {
        (array.shape().to_vec(), array.iter().map(|it| it.canonical()).collect())
    };
    results.unwrap().iter().map(bits).collect()
}

fn expect_same(
    got: &Outcome,
    wanted: &Outcome,
    backend: &Backend,
    setting: Setting,
) -> Result<(), TestCaseError> {
    for (result, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        prop_assert_eq!(&got.0, &wanted.0);
        let wrong = got.1.iter().zip(&wanted.1).position(|(got, wanted)| got != wanted);
        prop_assert_eq!(
            wrong,
            None,
            "result {} of {:?} on {:?}, {:?}",
            result,
            &got.0,
            backend,
            setting
        );
    }
    Ok(())
}

fn matches_the_reference<T: Sample>(
    recipe: &Recipe,
    settings: [Setting; 3],
) -> Result<(), TestCaseError> {
    let wanted = run::<T>(recipe, false, &Backend::reference(), settings[0]);
    for backend in &Backend::available()[1..] {
        for setting in settings {
            expect_same(&run::<T>(recipe, false, backend, setting), &wanted, backend, setting)?;
        }
    }
    Ok(())
}

fn config() -> Config {
    let given = |name| std::env::var_os(name).is_some();
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 2000, ..Config::default() };
    if !given("PROPTEST_CASES") {
        config.cases = 96;
    }
    if !given("PROPTEST_RNG_SEED") {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

macro_rules! on_types {
    ($($name:ident: $type:ty = $salt:literal),*) => {proptest! {
        #![proptest_config(config())]
        $(
            #[test]
            fn $name(_salt in [any::<u8>(); $salt], recipe in recipes(), settings in settings()) {
                matches_the_reference::<$type>(&recipe, settings)?;
            }
        )*
    }};
}

// The salt gives each type other programs from the one seed.
on_types!(
    u8_has_the_references_bits: u8 = 1,
    i16_has_the_references_bits: i16 = 2,
    i32_has_the_references_bits: i32 = 3,
    i64_has_the_references_bits: i64 = 4,
    f32_has_the_references_bits: f32 = 5,
    f64_has_the_references_bits: f64 = 6
);

proptest! {
    #![proptest_config(config())]

    /// The reference sums in another order, so it is no judge of these bits.
    #[test]
    fn float_sums_keep_their_bits_under_any_cuts(recipe in recipes(), settings in settings()) {
        for backend in &Backend::available()[1..] {
            let wanted = run::<f32>(&recipe, true, backend, Setting { cuts: None, threads: 1 });
            for setting in settings {
                expect_same(&run::<f32>(&recipe, true, backend, setting), &wanted, backend, setting)?;
            }
        }
    }
}
