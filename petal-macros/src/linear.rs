//! Proves an expression linear in some indices: a Rust expression in, a [`Linear`] tree out.
//!
//! `transform!` uses it for outputs and `lazy_kernel!` for subscripts. Whatever mentions no index
//! stays ordinary Rust.

use syn::{BinOp, Expr, ExprBinary, Ident, UnOp};

use crate::syntax::{bail, integer_literal, name, unbracketed, variables};

/// An affine function of indices, whose coefficients are Rust expressions.
pub(crate) enum Linear<'a> {
    Index(&'a Ident),
    Constant(&'a Expr),
    Negated(Box<Self>),
    Sum(Box<Self>, Box<Self>),
    Product(Box<Self>, &'a Expr),
    Quotient(Box<Self>, &'a Expr),
}

impl<'a> Linear<'a> {
    /// Analyses `expr`, in which the indices are the names that `is_index` accepts. If it is not
    /// linear, the error ends with `escapes`.
    pub(crate) fn of(
        expr: &'a Expr,
        is_index: &dyn Fn(&Ident) -> bool,
        escapes: &str,
    ) -> syn::Result<Self> {
        if !variables(expr).iter().any(is_index) {
            return Ok(Self::Constant(expr));
        }
        if let Some(index) = name(expr) {
            return Ok(Self::Index(index));
        }
        let of = |operand| Self::of(operand, is_index, escapes);
        let expr = unbracketed(expr);
        let problem = match expr {
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                return Ok(Self::Negated(Box::new(of(&unary.expr)?)));
            }
            Expr::Binary(binary) if is_division_by_zero(binary) => {
                bail!(expr, "cannot divide an index by 0")
            }
            Expr::Binary(binary) => {
                match of(&binary.left)?.combine(binary.op, of(&binary.right)?) {
                    Ok(linear) => return Ok(linear),
                    Err(problem) => problem,
                }
            }
            Expr::Cast(_) => {
                bail!(expr, "an index needs no cast: it combines with integers of any type")
            }
            Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_) => {
                "cannot call a function on an index; only shift and scale it, as in `2 * i + 1`"
            }
            _ => NOT_LINEAR,
        };
        bail!(expr, "{problem}{escapes}")
    }

    fn combine(self, operator: BinOp, right: Self) -> Result<Self, &'static str> {
        match (self, operator, right) {
            (left, BinOp::Add(_), right) => Ok(Self::Sum(Box::new(left), Box::new(right))),
            (left, BinOp::Sub(_), right) => {
                Ok(Self::Sum(Box::new(left), Box::new(Self::Negated(Box::new(right)))))
            }
            (term, BinOp::Mul(_), Self::Constant(factor))
            | (Self::Constant(factor), BinOp::Mul(_), term) => {
                Ok(Self::Product(Box::new(term), factor))
            }
            (_, BinOp::Mul(_), _) => {
                Err("cannot multiply two indices; scale one by a constant instead, as in `2 * i`")
            }
            (term, BinOp::Div(_), Self::Constant(divisor)) => {
                Ok(Self::Quotient(Box::new(term), divisor))
            }
            (_, BinOp::Div(_), _) => Err(
                "cannot divide by an index; divide an index by a constant instead, as in `i / 2`",
            ),
            (_, BinOp::Rem(_), _) => {
                Err("cannot use `%` on an index; to rotate a whole axis, use the method `roll`")
            }
            _ => Err(NOT_LINEAR),
        }
    }

    /// Each use of an index, from left to right.
    pub(crate) fn indices(&self) -> Vec<&'a Ident> {
        match self {
            Self::Index(index) => vec![index],
            Self::Constant(_) => Vec::new(),
            Self::Negated(term) | Self::Product(term, _) | Self::Quotient(term, _) => {
                term.indices()
            }
            Self::Sum(left, right) => [left.indices(), right.indices()].concat(),
        }
    }
}

const NOT_LINEAR: &str =
    "this is not linear in the index; only shift and scale it, as in `2 * i + 1`";

fn is_division_by_zero(binary: &ExprBinary) -> bool {
    matches!(binary.op, BinOp::Div(_)) && integer_literal(&binary.right) == Some(0)
}
