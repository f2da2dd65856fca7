//! Random arrays: a shape and a seed in, a map of each element's row-major position out.

use super::{Operation, elementwise::map_form, form, rearrange, scalar::float, valid};
use crate::{
    array::{DType, Prim},
    error::{Location, Result},
    graph::{ExprBuilder, Instr, Op, Recipe, Reg, Value, op::Function},
    index::Shape,
};

/// How random floats are spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// Evenly, from 0 and below 1.
    Uniform,
    /// Normally, with mean 0 and variance 1.
    Normal,
}

/// Independent floats of the type `prim`, which depend on `seed` and their row-major position.
pub fn random(
    distribution: Distribution,
    shape: &Shape,
    prim: Prim,
    seed: u64,
    at: Location,
) -> Result<Value> {
    let dims = valid(shape, at)?.dimensions();
    let form = form("random", (distribution, &dims, prim), &[], at, || {
        let mut expr = ExprBuilder::default();
        let mut counter = expr.push(Prim::I64, Instr::Const(0));
        for (axis, &len) in dims.iter().enumerate() {
            let index = expr.push(Prim::I64, Instr::Index(axis));
            counter = if axis == 0 {
                index
            } else {
                let len = expr.push(Prim::I64, Instr::Size(len as u64));
                let before = expr.apply(Op::Mul, &[counter, len]);
                expr.apply(Op::Add, &[before, index])
            };
        }
        let value = match distribution {
            Distribution::Uniform => {
                let bits = draw(&mut expr, counter, 0);
                fraction(&mut expr, bits, prim)
            }
            Distribution::Normal => normal(&mut expr, counter, prim),
        };
        let value = Operation::Cast(DType::Prim(prim)).emit(&mut expr, &[value.into()]);
        Ok(map_form(expr, value, Vec::new(), Shape::from_dimensions(&dims)))
    })?;
    let value = Value::new(form, Recipe { scalars: [seed][..].into(), ..Recipe::default() }, at);
    if value.shape().ranges() == shape.ranges() { Ok(value) } else { rearrange(&value, shape, at) }
}

fn with_constant(expr: &mut ExprBuilder, op: Op, value: Reg, bits: u64) -> Reg {
    let constant = expr.push(expr.prim(value), Instr::Const(bits));
    expr.apply(op, &[value, constant])
}

fn convert(expr: &mut ExprBuilder, op: Op, value: Reg, to: Prim) -> Reg {
    expr.push(to, Instr::Apply(op, [value][..].into()))
}

/// 64 random bits from one of four unrelated streams.
fn draw(expr: &mut ExprBuilder, counter: Reg, stream: u64) -> Reg {
    let seed = expr.push(Prim::U64, Instr::Scalar(0));
    let counter = convert(expr, Op::Cast, counter, Prim::U64);
    let counter = with_constant(expr, Op::Xor, counter, stream << 62);
    expr.call(Function::RandomBits, &[seed, counter])
}

/// A float from 0 and below 1 that `prim` holds exactly. Only an `F64` uses the high half of `bits`.
fn fraction(expr: &mut ExprBuilder, bits: Reg, prim: Prim) -> Reg {
    let digits = match prim {
        Prim::F64 => {
            let mantissa = with_constant(expr, Op::Shr, bits, 12);
            let above_one = with_constant(expr, Op::Or, mantissa, 1f64.to_bits());
            let above_one = convert(expr, Op::Bitcast, above_one, prim);
            return with_constant(expr, Op::Sub, above_one, 1f64.to_bits());
        }
        Prim::F32 => 24,
        Prim::F16 => 11,
        _ => 8,
    };
    let low = convert(expr, Op::Cast, bits, Prim::I32);
    let whole = with_constant(expr, Op::And, low, (1 << digits) - 1);
    let whole = convert(expr, Op::Cast, whole, Prim::F32);
    with_constant(expr, Op::Mul, whole, 0.5f32.powi(digits).to_bits().into())
}

/// The transform of Box and Muller.
fn normal(expr: &mut ExprBuilder, counter: Reg, prim: Prim) -> Reg {
    let first = draw(expr, counter, 1);
    let (prim, second) = match prim {
        Prim::F64 => (prim, draw(expr, counter, 2)),
        _ => (Prim::F32, with_constant(expr, Op::Shr, first, 32)),
    };
    let [radial, turns] = [first, second].map(|bits| fraction(expr, bits, prim));
    let [one, factor, turn] = [1.0, -2.0, std::f64::consts::TAU].map(|it| float(expr, prim, it));
    let positive = expr.apply(Op::Sub, &[one, radial]);
    let logarithm = expr.call(Function::Ln, &[positive]);
    let square = expr.apply(Op::Mul, &[logarithm, factor]);
    let radius = expr.apply(Op::Sqrt, &[square]);
    let angle = expr.apply(Op::Mul, &[turns, turn]);
    let cosine = expr.call(Function::Cos, &[angle]);
    expr.apply(Op::Mul, &[radius, cosine])
}
