//! Operations on whole elements: an [`Operation`] and its operands in, instructions out.
//!
//! This is where complex numbers become pairs of parts, and 16-bit floats take their detour
//! through `f32`. Array methods and kernels both come through here.

use smallvec::SmallVec;

use super::complex;
use crate::{
    array::{DType, Prim},
    graph::{ExprBuilder, Instr, Op, Reg, op::Function},
};

/// The values that make up one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    /// The element, or its real part.
    pub re: Reg,
    /// The imaginary part of a complex element.
    pub im: Option<Reg>,
}

impl From<Reg> for Parts {
    fn from(re: Reg) -> Self {
        Self { re, im: None }
    }
}

impl Parts {
    /// Appends one instruction for each part of an element of `dtype`, which is not opaque.
    pub fn push(expr: &mut ExprBuilder, dtype: DType, mut instr: impl FnMut(u8) -> Instr) -> Self {
        let prim = dtype.prim().expect("expressions hold no opaque elements");
        let re = expr.push(prim, instr(0));
        Self { re, im: (dtype.parts() == 2).then(|| expr.push(prim, instr(1))) }
    }

    /// The type of the element.
    pub fn dtype(self, expr: &ExprBuilder) -> DType {
        let prim = expr.prim(self.re);
        if self.im.is_some() { DType::Complex(prim) } else { DType::Prim(prim) }
    }

    /// The parts in the order of [`crate::graph::Expr::results`].
    pub fn regs(self) -> impl Iterator<Item = Reg> {
        std::iter::once(self.re).chain(self.im)
    }
}

/// Something that users do to elements. The typed API sees to it that the operands suit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Any primitive operation but the casts.
    Op(Op),
    /// A function.
    Function(Function),
    /// Rust's `as`. A number is `true` unless it is 0, and a real number is the real part.
    Cast(DType),
    /// `a > b`.
    Gt,
    /// `a >= b`.
    Ge,
    /// `1 / a`.
    Recip,
    /// The logarithm of `a` to the base `b`.
    Log,
    /// `a`, but no less than `b` and no greater than `c`.
    Clamp,
    /// Radians to degrees.
    ToDegrees,
    /// Degrees to radians.
    ToRadians,
    /// The complex number `a + b i`.
    Complex,
    /// The real part.
    Re,
    /// The imaginary part.
    Im,
    /// The complex conjugate.
    Conj,
    /// The modulus.
    Norm,
    /// The square of the modulus.
    NormSqr,
    /// The angle in the complex plane.
    Arg,
}

impl From<Op> for Operation {
    fn from(op: Op) -> Self {
        Self::Op(op)
    }
}

impl From<Function> for Operation {
    fn from(function: Function) -> Self {
        Self::Function(function)
    }
}

impl Operation {
    /// Appends the instructions that apply this operation to `operands`.
    pub fn emit(self, expr: &mut ExprBuilder, operands: &[Parts]) -> Parts {
        if let Self::Cast(dtype) = self {
            return cast_parts(expr, operands[0], dtype);
        }
        if self == Self::Complex || operands.iter().any(|operand| operand.im.is_some()) {
            return complex::emit(expr, self, operands);
        }
        let mut regs: SmallVec<[Reg; 3]> = operands.iter().map(|operand| operand.re).collect();
        let given = expr.prim(regs[0]);
        let working = self.working_type(given);
        if working == given {
            return self.emit_real(expr, &regs).into();
        }
        regs.iter_mut().for_each(|reg| *reg = cast(expr, *reg, working));
        let result = self.emit_real(expr, &regs);
        if expr.prim(result) == working { cast(expr, result, given) } else { result }.into()
    }

    /// The type in which back ends can do this to operands of the type `given`.
    fn working_type(self, given: Prim) -> Prim {
        match (self, given) {
            (Self::Op(Op::Not | Op::And | Op::Or | Op::Xor | Op::Select), _) => given,
            (_, Prim::Bool) => Prim::U8,
            (_, Prim::F16 | Prim::Bf16) => Prim::F32,
            _ => given,
        }
    }

    fn emit_real(self, expr: &mut ExprBuilder, regs: &[Reg]) -> Reg {
        let (a, prim) = (regs[0], expr.prim(regs[0]));
        match self {
            Self::Op(op) => expr.apply(op, regs),
            Self::Function(function) => expr.call(function, regs),
            Self::Gt => expr.apply(Op::Lt, &[regs[1], a]),
            Self::Ge => expr.apply(Op::Le, &[regs[1], a]),
            Self::Recip => {
                let one = float(expr, prim, 1.0);
                expr.apply(Op::Div, &[one, a])
            }
            Self::Log => {
                let logarithms = [a, regs[1]].map(|reg| expr.call(Function::Ln, &[reg]));
                expr.apply(Op::Div, &logarithms)
            }
            Self::Clamp => {
                let below = expr.apply(Op::Lt, &[a, regs[1]]);
                let raised = expr.apply(Op::Select, &[below, regs[1], a]);
                let above = expr.apply(Op::Lt, &[regs[2], raised]);
                expr.apply(Op::Select, &[above, regs[2], raised])
            }
            Self::ToDegrees | Self::ToRadians => {
                let factor = match (self, prim) {
                    (Self::ToDegrees, Prim::F32) => 1f32.to_degrees().into(),
                    (Self::ToDegrees, _) => 1f64.to_degrees(),
                    (_, Prim::F32) => 1f32.to_radians().into(),
                    _ => 1f64.to_radians(),
                };
                let factor = float(expr, prim, factor);
                expr.apply(Op::Mul, &[a, factor])
            }
            _ => unreachable!("{self:?} needs a complex operand"),
        }
    }
}

/// A constant of the type `F32` or `F64`.
pub(super) fn float(expr: &mut ExprBuilder, prim: Prim, value: f64) -> Reg {
    let bits = if prim == Prim::F32 { (value as f32).to_bits().into() } else { value.to_bits() };
    expr.push(prim, Instr::Const(bits))
}

fn cast(expr: &mut ExprBuilder, value: Reg, to: Prim) -> Reg {
    let from = expr.prim(value);
    if from == to {
        value
    } else if to == Prim::Bool {
        let zero = expr.push(from, Instr::Const(0));
        Operation::Op(Op::Ne).emit(expr, &[value.into(), zero.into()]).re
    } else {
        expr.push(to, Instr::Apply(Op::Cast, [value][..].into()))
    }
}

fn cast_parts(expr: &mut ExprBuilder, value: Parts, to: DType) -> Parts {
    let prim = to.prim().expect("nothing casts to an opaque type");
    let re = cast(expr, value.re, prim);
    match (to, value.im) {
        (DType::Complex(_), Some(im)) => Parts { re, im: Some(cast(expr, im, prim)) },
        (DType::Complex(_), None) => Parts { re, im: Some(expr.push(prim, Instr::Const(0))) },
        (DType::Prim(Prim::Bool), Some(im)) => {
            let im = cast(expr, im, prim);
            expr.apply(Op::Or, &[re, im]).into()
        }
        _ => re.into(),
    }
}
