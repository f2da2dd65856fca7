//! Matrix products: two [`Value`]s in, a map of their products and its sum out.

use super::{
    Operation, Parts, apply,
    elementwise::map_form,
    node,
    reduce::{cast, reduce, widened},
    require,
};
use crate::{
    array::DType,
    error::{Location, Result},
    graph::{ExprBuilder, Fold, Instr, Op, Read, Value},
    index::{Affine, Range, Shape},
};

/// The product of numeric vectors, matrices, or batches of matrices along leading axes.
pub fn matmul(left: &Value, right: &Value, at: Location) -> Result<Value> {
    if let DType::Complex(_) = left.dtype() {
        return complex_matmul(left, right, at);
    }
    widened(left, at, |left| {
        let factors = [left.clone(), cast(right, left.dtype(), at)?];
        let products = node("matmul", (), &factors, at, || products(&factors))?;
        reduce(Fold::Sum, &products, &[products.shape().rank() - 1], at)
    })
}

/// Four real products, since those run on the fastest code.
fn complex_matmul(left: &Value, right: &Value, at: Location) -> Result<Value> {
    let parts = |value: &Value| -> Result<_> {
        Ok((apply(Operation::Re, &[value.into()], at)?, apply(Operation::Im, &[value.into()], at)?))
    };
    let ((a, b), (c, d)) = (parts(left)?, parts(right)?);
    let both = |operation, x: Value, y: Value| apply(operation, &[(&x).into(), (&y).into()], at);
    let re = both(Operation::Op(Op::Sub), matmul(&a, &c, at)?, matmul(&b, &d, at)?)?;
    let im = both(Operation::Op(Op::Add), matmul(&a, &d, at)?, matmul(&b, &c, at)?)?;
    both(Operation::Complex, re, im)
}

/// The map over the batch axes, the rows, the columns and lastly the shared axis.
fn products(factors: &[Value; 2]) -> super::Formed {
    let [left, right] = factors.each_ref().map(Value::shape);
    let failure = format!("cannot multiply {left} by {right} as matrices");
    require!(left.rank() > 0 && right.rank() > 0, "{failure}: a scalar has no axis to sum over");
    let [(left_batch, left_own), (right_batch, right_own)] =
        [left, right].map(|shape| shape.ranges().split_at(shape.rank().saturating_sub(2)));
    let (rows, shared, columns) = (&left_own[..left_own.len() - 1], right_own[0], &right_own[1..]);
    require!(
        left_own[rows.len()] == shared,
        "{failure}: axis {} of the first is {} but axis {} of the second is {shared}",
        left.rank() - 1,
        left_own[rows.len()],
        right_batch.len()
    );
    let mut ranges: Vec<Range> = left_batch.to_vec();
    for (axis, &range) in right_batch.iter().enumerate() {
        match ranges.get(axis) {
            None => ranges.push(range),
            Some(known) if *known == range || range.len() == 1 => {}
            Some(known) if known.len() == 1 => ranges[axis] = range,
            Some(known) => require!(false, "{failure}: batch axis {axis} is {known} and {range}"),
        }
    }
    let batch = ranges.len();
    let shape: Shape = ranges.iter().chain(rows).chain(columns).chain([&shared]).copied().collect();
    shape.check()?;
    let (column, last) = (batch + rows.len(), shape.rank() - 1);
    let axes: [Vec<usize>; 2] = [
        (0..left_batch.len()).chain(batch..column).chain([last]).collect(),
        (0..right_batch.len()).chain([last]).chain(column..last).collect(),
    ];
    let (mut expr, mut reads, mut parts) = (ExprBuilder::default(), Vec::new(), Vec::new());
    for (read, (factor, axes)) in (0..).zip(factors.iter().zip(axes)) {
        let mut map = Affine::selecting(shape.rank(), axes);
        for (axis, range) in factor.shape().ranges().iter().enumerate() {
            if range.len() == 1 {
                map.row_mut(axis).fill(0);
            }
        }
        reads.push(Read { input: read, map });
        parts.push(Parts::push(&mut expr, factor.dtype(), |part| Instr::Load { read, part }));
    }
    let product = Operation::Op(Op::Mul).emit(&mut expr, &parts);
    Ok(map_form(expr, product, reads, shape))
}
