//! Checks reads: each subscript is linear in the indices or else computed, and says which indices
//! it can give a range to.

use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{BinOp, Expr, ExprCall, ExprIndex, Ident, UnOp};

use super::check::{Checker, arithmetic, index};
use super::parse::REDUCTION;
use super::scope::{Offer, Scope};
use super::tree::{Facts, Indices, Kind, Subscript, Value, members};
use crate::linear::Linear;
use crate::syntax::{bail, integer_literal, name, source, unbracketed, variables};

/// The user's name for a boundary mode, and the runtime's.
type Mode = (&'static str, &'static str);

const MODES: [Mode; 3] = [("wrap", "wrapped"), ("clamp", "clamped"), ("mirror", "mirrored")];

const ESCAPES: &str = ". For the ends of an axis there are `wrap`, `clamp` and `mirror`; any other \
                       integer can be a subscript once a `let` has named it";

/// The mode and the argument of `wrap(..)`, `clamp(..)` or `mirror(..)`.
pub(super) fn boundary(call: &ExprCall) -> Option<(Mode, &Expr)> {
    let function = name(&call.func)?;
    let mode = MODES.into_iter().find(|mode| function == mode.0)?;
    call.args.first().filter(|_| call.args.len() == 1).map(|argument| (mode, argument))
}

/// How a linear subscript uses the indices.
#[derive(Clone, Copy, Default)]
struct Usage {
    all: Indices,
    scaled: Indices,
    divided: Indices,
}

impl Usage {
    fn of(linear: &Linear, scope: &Scope) -> Self {
        match linear {
            Linear::Constant(_) => Self::default(),
            Linear::Index(name) => {
                Self { all: scope.index(name).map_or(0, |at| 1 << at), ..Self::default() }
            }
            Linear::Negated(term) | Linear::Product(term, _) => {
                let usage = Self::of(term, scope);
                Self { scaled: usage.all, ..usage }
            }
            Linear::Quotient(term, _) => {
                let usage = Self::of(term, scope);
                Self { divided: usage.all, ..usage }
            }
            Linear::Sum(left, right) => {
                let (a, b) = (Self::of(left, scope), Self::of(right, scope));
                let scaled = a.scaled | b.scaled | (a.all & b.all);
                Self { all: a.all | b.all, scaled, divided: a.divided | b.divided }
            }
        }
    }
}

impl Checker {
    pub(super) fn read(&mut self, read: &ExprIndex) -> syn::Result<Value> {
        let array = self.base(&read.expr)?;
        if array.facts().indices != 0 {
            bail!(
                read,
                "this subscripts one element, not an array; put all the subscripts in one pair of \
                 brackets, as in `a[i, j]`"
            );
        }
        let exprs: Vec<&Expr> = match &*read.index {
            Expr::Tuple(tuple) => tuple.elems.iter().collect(),
            Expr::Array(list) => {
                bail!(list, "a kernel needs only one pair of brackets, as in `a[i, j]`")
            }
            single => vec![single],
        };
        self.scope.use_rank(unbracketed(&read.expr), exprs.len(), &Expr::Index(read.clone()))?;
        let subscripts = exprs.into_iter().map(|expr| self.subscript(expr));
        let subscripts: Vec<Subscript> = subscripts.collect::<syn::Result<_>>()?;
        let facts = subscripts.iter().fold(array.facts(), |facts, it| facts.join(it.value.facts));
        let kind = Kind::Read { array: Box::new(array), spelling: source(&read.expr), subscripts };
        Ok(Value::new(kind, Facts { tested: 0, ..facts.typed() }, read))
    }

    fn subscript(&mut self, whole: &Expr) -> syn::Result<Subscript> {
        let (bounded, expr) = match unbracketed(whole) {
            Expr::Call(call) => {
                boundary(call).map_or((None, whole), |(mode, inner)| (Some(mode), inner))
            }
            Expr::Range(_) => bail!(
                whole,
                "a subscript picks one element, not a range; use an index, or narrow the array \
                 first with `slices`"
            ),
            _ => (None, whole),
        };
        let is_guarded = match self.is_computed(expr) {
            true => true,
            false => self.check_linear(expr, bounded)?,
        };
        let mode = bounded.map_or(if is_guarded { "guarded" } else { "exact" }, |mode| mode.1);
        Ok(Subscript { value: self.integer(expr)?, mode })
    }

