//! Checks calls: the methods of numbers are traced, and everything else is the user's own code.

use quote::{ToTokens, quote};
use syn::{Expr, ExprCall, ExprMethodCall, Ident};

use super::check::Checker;
use super::tree::{Call, Callee, Facts, Kind, Rust, Term, Value};
use crate::spans::Extent;
use crate::syntax::{bail, is_untyped_integer, name, source, unbracketed};

const NUMBER_TYPES: [&str; 12] =
    ["f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];

impl Checker {
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> syn::Result<Term> {
        let method = &call.method;
        if self.is_number_method(method, call.args.len()) {
            let receiver = self.value(&call.receiver)?;
            if let (true, Some(syn::AngleBracketedGenericArguments { args, .. })) =
                (method == "cast", &call.turbofish)
            {
                return Ok(Term::Traced(receiver.cast(args, call)));
            }
            return self.number_method(receiver, method, &call.args, call);
        }
        let receiver = self.base(&call.receiver)?;
        let arguments = call.args.iter().map(|argument| self.plain_argument(argument));
        let arguments = arguments.collect::<syn::Result<_>>()?;
        let (dot, turbofish) = (&call.dot_token, &call.turbofish);
        let callee = Callee::Method(receiver, quote!(#dot #method #turbofish));
        let brackets = call.paren_token.span.join();
        Ok(self.user_call(Call { callee, arguments, brackets }, method.to_string(), call))
    }

    /// Without an argument, `max` and `min` are the reductions of whole arrays.
    fn is_number_method(&self, method: &Ident, arguments: usize) -> bool {
        self.methods.iter().any(|known| method == known)
            && (arguments > 0 || (method != "max" && method != "min"))
    }

    fn number_method<'a>(
        &mut self,
        receiver: Value,
        method: &Ident,
        arguments: impl IntoIterator<Item = &'a Expr>,
        call: impl ToTokens,
    ) -> syn::Result<Term> {
        let name = if method == "powi" {
            Ident::new("powi_traced", method.span())
        } else {
            method.clone()
        };
        Ok(Term::Traced(receiver.method(name, self.values(arguments)?, call)))
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> syn::Result<Term> {
        if let Some(variable) = name(&call.func).filter(|name| self.scope.find(name).is_some()) {
            bail!(
                variable,
                "`{variable}` is a value of the kernel, not a function; to multiply, write `{variable} * (..)`"
            );
        }
        self.check_misplaced_keyword(call)?;
        let owner = owner(&call.func);
        if let (Some((owner, function)), Some(first)) = (owner, call.args.first()) {
            let is_number = NUMBER_TYPES.iter().any(|ty| owner == ty);
            let rest = call.args.iter().skip(1);
            let is_traced = self.scope.kernel_name(first).is_some();
            if owner == "Complex" && function == "new" {
                let re = self.value(first)?;
                return self.number_method(re, &Ident::new("complex", function.span()), rest, call);
            } else if rest.len() == 0
                && ((is_number && function == "from") || (is_traced && function == "of"))
            {
                return Ok(Term::Traced(self.value(first)?.cast(owner, call)));
            } else if is_number && self.is_number_method(function, rest.len()) {
                let receiver = self.value(first)?;
                return self.number_method(receiver, function, rest, call);
            }
        }
        let arguments = call.args.iter().map(|argument| match owner {
            Some(_) => self.plain_argument(argument),
            None => self.argument(argument),
        });
        let arguments = arguments.collect::<syn::Result<_>>()?;
        let (callee, brackets) =
            (Callee::Function(call.func.clone()), call.paren_token.span.join());
        Ok(self.user_call(Call { callee, arguments, brackets }, source(&call.func), call))
    }

    /// Refuses `wrap(i)` outside a subscript, which would be an unknown function.
    fn check_misplaced_keyword(&self, call: &ExprCall) -> syn::Result<()> {
        let is_index =
            |argument| name(argument).is_some_and(|name| self.scope.index(name).is_some());
        let is_shifted_index = |argument| match unbracketed(argument) {
            Expr::Binary(binary) => is_index(&*binary.left),
            other => is_index(other),
        };
        match super::subscripts::boundary(call) {
            Some((mode, argument)) if is_shifted_index(argument) => bail!(
                call,
                "`{}` needs an axis, so it must be a whole subscript, as in `x[{}]`",
                mode.0,
                source(call)
            ),
            _ => Ok(()),
        }
    }

    /// An argument of a function, which the kernel adapts to the parameter.
    fn argument(&mut self, expr: &Expr) -> syn::Result<Term> {
        if is_untyped_integer(expr) || matches!(unbracketed(expr), Expr::Tuple(_)) {
            return self.plain_argument(expr);
        }
        self.term(expr)
    }

    /// An argument that stays ordinary Rust unless it uses something of the kernel's.
    fn plain_argument(&mut self, expr: &Expr) -> syn::Result<Term> {
        match (self.scope.kernel_name(expr), unbracketed(expr)) {
            (None, _) => Ok(Term::Rust(Rust::Verbatim(expr.to_token_stream()), Extent::of(expr))),
            (Some(_), Expr::Tuple(_)) => {
                bail!(
                    expr,
                    "a kernel cannot pass a tuple to a function; pass each member by itself"
                )
            }
            (Some(_), _) => self.term(expr),
        }
    }

    fn user_call(&mut self, call: Call, name: String, source: impl ToTokens) -> Term {
        let receiver = match &call.callee {
            Callee::Method(receiver, _) => receiver.facts(),
            Callee::Function(_) => Facts::default(),
        };
        let facts =
            call.arguments.iter().fold(receiver, |facts, argument| facts.join(argument.facts()));
        if !facts.delays_calls() {
            return Term::Rust(Rust::Call(Box::new(call)), Extent::of(source));
        }
        self.has_indexed_call = true;
        let facts = Facts { waits: true, ..facts.typed() };
        Term::Traced(Value::new(Kind::Call(Box::new(call), name), facts, source))
    }
}

/// The type and the name in a path such as `f64::sqrt`, unless the path names a module's function.
fn owner(function: &Expr) -> Option<(&Ident, &Ident)> {
    let Expr::Path(path) = unbracketed(function) else { return None };
    let mut names = path.path.segments.iter().rev().map(|segment| &segment.ident);
    let (function, owner) = (names.next()?, names.next()?);
    let is_type = owner.to_string().starts_with(char::is_uppercase)
        || NUMBER_TYPES.iter().any(|ty| owner == ty);
    is_type.then_some((owner, function))
}
