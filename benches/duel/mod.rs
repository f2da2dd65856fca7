//! Times Petal beside a peer: two spellings of one job in, a table sorted by their ratio out.
//!
//! Both sides go from stored inputs to fresh row-major results, which must agree. Petal builds its
//! graph anew each time, on the main thread. The peer is called from inside rayon's pool, which
//! spares it a wake-up, and a short one also on a single thread. Each side's best time counts.

use std::{cell::RefCell, hint::black_box, process::ExitCode, time::Instant};

use petal::prelude::*;
use rayon::prelude::*;

/// The shortest interval that is timed, and the longest peer that one thread tries, in seconds.
const BATCH: f64 = 2e-5;
const SHORT: f64 = 1e-3;

/// An element whose distance from another can be measured.
pub trait Measured: Scalar {
    fn coordinates(self) -> [f64; 2];
}

macro_rules! measured {
    ($($type:ty),* => |$it:ident| $coordinates:expr) => {$(
        impl Measured for $type {
            fn coordinates(self) -> [f64; 2] {
                let $it = self;
                $coordinates
            }
        }
    )*};
}

measured!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64 => |it| [it as f64, 0.0]);
measured!(bool => |it| [it.into(), 0.0]);
measured!(Complex<f32>, Complex<f64> => |it| [it.re, it.im].map(Into::<f64>::into));

/// The relative L2 error. Any difference at all makes it positive.
fn error<T: Measured>(got: &[T], want: &[T]) -> f64 {
    let (mut difference, mut size) = (0.0f64, 1e-30f64);
    for (&got, &want) in got.iter().zip(want) {
        let ([a, b], [c, d]) = (got.coordinates(), want.coordinates());
        size += if c.is_finite() { c * c + d * d } else { 0.0 };
        if got != want && !(a.is_nan() && c.is_nan()) {
            difference += (a - c).powi(2) + (b - d).powi(2) + f64::MIN_POSITIVE;
        }
    }
    if got.len() == want.len() { difference.sqrt() / size.sqrt() } else { f64::NAN }
}