    /// Notes what a linear subscript says of ranges, and returns whether an `if` guards it.
    fn check_linear(&mut self, expr: &Expr, bounded: Option<Mode>) -> syn::Result<bool> {
        let linear = Linear::of(expr, &|name| self.scope.index(name).is_some(), ESCAPES)?;
        let usage = Usage::of(&linear, &self.scope);
        let is_alone = matches!(linear, Linear::Index(_));
        let outermost = usage.all & usage.all.wrapping_neg();
        let tested = if bounded.is_some() { 0 } else { usage.all & self.guards };
        let require_stated = |indices: Indices, reason: &str| match members(indices).next() {
            Some(first) if indices & self.scope.stated == 0 => {
                let name = &self.scope.indices[first];
                bail!(
                    expr,
                    "`{name}` {reason}, so its range must be stated: write `in shape!(..)` before its `=>`"
                )
            }
            _ => Ok(()),
        };
        require_stated(usage.divided, "is divided here")?;
        if let Some((mode, _)) = bounded {
            require_stated(usage.scaled & outermost, &format!("is scaled inside `{mode}`"))?;
        }
        if !is_alone {
            require_stated(tested, "is shifted under a condition that tests it")?;
        }
        let offered = match bounded {
            _ if usage.divided != 0 => 0,
            Some(_) => usage.all & !usage.scaled,
            None if is_alone => usage.all,
            None => usage.all & !tested,
        };
        self.scope.offers.push(Offer { offered, all: usage.all });
        Ok(tested != 0)
    }

    /// Whether a subscript varies by way of a read, a variable, an `if` or a float: a gather.
    fn is_computed(&self, expr: &Expr) -> bool {
        let mut search = Computed { scope: &self.scope, found: false };
        search.visit_expr(expr);
        search.found
    }

    /// A subscript as an `i64`. Its `+`, `-` and `*` take integers of any types.
    fn integer(&mut self, expr: &Expr) -> syn::Result<Value> {
        let expr = unbracketed(expr);
        if let Some(literal) = integer_literal(expr) {
            let Ok(value) = literal.try_into() else {
                bail!(expr, "this literal is too large for an index")
            };
            return Ok(Value::new(Kind::Constant(value), Facts::default(), expr));
        }
        if let Some(number) = name(expr).and_then(|name| self.scope.index(name)) {
            return Ok(index(number, expr));
        }
        match expr {
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                let name = Ident::new("neg", unary.op.span());
                return Ok(self.integer(&unary.expr)?.method(name, vec![], expr));
            }
            Expr::Binary(binary) => match (binary.op, arithmetic(binary.op)) {
                (BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_), Some(operator)) => {
                    return Ok(self.integer(&binary.left)?.binary(
                        operator,
                        self.integer(&binary.right)?,
                        binary,
                    ));
                }
                (BinOp::Div(slash), _) if self.is_linear_in_an_index(&binary.left) => {
                    let (dividend, divisor) =
                        (self.integer(&binary.left)?, self.integer(&binary.right)?);
                    return Ok(dividend.method(
                        Ident::new("div_floor", slash.span),
                        vec![divisor],
                        expr,
                    ));
                }
                _ => {}
            },
            _ => {}
        }
        let value = self.value(expr)?;
        let name = Ident::new("widen", value.extent.start);
        let mut widened = value.method(name, vec![], expr);
        widened.facts = widened.facts.typed();
        Ok(widened)
    }

    fn is_linear_in_an_index(&self, expr: &Expr) -> bool {
        !self.is_computed(expr)
            && variables(expr).iter().any(|name| self.scope.index(name).is_some())
    }
}

/// The search behind [`Checker::is_computed`].
struct Computed<'a> {
    scope: &'a Scope,
    found: bool,
}

impl Visit<'_> for Computed<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        let varies = || variables(expr).iter().any(|name| self.scope.varies(name));
        self.found |= match expr {
            Expr::Index(_) | Expr::If(_) | Expr::Block(_) => varies(),
            Expr::Macro(call) => call.mac.path.is_ident(REDUCTION) && varies(),
            Expr::Cast(cast) => source(&cast.ty).starts_with('f') && varies(),
            _ => name(expr)
                .is_some_and(|name| self.scope.varies(name) && self.scope.index(name).is_none()),
        };
        syn::visit::visit_expr(self, expr);
    }
}
