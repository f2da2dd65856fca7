//! Complex arithmetic and functions, written on the real and imaginary parts.
//!
//! `+ - * /` round as `num_complex` does. A real operand among complex ones is never given an
//! imaginary 0 to multiply, which would turn an infinity into NaN.

use super::scalar::{Operation, Parts, float};
use crate::{
    array::Prim,
    graph::{ExprBuilder, Op, Reg, op::Function},
};

/// Appends `operation` on operands of which some are complex.
pub(super) fn emit(expr: &mut ExprBuilder, operation: Operation, operands: &[Parts]) -> Parts {
    let prim = expr.prim(operands[operands.len() - 1].re);
    let mut plane = Plane { expr, prim };
    match *operands {
        [z] => plane.unary(operation, z),
        [a, b] => plane.binary(operation, a, b),
        [condition, a, b] if operation == Operation::Op(Op::Select) => {
            plane.select(condition.re, a, b)
        }
        _ => unreachable!("complex numbers have no {operation:?}"),
    }
}

fn complex(re: Reg, im: Reg) -> Parts {
    Parts { re, im: Some(im) }
}

/// Writes instructions on parts of one type.
struct Plane<'a> {
    expr: &'a mut ExprBuilder,
    prim: Prim,
}

impl Plane<'_> {
    fn op<const N: usize>(&mut self, op: Op, operands: [Reg; N]) -> Reg {
        self.expr.apply(op, &operands)
    }

    fn call<const N: usize>(&mut self, function: Function, operands: [Reg; N]) -> Reg {
        self.expr.call(function, &operands)
    }

    fn number(&mut self, value: f64) -> Reg {
        float(self.expr, self.prim, value)
    }

    fn pair(&mut self, z: Parts) -> [Reg; 2] {
        [z.re, z.im.unwrap_or_else(|| self.number(0.0))]
    }

    /// `a * b` and `c * d`, combined by `op`.
    fn products(&mut self, [a, b]: [Reg; 2], op: Op, [c, d]: [Reg; 2]) -> Reg {
        let products = [self.op(Op::Mul, [a, b]), self.op(Op::Mul, [c, d])];
        self.op(op, products)
    }

    /// `f(x) * g(y)`.
    fn separable(&mut self, f: Function, x: Reg, g: Function, y: Reg) -> Reg {
        let factors = [self.call(f, [x]), self.call(g, [y])];
        self.op(Op::Mul, factors)
    }

    fn select(&mut self, condition: Reg, a: Parts, b: Parts) -> Parts {
        let (a, b) = (self.pair(a), self.pair(b));
        let [re, im] = [0, 1].map(|part| self.op(Op::Select, [condition, a[part], b[part]]));
        complex(re, im)
    }

    fn unary(&mut self, operation: Operation, z: Parts) -> Parts {
        let [x, y] = self.pair(z);
        match operation {
            Operation::Re => x.into(),
            Operation::Im => y.into(),
            Operation::Conj => complex(x, self.op(Op::Neg, [y])),
            Operation::Norm => self.call(Function::Hypot, [x, y]).into(),
            Operation::NormSqr => self.products([x, x], Op::Add, [y, y]).into(),
            Operation::Arg => self.call(Function::Atan2, [y, x]).into(),
            Operation::Recip => {
                let one = self.number(1.0);
                self.divide(one.into(), z)
            }
            Operation::Op(Op::Neg) => complex(self.op(Op::Neg, [x]), self.op(Op::Neg, [y])),
            Operation::Op(Op::Sqrt) => self.sqrt(x, y),
            Operation::Function(function) => self.function(function, x, y),
            _ => unreachable!("complex numbers have no {operation:?}"),
        }
    }

    fn function(&mut self, function: Function, x: Reg, y: Reg) -> Parts {
        use Function::{Atan2, Cos, Cosh, Exp, Hypot, Ln, Powi, Sin, Sinh, Tan, Tanh};
        match function {
            Exp => {
                // The chain rule's product keeps `exp(inf + 0i)` real.
                let factors = [self.call(Sin, [y]), self.call(Exp, [x])];
                complex(self.separable(Exp, x, Cos, y), self.call(Function::ChainMul, factors))
            }
            Ln => {
                let modulus = self.call(Hypot, [x, y]);
                complex(self.call(Ln, [modulus]), self.call(Atan2, [y, x]))
            }
            Sin => complex(self.separable(Sin, x, Cosh, y), self.separable(Cos, x, Sinh, y)),
            Cos => {
                let im = self.separable(Sin, x, Sinh, y);
                complex(self.separable(Cos, x, Cosh, y), self.op(Op::Neg, [im]))
            }
            Sinh => complex(self.separable(Sinh, x, Cos, y), self.separable(Cosh, x, Sin, y)),
            Cosh => complex(self.separable(Cosh, x, Cos, y), self.separable(Sinh, x, Sin, y)),
            Tanh => self.tanh(x, y),
            Tan => {
                let swapped = self.tanh(y, x);
                let [im, re] = self.pair(swapped);
                complex(re, im)
            }
            Powi(exponent) => self.powi(complex(x, y), exponent),
            _ => unreachable!("complex numbers have no {function:?}"),
        }
    }

    fn binary(&mut self, operation: Operation, a: Parts, b: Parts) -> Parts {
        match operation {
            Operation::Complex => complex(a.re, b.re),
            Operation::Op(op @ (Op::Add | Op::Sub)) => {
                let im = match (a.im, b.im) {
                    (Some(im), None) => im,
                    (None, Some(im)) if op == Op::Add => im,
                    _ => {
                        let parts = [self.pair(a)[1], self.pair(b)[1]];
                        self.op(op, parts)
                    }
                };
                complex(self.op(op, [a.re, b.re]), im)
            }
            Operation::Op(Op::Mul) => self.multiply(a, b),
            Operation::Op(Op::Div) => self.divide(a, b),
            Operation::Op(op @ (Op::Eq | Op::Ne)) => {
                let (a, b) = (self.pair(a), self.pair(b));
                let tests = [0, 1].map(|part| self.op(op, [a[part], b[part]]));
                self.op(if op == Op::Eq { Op::And } else { Op::Or }, tests).into()
            }
            Operation::Function(Function::Powf) => self.power(a, b),
            _ => unreachable!("complex numbers have no {operation:?}"),
        }
    }

    fn multiply(&mut self, a: Parts, b: Parts) -> Parts {
        match (a.im, b.im) {
            (Some(y), Some(v)) => complex(
                self.products([a.re, b.re], Op::Sub, [y, v]),
                self.products([a.re, v], Op::Add, [y, b.re]),
            ),
            (Some(_), None) => self.each(Op::Mul, a, b.re),
            (None, _) => self.each(Op::Mul, b, a.re),
        }
    }

    /// Both parts of `z`, combined with a real number.
    fn each(&mut self, op: Op, z: Parts, real: Reg) -> Parts {
        let [re, im] = self.pair(z).map(|part| self.op(op, [part, real]));
        complex(re, im)
    }

    fn divide(&mut self, a: Parts, b: Parts) -> Parts {
        if b.im.is_none() {
            return self.each(Op::Div, a, b.re);
        }
        let conjugate = self.unary(Operation::Conj, b);
        let numerator = self.multiply(a, conjugate);
        let denominator = self.unary(Operation::NormSqr, b);
        self.each(Op::Div, numerator, denominator.re)
    }

    /// The principal root. Its larger part comes from a sum that cannot cancel.
    fn sqrt(&mut self, x: Reg, y: Reg) -> Parts {
        let (zero, half) = (self.number(0.0), self.number(0.5));
        // No `abs`, whose slope at 0 would be wrong on the axes.
        let (on_left, mirrored) = (self.op(Op::Lt, [x, zero]), self.op(Op::Neg, [x]));
        let run = self.op(Op::Select, [on_left, mirrored, x]);
        let modulus = self.call(Function::Hypot, [x, y]);
        let mean = self.products([modulus, half], Op::Add, [run, half]);
        let large = self.op(Op::Sqrt, [mean]);
        let (rise, twice) =
            (self.call(Function::Copysign, [y, half]), self.op(Op::Add, [large, large]));
        let (quotient, at_origin) =
            (self.op(Op::Div, [rise, twice]), self.op(Op::Eq, [large, zero]));
        let small = self.op(Op::Select, [at_origin, zero, quotient]);
        let root = self.select(on_left, complex(small, large), complex(large, small));
        let [re, im] = self.pair(root);
        complex(re, self.call(Function::Copysign, [im, y]))
    }

    /// By the addition theorem, whose terms stay finite where `sinh` and `cosh` overflow.
    fn tanh(&mut self, x: Reg, y: Reg) -> Parts {
        let (a, b) = (self.call(Function::Tanh, [x]), self.call(Function::Tan, [y]));
        let denominator = complex(self.number(1.0), self.op(Op::Mul, [a, b]));
        self.divide(complex(a, b), denominator)
    }

    fn powi(&mut self, z: Parts, exponent: i32) -> Parts {
        let mut square = if exponent < 0 { self.unary(Operation::Recip, z) } else { z };
        let mut product = None;
        let mut bits = exponent.unsigned_abs();
        while bits != 0 {
            if bits & 1 == 1 {
                product = Some(product.map_or(square, |product| self.multiply(product, square)));
            }
            bits >>= 1;
            if bits != 0 {
                square = self.multiply(square, square);
            }
        }
        product.unwrap_or_else(|| complex(self.number(1.0), self.number(0.0)))
    }

    /// `exp(b ln a)`, except that powers of 0 are 0, and 0th powers are 1.
    fn power(&mut self, a: Parts, b: Parts) -> Parts {
        let logarithm = self.unary(Function::Ln.into(), a);
        let product = self.multiply(logarithm, b);
        let power = self.unary(Function::Exp.into(), product);
        let [zero, one] = [0.0, 1.0].map(|value| Parts::from(self.number(value)));
        let [no_base, no_exponent] = [a, b].map(|z| self.binary(Op::Eq.into(), z, zero).re);
        let power = self.select(no_base, zero, power);
        // Where the formula gives 1 by itself, it also has the right slope.
        let is_off = self.op(Op::Ne, [power.re, one.re]);
        let needs_one = self.op(Op::And, [no_exponent, is_off]);
        self.select(needs_one, one, power)
    }
}
