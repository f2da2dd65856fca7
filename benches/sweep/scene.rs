//! The inputs of a case: a type, a layout, an outline and a size in, two matrices out.

use std::cell::OnceCell;

use petal::{
    ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s},
    prelude::*,
};
use rayon::prelude::*;

use crate::duel::{Duel, Measured, chunked, mix};

/// The fewest elements that a peer hands to another thread.
pub const GRAIN: usize = 1 << 14;

/// How the first input lies in memory. The second is always contiguous.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Contiguous,
    Transposed,
    /// The last axis runs backwards.
    Reversed,
    /// The last axis skips every other element.
    Step2,
    /// One column, repeated.
    Broadcast,
}

impl Layout {
    pub const ALL: [Self; 5] =
        [Self::Contiguous, Self::Transposed, Self::Reversed, Self::Step2, Self::Broadcast];
}

/// The extents: about square, or with a short last axis.
#[derive(Clone, Copy, Debug)]
pub enum Outline {
    Power2,
    Prime,
    Last1,
    Last3,
    Last17,
}

impl Outline {
    pub const ALL: [Self; 5] = [Self::Power2, Self::Prime, Self::Last1, Self::Last3, Self::Last17];

    fn dims(self, size: f64) -> (usize, usize) {
        let is_prime = |n: &usize| (2..=n.isqrt()).all(|it| !n.is_multiple_of(it));
        let prime = |least: f64| (least as usize..).find(is_prime).expect("primes never end");
        let power = |least: f64| (least as usize).next_power_of_two();
        let width = match self {
            Self::Power2 => power(size.sqrt()),
            Self::Prime => prime(size.sqrt() * 1.1),
            Self::Last1 => 1,
            Self::Last3 => 3,
            Self::Last17 => 17,
        };
        let height = size / width as f64;
        (if let Self::Power2 = self { power(height) } else { prime(height) }, width)
    }
}

/// An element that can be made from random bits. Floats lie within 0 and 1, and no integer is 0.
pub trait Sample: Measured {
    const NAME: &str;

    fn sample(bits: u64) -> Self;
}

macro_rules! sample {
    ($($name:ident: $type:ty),* => |$bits:ident| $sample:expr) => {$(
        impl Sample for $type {
            const NAME: &str = stringify!($name);

            fn sample($bits: u64) -> Self {
                $sample
            }
        }
    )*};
}

sample!(i8: i8, u8: u8, i16: i16, u16: u16, i32: i32, u32: u32, i64: i64, u64: u64
    => |bits| if bits as u8 == 0 { 1 } else { bits as Self });
sample!(f32: f32, f64: f64 => |bits| 0.01 + 0.98 * (bits >> 11) as Self / (1u64 << 53) as Self);
sample!(bool: bool => |bits| bits & 1 == 1);
sample!(c32: Complex<f32>, c64: Complex<f64>
    => |bits| Self::new(Sample::sample(bits), Sample::sample(mix(bits))));

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub duel: &'a Duel,
    pub layout: Layout,
    pub outline: Outline,
    pub size: f64,
    pub explain: bool,
}

impl<'a> Setting<'a> {
    pub fn scene<T>(self) -> Scene<'a, T> {
        Scene { setting: self, dims: self.outline.dims(self.size), inputs: OnceCell::new() }
    }
}

/// A matrix in both libraries' types, which share its memory.
pub struct Input<T: 'static> {
    pub lazy: LazyArray<T>,
    stored: Array<T>,
}

impl<T: Sample> Input<T> {
    pub fn new(
        layout: Layout,
        (m, n): (usize, usize),
        element: &(dyn Fn(u64) -> T + Sync),
    ) -> Self {
        let noise = |m: usize, n: usize| {
            let elements = chunked(m * n, GRAIN, &|at, chunk: &mut [T]| {
                (at * GRAIN..).zip(chunk).for_each(|(at, it)| *it = element(mix(at as u64)));
            });
            Array2::from_shape_vec((m, n), elements).unwrap()
        };
        let stored = Array::from(match layout {
            Layout::Contiguous => noise(m, n),
            Layout::Transposed => noise(n, m).reversed_axes(),
            Layout::Reversed => noise(m, n).slice_move(s![.., ..;-1]),
            Layout::Step2 => noise(m, 2 * n).slice_move(s![.., ..;2]),
            Layout::Broadcast => noise(m, 1),
        });
        let lazy = lazy(stored.clone());
        Self { lazy: if stored.len() < m * n { lazy.broadcast_to([m, n]) } else { lazy }, stored }
    }

