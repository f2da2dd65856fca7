//! Tells matrix products from other sums: a kernel in, the part that each axis plays out.
//!
//! A contraction stays an ordinary reduction kernel, which any back end can run as it is. The native
//! one runs it on packed tiles instead, and the scheduler keeps its blocks large enough for that.

use super::{Action, Kernel, Multiplication, Step, volume};
use crate::{
    array::Prim,
    graph::Fold,
    index::{Affine, Dims},
};

/// The fewest rows, columns and terms, and the fewest products of all three, that repay packing.
const MIN_SIDE: f64 = 10.0;
const MIN_PRODUCTS: f64 = 8192.0;

/// The cycles that it takes to multiply and add, and to pack, one byte of elements.
const MULTIPLY_CYCLES: f64 = 1.0 / 56.0;
const PACK_CYCLES: f64 = 0.25;

/// The rows or columns over which a block spreads the cost of packing the other factor.
const MIN_BLOCK_SIDE: f64 = 240.0;

/// A float sum of products of two loads, each of which serves many results.
///
/// Its parallel axes that are in neither of the `sides` count independent products.
#[derive(Clone, Debug)]
pub struct Contraction {
    /// `F32` or `F64`.
    pub prim: Prim,
    /// For each load, the parallel axes along which it alone moves: the rows, or the columns.
    pub sides: [Dims; 2],
    /// For each load, whether a 0 of it makes a term 0 even if the other is infinite or NaN.
    pub absorbs: [bool; 2],
}

impl Contraction {
    /// The sum of the product of two loads over all but the first `kept` axes, if that is one.
    pub(super) fn new(
        prim: Prim,
        extents: &[usize],
        kept: usize,
        loads: [&Affine; 2],
        absorbs: [bool; 2],
    ) -> Option<Self> {
        let side = |own: &Affine, other: &Affine| -> Dims {
            (0..kept).filter(|&axis| own.uses(axis) && !other.uses(axis)).collect()
        };
        let sides = [side(loads[0], loads[1]), side(loads[1], loads[0])];
        let lens = [span(extents, &sides[0]), span(extents, &sides[1]), volume(&extents[kept..])];
        let is_large =
            lens.iter().all(|&len| len >= MIN_SIDE) && lens.iter().product::<f64>() >= MIN_PRODUCTS;
        (is_large && matches!(prim, Prim::F32 | Prim::F64)).then_some(Self { prim, sides, absorbs })
    }

    /// The contraction that a kernel is, if it is one.
    pub fn of(kernel: &Kernel) -> Option<Self> {
        let Action::Body(body) = &kernel.action else { return None };
        let ([Fold::Sum], [a, b]) = (&body.folding.as_ref()?.folds[..], &kernel.loads[..]) else {
            return None;
        };
        let Multiplication { factors, mut absorbs } = body.multiplication(body.results[0])?;
        let [first, second] = factors.map(|factor| &body.steps[factor.index()]);
        match (&first.instr, &second.instr, body.fault) {
            (Step::Load(0), Step::Load(1), None) => {}
            (Step::Load(1), Step::Load(0), None) => absorbs.reverse(),
            _ => return None,
        }
        Self::new(first.prim, &kernel.extents, kernel.parallel_axes(), [&a.map, &b.map], absorbs)
    }

    /// A rough count of the cycles that a box of iterations takes.
    pub fn cycles(&self, extents: &[usize]) -> f64 {
        let packing: f64 = (0..2).map(|side| self.packing_cycles(extents, side)).sum();
        volume(extents) * self.prim.size() as f64 * MULTIPLY_CYCLES + packing
    }

    /// The cycles that one more cut across `axis` adds.
    pub fn seam_cycles(&self, extents: &[usize], axis: usize) -> f64 {
        let side = self.sides.iter().position(|side| side.contains(&axis));
        side.map_or(0.0, |side| {
            self.packing_cycles(extents, side) * extents[axis] as f64
                / span(extents, &self.sides[side])
        })
    }

    /// The cycles to pack the factor that does not move along `side`.
    fn packing_cycles(&self, extents: &[usize], side: usize) -> f64 {
        volume(extents) / span(extents, &self.sides[side]) * self.prim.size() as f64 * PACK_CYCLES
    }

    /// The least length along `axis` of a block that is worth packing for.
    pub fn least_block(&self, extents: &[usize], axis: usize) -> f64 {
        let side = self.sides.iter().find(|side| side.contains(&axis));
        side.map_or(0.0, |side| MIN_BLOCK_SIDE * extents[axis] as f64 / span(extents, side))
    }
}

fn span(extents: &[usize], axes: &[usize]) -> f64 {
    axes.iter().map(|&axis| extents[axis] as f64).product()
}
