//! Gathers and scatters: an array, an axis and integer keys along it in, one node out.

use super::{
    Operation, Parts, Problem,
    elementwise::{indices, map_form},
    moves, node,
    reduce::{cast, widened},
    require,
};
use crate::{
    array::{DType, Prim},
    error::{Location, Result},
    graph::{ExprBuilder, Form, Instr, Key, Kind, Op, Read, Routine, Value},
    index::{Affine, Shape},
};

/// `source` with the axes of `keys` in place of `axis`.
fn keyed_shape(source: &Shape, axis: usize, keys: &Shape) -> Result<Shape, Problem> {
    source.range(axis)?;
    let (before, after) = (&source.ranges()[..axis], &source.ranges()[axis + 1..]);
    let shape: Shape = before.iter().chain(keys.ranges()).chain(after).copied().collect();
    shape.check()?;
    Ok(shape)
}

/// The slices of `value` whose indices along `axis` are `keys`. The axes of `keys` replace `axis`.
pub fn gather(value: &Value, axis: usize, keys: &Value, at: Location) -> Result<Value> {
    node("gather", axis, &[value.clone(), keys.clone()], at, || {
        let shape = keyed_shape(value.shape(), axis, keys.shape())?;
        let (rank, after) = (shape.rank(), axis + keys.shape().rank());
        // No axis has the number `rank`, so that row is 0.
        let source = Affine::selecting(rank, (0..axis).chain([rank]).chain(after..rank));
        gathering([(value, source), (keys, Affine::selecting(rank, axis..after))], axis, shape)
    })
}

/// The position along `axis` of each key, and the shape of their [`gather`].
pub fn keyed_positions(
    value: &Value,
    axis: usize,
    keys: &Value,
    at: Location,
) -> Result<(Value, Shape)> {
    let numbers = indices(value.shape(), axis, at)?;
    let shape = gather(&numbers, axis, keys, at)?.shape().clone();
    let range = value.shape().ranges()[axis];
    let line = indices(&Shape::from_dimensions(&[range.len()]), 0, at)?;
    Ok((gather(&moves::rearrange(&line, &range.into(), at)?, 0, keys, at)?, shape))
}

/// At each index of `keys`, the element of `value` at that index, but with the key along `axis`.
pub fn gather_along(value: &Value, axis: usize, keys: &Value, at: Location) -> Result<Value> {
    node("gather_along", axis, &[value.clone(), keys.clone()], at, || {
        let (source, shape) = (value.shape(), keys.shape());
        source.range(axis)?;
        require!(
            source.rank() == shape.rank()
                && moves::broadcasts(&source.with_range(axis, shape.range(axis)?)?, shape),
            "keys on {shape} cannot pick along axis {axis} of {source}: the other axes must agree"
        );
        let mut map = moves::repeating(source, shape.rank());
        map.row_mut(axis).fill(0);
        gathering([(value, map), (keys, Affine::identity(shape.rank()))], axis, shape.clone())
    })
}

/// The map over `shape` that reads an array where its keys say. Each comes with its affine read.
fn gathering(inputs: [(&Value, Affine); 2], axis: usize, shape: Shape) -> super::Formed {
    let [(value, source), (keys, place)] = inputs;
    let range = value.shape().range(axis)?;
    let mut expr = ExprBuilder::default();
    if shape.is_empty() {
        let nothing = Parts::push(&mut expr, value.dtype(), |_| Instr::Const(0));
        return Ok(map_form(expr, nothing, Vec::new(), shape));
    }
    require!(!range.is_empty(), "no key lies in axis {axis} of {}, which is empty", value.shape());
    let mut key = Parts::push(&mut expr, keys.dtype(), |part| Instr::Load { read: 1, part });
    if keys.dtype() == DType::Prim(Prim::U64) {
        // A huge key must not wrap round to a negative index.
        let greatest = expr.push(Prim::U64, Instr::Const(i64::MAX.cast_unsigned()));
        key = expr.apply(Op::Minimum, &[key.re, greatest]).into();
    }
    let index = Operation::Cast(DType::Prim(Prim::I64)).emit(&mut expr, &[key]).re;
    let mut position = index;
    for (op, operand, neutral) in [(Op::Sub, range.first(), 0), (Op::Div, range.stride(), 1)] {
        if operand != neutral {
            let operand = expr.push(Prim::I64, Instr::Size(operand.cast_unsigned()));
            position = expr.apply(op, &[position, operand]);
        }
    }
    let element = Parts::push(&mut expr, value.dtype(), |part| Instr::Gather {
        read: 0,
        part,
        keys: Box::new([Key { axis, position }]),
    });
    let checked = Parts::push(&mut expr, value.dtype(), |part| Instr::Within {
        value: element.regs().nth(part.into()).expect("both have the same parts"),
        index,
        range,
    });
    let reads = vec![Read { input: 0, map: source }, Read { input: 1, map: place }];
    Ok(map_form(expr, checked, reads, shape))
}

/// The numbers `base`, plus each slice of `values` at its key along `axis`: the transpose of
/// [`gather`]. `values` broadcast to the shape that the gather has.
pub fn scatter_add(
    base: &Value,
    axis: usize,
    keys: &Value,
    values: &Value,
    at: Location,
) -> Result<Value> {
    widened(base, at, |base| {
        let inputs = [base.clone(), keys.clone(), cast(values, base.dtype(), at)?];
        node("scatter_add", axis, &inputs, at, || {
            let shape = keyed_shape(base.shape(), axis, keys.shape())?;
            require!(
                super::check_count(&shape).is_ok() && moves::broadcasts(values.shape(), &shape),
                "cannot add values on {} along axis {axis} of {} by keys on {}: they must \
                 broadcast to {shape}",
                values.shape(),
                base.shape(),
                keys.shape()
            );
            require!(
                shape.is_empty() || !base.shape().is_empty(),
                "every key lies outside axis {axis} of {}, which is empty",
                base.shape()
            );
            Ok(Form::new(Kind::Routine(Routine::ScatterAdd { axis }), [base.array().clone()]))
        })
    })
}
