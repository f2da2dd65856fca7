//! Ever-changing shapes and programs hold memory flat, code and caches included.
//!
//! `PETAL_SOAK_SECONDS` sets how long they run. Caches fill in the first half, and the second must
//! need hardly more.

use std::time::{Duration, Instant};

use fastrand::Rng;
use petal::pool;
use petal_runtime::codegen::compilations;

use crate::{
    operations::{outcome, program},
    process::{MIB, alone, generated_bytes, status},
    setting,
};

const PERIODS: usize = 10;

#[test]
fn memory_stays_flat() {
    alone(|| {
        let period = Duration::from_secs(setting("PETAL_SOAK_SECONDS", 1)) / PERIODS as u32;
        let (mut dice, mut programs) = (Rng::with_seed(1), 0);
        let marks = [(); PERIODS].map(|()| {
            let start = Instant::now();
            while start.elapsed() < period {
                let most_elements = 1 << dice.u32(3..15);
                outcome(&program(&mut dice, most_elements));
                programs += 1;
            }
            assert_eq!(pool::stats().live_bytes, 0);
            let (resident, code) = (status("VmRSS"), generated_bytes());
            println!(
                "{programs} programs, {} compilations: {} KiB resident, {} KiB of code",
                compilations(),
                resident >> 10,
                code >> 10
            );
            [resident, code]
        });
        for (kind, slack) in [(0, 32 * MIB), (1, 8 * MIB)] {
            let peak = |half: &[[usize; 2]]| half.iter().map(|it| it[kind]).max().unwrap();
            let (early, late) = marks.split_at(PERIODS / 2);
            assert!(peak(late) <= peak(early) + slack, "{marks:?}");
        }
    });
}
