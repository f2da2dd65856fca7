//! Threads inside and outside of pools compute shared graphs at once, and agree.

use std::{sync::Barrier, thread};

use fastrand::Rng;
use petal::prelude::*;
use rayon::{ThreadPoolBuilder, prelude::*};

use crate::{
    operations::{Numbers, ramp},
    setting,
};

/// Arrays that are built on one another, by kernels, routines, loops and a closure that computes.
fn web(seed: u64) -> Vec<Numbers> {
    let mut dice = Rng::with_seed(seed);
    let mut arrays = vec![ramp(&shape!(~ 70_000))];
    for _ in 0..10 {
        let [x, y] = [(); 2].map(|()| dice.choice(&arrays).unwrap());
        arrays.push(match dice.u8(..7) {
            0 => x.update(lazy_kernel!(i => x[i - 1] + y[i + 1])),
            1 => x - y.sum(),
            2 => x.cumsum_axis(0) ^ y,
            3 => iterate(3, x, |x| x.roll(0, 1) + y),
            4 => x.scatter_add(0, y & 0xffff, 1),
            5 => {
                let inner = y.max();
                x.custom([], move |_| inner.compute().unwrap()) + x
            }
            _ => x.reverse(0) * y,
        });
    }
    arrays
}

#[test]
fn shared_graphs_give_every_thread_the_same_values() {
    let pools = [1, 2, 4].map(|it| ThreadPoolBuilder::new().num_threads(it).build().unwrap());
    for seed in 0..setting("PETAL_TRIALS", 500).div_ceil(100) {
        let (shared, wanted) = (web(seed), pools[0].install(|| compute(web(seed)).unwrap()));
        let ask = |turn: u64| {
            let mut dice = Rng::with_seed(seed << 8 | turn);
            let at = dice.usize(..shared.len());
            let got = match dice.u8(..4) {
                0 => shared[at].compute(),
                1 => shared[at].reverse(0).reverse(0).compute(),
                2 => shared[at].compute_async().wait(),
                _ => compute(&shared[at..].to_vec()).map(|mut all| all.remove(0)),
            };
            assert!(got.unwrap().as_slice() == wanted[at].as_slice(), "seed {seed}, array {at}");
        };
        let start = Barrier::new(8);
        let work = |number: u64| {
            let turns = 4 * number..4 * number + 4;
            start.wait();
            match pools.get(number as usize / 2) {
                Some(pool) => pool.install(|| turns.into_par_iter().for_each(ask)),
                None => turns.for_each(ask),
            }
        };
        thread::scope(|scope| (0..8).for_each(|number| _ = scope.spawn(move || work(number))));
    }
}
