//! `transform!`: `inputs => outputs` in, a call of `transformation` out.
//!
//! Linearity is proved here. The coefficients are Rust expressions, so the runtime works them out.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Expr, Ident};

use crate::items::{self, Item};
use crate::linear::Linear;
use crate::syntax::{
    bail, find_arrow, integer_literal, is_punct, name, source, unbracketed, variables, widened,
};

/// One of the items before the arrow.
struct Input {
    name: Option<Ident>,
    /// An integer, or an `Option` of one.
    constraint: Option<Expr>,
}

pub(crate) fn expand(runtime: &TokenStream, input: TokenStream) -> syn::Result<TokenStream> {
    let tokens: Vec<TokenTree> = input.into_iter().collect();
    let Some(arrow) = find_arrow(&tokens) else {
        let message = "expected `inputs => outputs`, as in `transform!(i j => j i)`";
        return Err(syn::Error::new(Span::call_site(), message));
    };
    let inputs = parse_inputs(&tokens[..arrow])?;
    let names: Vec<Ident> = inputs.iter().filter_map(|input| input.name.clone()).collect();
    check_inputs(&inputs, &names)?;

    let items = items::split(&tokens[arrow + 2..], &names)?;
    let outputs = items.iter().flatten().map(Item::parse).collect::<syn::Result<Vec<Expr>>>()?;
    let terms = check_outputs(&outputs, &names)?;

    let constraints = inputs.iter().map(|input| match &input.constraint {
        None => quote!(::core::option::Option::None),
        Some(literal) if integer_literal(literal).is_some() => {
            let value = widened(runtime, literal);
            quote!(::core::option::Option::Some(#value))
        }
        Some(constraint) => quote!(#runtime::constraint(#constraint)),
    });
    let terms = terms.iter().map(|term| expand_term(runtime, term, &inputs));
    Ok(quote!(#runtime::transformation([#(#constraints),*], [#(#terms),*])))
}

fn parse_inputs(tokens: &[TokenTree]) -> syn::Result<Vec<Input>> {
    let mut inputs = Vec::new();
    let mut rest = tokens;
    while !rest.is_empty() {
        let length = if is_punct(rest.first(), '-') { rest.len().min(2) } else { 1 };
        let (tokens, after) = rest.split_at(length);
        inputs.push(parse_input(quote!(#(#tokens)*))?);
        rest = &after[usize::from(is_punct(after.first(), ','))..];
    }
    Ok(inputs)
}

fn parse_input(tokens: TokenStream) -> syn::Result<Input> {
    let Ok(expr) = syn::parse2::<Expr>(tokens.clone()) else {
        bail!(
            tokens,
            "an input is a name, an integer, or an integer expression in brackets; \
             arithmetic on indices goes after the `=>`"
        );
    };
    Ok(match unbracketed(&expr) {
        Expr::Infer(_) => Input { name: None, constraint: None },
        Expr::Assign(assign) if name(&assign.left).is_some() => {
            Input { name: name(&assign.left).cloned(), constraint: Some((*assign.right).clone()) }
        }
        _ if name(&expr).is_some() && !matches!(expr, Expr::Paren(_)) => {
            Input { name: name(&expr).cloned(), constraint: None }
        }
        value => Input { name: None, constraint: Some(value.clone()) },
    })
}

fn check_inputs(inputs: &[Input], names: &[Ident]) -> syn::Result<()> {
    for (at, name) in names.iter().enumerate() {
        if names[..at].contains(name) {
            bail!(name, "the input `{name}` appears twice; give each axis a name of its own");
        }
    }
    for constraint in inputs.iter().filter_map(|input| input.constraint.as_ref()) {
        if let Some(index) = variables(constraint).into_iter().find(|name| names.contains(name)) {
            bail!(
                index,
                "an input cannot depend on `{index}`; arithmetic on it goes after the `=>`"
            );
        }
    }
    Ok(())
}

fn check_outputs<'a>(outputs: &'a [Expr], names: &[Ident]) -> syn::Result<Vec<Linear<'a>>> {
    let mut used: Vec<&Ident> = Vec::new();
    let mut terms = Vec::new();
    for output in outputs {
        let term = Linear::of(output, &|name| names.contains(name), "")?;
        if let [index, ref others @ ..] = term.indices()[..] {
            if let Some(other) = others.iter().find(|&&other| other != index) {
                bail!(
                    output,
                    "`{}` mixes the indices `{index}` and `{other}`, but an output can use only \
                     one; separate two outputs with a comma, or add indices in `lazy_kernel!`",
                    source(unbracketed(output))
                );
            }
            if used.contains(&index) {
                bail!(
                    index,
                    "`{index}` already feeds another output; to read a diagonal, write \
                     `lazy_kernel!(i => a[i, i])`"
                );
            }
            used.push(index);
        }
        terms.push(term);
    }
    Ok(terms)
}

fn expand_term(runtime: &TokenStream, term: &Linear, inputs: &[Input]) -> TokenStream {
    let expand = |term| expand_term(runtime, term, inputs);
    let (receiver, method, argument) = match term {
        Linear::Index(index) => {
            let axis = inputs.iter().position(|input| input.name.as_ref() == Some(index));
            return quote!(#runtime::Term::input(#axis));
        }
        Linear::Constant(value) => {
            let value = widened(runtime, value);
            return quote!(#runtime::Term::constant(#value));
        }
        Linear::Negated(term) => (term, quote!(times), quote!(-1)),
        Linear::Sum(left, right) => (left, quote!(plus), expand(right)),
        Linear::Product(term, factor) => (term, quote!(times), widened(runtime, factor)),
        Linear::Quotient(term, divisor) => (term, quote!(over), widened(runtime, divisor)),
    };
    let receiver = expand(receiver);
    quote!(#receiver.#method(#argument))
}
