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
    /// Analyses `expr`, in which the indices are the names that `is_index` accepts.
    pub(crate) fn of(expr: &'a Expr, is_index: &dyn Fn(&Ident) -> bool) -> syn::Result<Self> {
        if !variables(expr).iter().any(is_index) {
            return Ok(Self::Constant(expr));
        }
        if let Some(index) = name(expr) {
            return Ok(Self::Index(index));
        }
        match unbracketed(expr) {
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                Ok(Self::Negated(Box::new(Self::of(&unary.expr, is_index)?)))
            }
            Expr::Binary(binary) => Self::of_binary(binary, is_index),
            call @ (Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_)) => {
                bail!(call, "cannot call a function on an index; {WHAT_WORKS}")
            }
            cast @ Expr::Cast(_) => {
                bail!(cast, "an index needs no cast: it combines with integers of any type")
            }
            other => bail!(other, "this is not linear in the index; {WHAT_WORKS}"),
        }
    }

    fn of_binary(binary: &'a ExprBinary, is_index: &dyn Fn(&Ident) -> bool) -> syn::Result<Self> {
        let (left, right) = (Self::of(&binary.left, is_index)?, Self::of(&binary.right, is_index)?);
        Ok(match (left, binary.op, right) {
            (left, BinOp::Add(_), right) => Self::Sum(Box::new(left), Box::new(right)),
            (left, BinOp::Sub(_), right) => {
                Self::Sum(Box::new(left), Box::new(Self::Negated(Box::new(right))))
            }
            (term, BinOp::Mul(_), Self::Constant(factor))
            | (Self::Constant(factor), BinOp::Mul(_), term) => {
                Self::Product(Box::new(term), factor)
            }
            (_, BinOp::Mul(_), _) => bail!(
                binary,
                "cannot multiply two indices; scale one by a constant instead, as in `2 * i`"
            ),
            (term, BinOp::Div(_), Self::Constant(divisor)) => {
                if integer_literal(divisor) == Some(0) {
                    bail!(binary, "cannot divide an index by 0");
                }
                Self::Quotient(Box::new(term), divisor)
            }
            (_, BinOp::Div(_), _) => bail!(
                binary,
                "cannot divide by an index; divide an index by a constant instead, as in `i / 2`"
            ),
            (_, BinOp::Rem(_), _) => bail!(
                binary,
                "cannot use `%` on an index; to wrap around, use the method `roll`, or \
                 `wrap(i + 1)` as a subscript in `lazy_kernel!`"
            ),
            _ => bail!(binary, "this operator is not linear in the index; {WHAT_WORKS}"),
        })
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

const WHAT_WORKS: &str = "an index can only be shifted and scaled, as in `2 * i + 1`";
