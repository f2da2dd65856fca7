//! Operations that take an array of any shape, and chains of them picked at random.

use fastrand::Rng;
use petal::{MAX_INDEX, prelude::*};

pub type Numbers = LazyArray<i64>;

pub struct Operation {
    pub name: &'static str,
    pub apply: fn(&Numbers) -> Numbers,
    /// Whether an element of the result depends on only a few of the argument.
    pub is_local: bool,
}

macro_rules! operations {
    ($x:ident; $($is_local:literal: $($body:expr),*;)*) => {&[$($(
        Operation { name: stringify!($body), apply: |$x| $body, is_local: $is_local },
    )*)*]};
}

const VAST: i64 = 1 << 60;

pub const OPERATIONS: &[Operation] = operations! { x;
    true:
        x * x + 1,
        (x ^ 0x55) >> 1,
        x / (x | 1),
        x.cast::<f32>().abs().sqrt().cast(),
        x.cast::<u8>().maximum(7).cast(),
        select(x.gt(5), x, -x),
        x.map(|it| it.wrapping_mul(3)),
        x + indices(x.shape(), 0),
        x + (random::uniform::<f64>(x.shape(), 1) * 9.0).cast::<i64>(),
        x.transpose(),
        x.reverse(0),
        x + x.reverse(0),
        x.roll(0, 1),
        x.roll(0, i64::MIN),
        x.pad(0, 1, 2, 7),
        x.pad(0, 0, VAST as usize, 7),
        x.pad(0, usize::MAX, 0, 7),
        x.insert_axis(0),
        x.reshape(flatten()),
        x.reshape(collapse()),
        x.reshape(peel(1)),
        x.update(x.reshape(peel(1)) * 2),
        x.reshape(transform!(i => i + VAST)),
        x.reshape(transform!(i => -i)),
        x.reshape(transform!(i => 3 * i - 1)),
        x.reshape(transform!(i => VAST * i)),
        x.reshape(transform!(i => i / VAST)),
        x.slices(0, 0..0),
        x.slice(0, MAX_INDEX),
        stack(0, [x, x]),
        stack_new_axis(0, [x, &(x + 1)]),
        x.gather(0, indices(x.shape(), 0)),
        x.gather(0, vec![i64::MIN]),
        lazy_kernel!(i => x[i - 1] + x[i + 1]),
        lazy_kernel!(i => x[i - VAST] + x[i + VAST]),
        lazy_kernel!(i => x[wrap(i - 1)] + x[clamp(i + 2)] - x[mirror(i + 1)]),
        lazy_kernel!(i => x[wrap(i + MAX_INDEX)] + x[clamp(i - MAX_INDEX)]),
        lazy_kernel!(i => x[2 * i] - x[2 * i + 1]),
        lazy_kernel!(i in x.shape() => x[i / 2]),
        lazy_kernel!(i j => x[i] - x[j]),
        lazy_kernel!(i j => x[i - 1, j] + x[i, j + 1]),
        lazy_kernel!(i j => x[wrap(i + 1), mirror(j - 1)]);
    false:
        x.sum(),
        x.sum_axis(0),
        x - x.max_axis(0).insert_axis(0),
        x.argmax_axis(0),
        x.reduce(i64::wrapping_add),
        x.tree_reduce(|a, b| a + b),
        x.cumsum_axis(0),
        x.sort(),
        x.argsort(),
        x.matmul(x.transpose()),
        signs(x).matmul(signs(x).transpose()).cast(),
        x.scatter_add(0, vec![0, 0], 1),
        iterate(3, x, |x| x.roll(0, 1) + x),
        slope(x, |x| x.roll(0, 1) * x.reverse(0)),
        slope(x, |x| lazy_kernel!(i => x[i - 1] * x[2 * i]));
};

/// Floats whose sums are exact in any order.
fn signs(x: &Numbers) -> LazyArray<f64> {
    ((x & 2) - 1).cast()
}

fn slope(x: &Numbers, function: fn(&LazyArray<f64>) -> LazyArray<f64>) -> Numbers {
    let x = signs(x);
    grad(&function(&x).sum(), &x).cast()
}

/// Numbers that follow from their first and last indices.
pub fn ramp(shape: &Shape) -> Numbers {
    indices(shape, 0) * 3 + indices(shape, shape.rank().saturating_sub(1))
}

/// A ramp of a modest shape after some operations, which keep it modest and do not fail.
pub fn program(dice: &mut Rng, most_elements: usize) -> Numbers {
    let rank = dice.u32(1..=3);
    let side = (most_elements as f64).powf(1.0 / f64::from(rank)) as usize;
    let dims: Vec<usize> = (0..rank).map(|_| dice.usize(1..=side)).collect();
    let mut x = ramp(&Shape::from_dimensions(&dims));
    for _ in 0..dice.usize(1..12) {
        let next = (dice.choice(OPERATIONS).unwrap().apply)(&x);
        let is_modest = |shape: &Shape| shape.dimensions().iter().all(|&it| it <= most_elements);
        if next.try_shape().is_ok_and(|it| it.rank() > 0 && is_modest(it))
            && (1..=4 * most_elements).contains(&next.size())
        {
            x = next;
        }
    }
    x
}

/// The elements, or `None` if a key was out of range.
pub fn outcome(x: &Numbers) -> Option<Vec<i64>> {
    match x.compute() {
        Err(Error::OutOfRange { .. }) => None,
        result => Some(result.unwrap().to_vec()),
    }
}