    pub fn view(&self) -> View<'_, T> {
        let dims = self.lazy.dimensions();
        self.stored.broadcast((dims[0], dims[1])).unwrap()
    }
}

pub type View<'a, T> = ArrayView2<'a, T>;
pub type Formula<'a, T, U> = &'a dyn Fn(&LazyArray<T>, &LazyArray<T>) -> LazyArray<U>;
pub type Peer<'a, T, U> = &'a (dyn Fn(View<T>, View<T>) -> Vec<U> + Sync);

/// A setting and its inputs, which are made when a case first needs them.
pub struct Scene<'a, T: 'static> {
    pub setting: Setting<'a>,
    pub dims: (usize, usize),
    inputs: OnceCell<[Input<T>; 2]>,
}

impl<T: Sample> Scene<'_, T> {
    /// The full name of a case, if it was asked for.
    pub fn wanted(&self, case: &str) -> Option<String> {
        let Setting { duel, layout, outline, size, .. } = self.setting;
        let name = format!("{case} {} {layout:?} {outline:?} {size:e}", T::NAME).to_lowercase();
        duel.wants(&name).then_some(name)
    }

    pub fn inputs(&self) -> &[Input<T>; 2] {
        self.inputs.get_or_init(|| {
            let second = Input::new(Layout::Contiguous, self.dims, &|bits| T::sample(mix(bits)));
            [Input::new(self.setting.layout, self.dims, &T::sample), second]
        })
    }

    /// Runs a case whose results must agree to within a relative error.
    #[inline(never)]
    pub fn case<U: Measured>(
        &self,
        case: &str,
        tolerance: f64,
        petal: Formula<T, U>,
        peer: Peer<T, U>,
    ) {
        let Some(name) = self.wanted(case) else { return };
        let [x, y] = self.inputs();
        let (build, a, b) = (|| petal(&x.lazy, &y.lazy), x.view(), y.view());
        if self.setting.explain {
            println!("{name}: {:#}", build().explain());
        }
        self.setting.duel.run(&name, tolerance, &|| build().compute().unwrap(), &|| peer(a, b));
    }
}

/// The rows of a matrix that are worth a task.
fn band_height(width: usize) -> usize {
    GRAIN.div_ceil(width.max(1)).max(16)
}

/// A fresh row-major matrix. `fill` gets bands of it in parallel, with the numbers of their rows.
pub fn by_bands<U: Copy + Send>(
    (m, n): (usize, usize),
    fill: &(dyn Fn(std::ops::Range<usize>, ArrayViewMut2<U>) + Sync),
) -> Vec<U> {
    let height = band_height(n);
    chunked(m * n, height * n, &|at, band: &mut [U]| {
        let rows = at * height..m.min((at + 1) * height);
        fill(rows.clone(), ArrayViewMut2::from_shape((rows.len(), n), band).unwrap());
    })
}

/// What `work` makes of each of a few bands of rows, in parallel. It also gets the first row's number.
pub fn of_bands<T: Sync, R: Send>(
    a: View<T>,
    work: &(dyn Fn(usize, View<T>) -> R + Sync),
) -> Vec<R> {
    let height = band_height(a.ncols()).max(a.nrows().div_ceil(4 * rayon::current_num_threads()));
    if a.nrows() <= height {
        return vec![work(0, a)];
    }
    let bands = a.axis_chunks_iter(Axis(0), height).into_par_iter().enumerate();
    bands.map(|(at, band)| work(at * height, band)).collect()
}

/// Some rows of a matrix.
pub fn rows<T>(a: View<T>, rows: std::ops::Range<usize>) -> View<T> {
    a.slice_axis_move(Axis(0), rows.into())
}