/// The least time of a call, over about `budget` seconds.
fn least_time(budget: f64, call: &dyn Fn()) -> f64 {
    let (start, mut calls, mut least) = (Instant::now(), 1, f64::INFINITY);
    loop {
        let batch = Instant::now();
        (0..calls).for_each(|_| call());
        match batch.elapsed().as_secs_f64() {
            seconds if seconds < BATCH => calls *= 2,
            seconds => least = least.min(seconds / f64::from(calls)),
        }
        if least.is_finite() && start.elapsed().as_secs_f64() > budget {
            return least;
        }
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Words that a case's name must all have. `a,b` is either, and `^a` is anything but `a`.
    words: Vec<String>,
    /// The turns that each side gets.
    #[arg(long, default_value_t = 2)]
    rounds: u32,
    /// The least time of a turn, in milliseconds.
    #[arg(long, default_value_t = 1.0)]
    turn: f64,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Row {
    name: String,
    petal: f64,
    peer: f64,
    /// The error, if it is too large.
    wrong: Option<f64>,
}

/// The cases that were asked for, and the times of those that have run.
pub struct Duel {
    options: Options,
    one_thread: rayon::ThreadPool,
    rows: RefCell<Vec<Row>>,
}

impl Duel {
    pub fn new(options: Options) -> Self {
        let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        Self { options, one_thread, rows: RefCell::default() }
    }

    pub fn wants(&self, name: &str) -> bool {
        let has =
            |choices: &str| choices.split(',').any(|it| name.split(' ').any(|word| word == it));
        let fits = |word: &String| word.strip_prefix('^').map_or_else(|| has(word), |it| !has(it));
        self.options.words.iter().all(fits)
    }

    /// Compares the results of both sides, and times them.
    pub fn run<T: Measured>(
        &self,
        name: &str,
        tolerance: f64,
        petal: &dyn Fn() -> Array<T>,
        peer: &(dyn Fn() -> Vec<T> + Sync),
    ) {
        let got = petal();
        let error = error(got.as_standard_layout().as_slice().unwrap(), &peer());
        drop(got);
        let wrong = (error.is_nan() || error > tolerance).then_some(error);
        self.time(name, wrong, &|| drop(black_box(petal())), &|| drop(black_box(peer())));
    }

    fn time(&self, name: &str, wrong: Option<f64>, petal: &dyn Fn(), peer: &(dyn Fn() + Sync)) {
        let mut row = Row { name: name.into(), petal: f64::INFINITY, peer: f64::INFINITY, wrong };
        let turn = self.options.turn / 1e3;
        for _ in 0..self.options.rounds {
            row.petal = row.petal.min(least_time(turn, petal));
            row.peer = row.peer.min(rayon::scope(|_| least_time(turn, peer)));
        }
        if row.peer < SHORT {
            row.peer = row.peer.min(self.one_thread.install(|| least_time(turn, peer)));
        }
        self.rows.borrow_mut().push(row);
    }

    /// Prints the peer's time over Petal's for each case, the worst last. Wrong results fail.
    pub fn report(self) -> ExitCode {
        let mut rows = self.rows.into_inner();
        let ratio = |row: &Row| row.peer / row.petal;
        rows.sort_by(|a, b| ratio(b).total_cmp(&ratio(a)));
        println!("{:>7} {:>12} {:>12}", "ratio", "Petal, us", "peer, us");
        for row @ Row { name, petal, peer, wrong } in &rows {
            let note = wrong.map(|error| format!(" WRONG by {error:.1e}")).unwrap_or_default();
            println!("{:7.2} {:12.2} {:12.2}  {name}{note}", ratio(row), petal * 1e6, peer * 1e6);
        }
        let mean = (rows.iter().map(|row| ratio(row).ln()).sum::<f64>() / rows.len() as f64).exp();
        let under = |limit| rows.iter().filter(|row| ratio(row) < limit).count();
        let (count, slower, slow) = (rows.len(), under(1.0), under(0.8));
        println!("{count} cases: geometric mean {mean:.2}, {slower} under 1, {slow} under 0.8");
        let agree = count > 0 && rows.iter().all(|row| row.wrong.is_none());
        if agree { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

/// Well-mixed bits for each counter, by SplitMix64.
pub fn mix(counter: u64) -> u64 {
    let bits = counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Two normal samples from 64 random bits, by Box and Muller's method.
pub fn normal_pair(bits: u64) -> [f32; 2] {
    let [u, v] = [bits >> 40, bits & 0xff_ffff].map(|it| (it + 1) as f32 / (1 << 24) as f32);
    let (radius, (sin, cos)) = ((-2.0 * u.ln()).sqrt(), (std::f32::consts::TAU * v).sin_cos());
    [radius * sin, radius * cos]
}

/// A vector that nothing has cleared. Each element must be written before it is read.
pub fn fresh<T: Copy>(len: usize, fill: impl FnOnce(&mut [T])) -> Vec<T> {
    let mut vector = Vec::with_capacity(len);
    // SAFETY: the elements are plain numbers, which callers write before they read them.
    unsafe {
        fill(std::slice::from_raw_parts_mut(vector.as_mut_ptr(), len));
        vector.set_len(len);
    }
    vector
}

/// A [`fresh`] vector whose chunks are filled in parallel. `fill` gets each one's number.
pub fn chunked<T: Copy + Send>(
    len: usize,
    chunk: usize,
    fill: &(dyn Fn(usize, &mut [T]) + Sync),
) -> Vec<T> {
    fresh(len, |all| match len <= chunk {
        true => fill(0, all),
        false => all.par_chunks_mut(chunk).enumerate().for_each(|(at, part)| fill(at, part)),
    })
}
