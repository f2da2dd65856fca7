//! Hands matrix products to the device's library: a kernel in, a [`Product`] out if it is one.

use super::{Job, Nest, Pass, Planner, Reduction, Word};
use crate::{
    array::Prim,
    lower::{Contraction, Kernel},
};

/// A batch of column-major matrices, or of their transposes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix<Address> {
    /// The first element.
    pub address: Address,
    /// Whether rows, and not columns, are contiguous.
    pub is_transposed: bool,
    /// How many elements apart those contiguous lines start. At least their length.
    pub pitch: i32,
    /// How many elements apart the matrices start.
    pub batch_stride: i64,
}

/// `c = a * b` or `c += a * b`, as BLAS describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product<Address> {
    /// `F32` or `F64`.
    pub prim: Prim,
    /// The rows of `c`, its columns, and the terms of each element.
    pub size: [i32; 3],
    /// How many products there are.
    pub batch: i32,
    /// `a`, `b` and `c`, which is never transposed.
    pub matrices: [Matrix<Address>; 3],
    /// Whether it adds to `c`.
    pub accumulate: bool,
}

impl<Address: Copy> Product<Address> {
    /// The same product at other addresses.
    pub fn at<Other>(&self, mut address: impl FnMut(Address) -> Other) -> Product<Other> {
        let Self { prim, size, batch, matrices, accumulate } = *self;
        let matrices = matrices.map(|it| Matrix {
            address: address(it.address),
            is_transposed: it.is_transposed,
            pitch: it.pitch,
            batch_stride: it.batch_stride,
        });
        Product { prim, size, batch, matrices, accumulate }
    }
}

impl Planner<'_> {
    /// Schedules a kernel as a product of the library's, if it is one.
    pub(super) fn product(&mut self, kernel: &Kernel) -> Option<()> {
        let (contraction, nest) = (Contraction::of(kernel)?, Nest::of(self.program, kernel));
        // In the chain rule, 0 times infinity is 0. The library makes it a NaN, which must not
        // have spoilt an earlier sum.
        let needs_repair = contraction.absorbs.contains(&true);
        let product = Product::of(contraction, nest.clone(), kernel.accumulates());
        self.push(Job::Product(product.filter(|it| !(needs_repair && it.accumulate))?));
        if needs_repair {
            self.push(Job::Pass(Pass::Fold(Box::new(Reduction::repair(
                nest,
                self.settings.forced,
            )))));
        }
        Some(())
    }
}

impl Product<Word> {
    /// `None` unless the rows, columns, terms and batch are each one run of evenly spaced
    /// elements, and each matrix has contiguous lines that do not overlap.
    fn of(contraction: Contraction, mut nest: Nest, accumulate: bool) -> Option<Self> {
        let Contraction { prim, sides, .. } = contraction;
        let is_batch = |axis: &usize| sides.iter().all(|side| !side.contains(axis));
        let batch = nest.merge((0..nest.parallel).filter(is_batch), 2..3);
        let sides = sides.map(|side| nest.merge(side.into_iter(), 2..3));
        let terms = nest.merge(nest.parallel..nest.extents.len(), 0..2);
        let (&[first], &[second], &[terms], 0..=1) = (&*sides[0], &*sides[1], &*terms, batch.len())
        else {
            return None;
        };
        let len = |axis: usize| i32::try_from(nest.extents[axis]).ok();
        let matrix = |operand: usize, down: usize, across: usize| {
            let row = nest.map.row(operand);
            let is_transposed = row[down] != 1;
            let (inner, outer) = if is_transposed { (across, down) } else { (down, across) };
            let pitch = i32::try_from(row[outer]).ok()?;
            let batch_stride = batch.first().map_or(0, |&axis| row[axis]);
            let bytes = nest.map.offset(operand) * prim.size() as i64;
            let address = Word::Address(nest.buffers[operand], bytes);
            let fits = row[inner] == 1 && pitch >= len(inner)? && batch_stride >= 0;
            fits.then_some(Matrix { address, is_transposed, pitch, batch_stride })
        };
        // The side along which the result is contiguous is the library's rows.
        let (a, rows, columns) = match nest.map.row(2)[first] {
            1 => (0, first, second),
            _ => (1, second, first),
        };
        let c = matrix(2, rows, columns)?;
        Some(Self {
            prim,
            size: [len(rows)?, len(columns)?, len(terms)?],
            batch: batch.first().map_or(Some(1), |&axis| len(axis))?,
            matrices: [matrix(a, rows, terms)?, matrix(1 - a, terms, columns)?, c],
            accumulate,
        })
    }
}
