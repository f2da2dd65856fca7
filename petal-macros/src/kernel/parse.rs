//! Tokens in, a header and a Rust expression out.
//!
//! Two things in a body are not Rust, and are rewritten until they are: `a[i, j]` becomes
//! `a[(i, j)]`, and `sum(k => ..)` becomes the call of a marker macro, which is parsed in its turn.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::{Expr, Ident, Macro};

use crate::syntax::{bail, find_arrow, is_punct};

/// The name of the macro that stands for a reduction.
pub(super) const REDUCTION: &str = "__petal_reduction";

const REDUCTIONS: [&str; 8] = ["sum", "product", "max", "min", "argmax", "argmin", "all", "any"];

/// Words after which brackets start an expression, rather than continue one.
const KEYWORDS: [&str; 9] = ["if", "else", "in", "let", "mut", "match", "while", "return", "as"];

/// A kernel, or the inside of a reduction.
pub(super) struct Source {
    pub indices: Vec<Ident>,
    /// What follows `in`.
    pub shape: Option<Expr>,
    pub body: Expr,
}

pub(super) fn kernel(input: TokenStream) -> syn::Result<Source> {
    let tokens: Vec<TokenTree> = input.into_iter().collect();
    let Some(arrow) = find_arrow(&tokens) else {
        return Ok(Source {
            indices: Vec::new(),
            shape: None,
            body: body(&tokens, Span::call_site())?,
        });
    };
    let header = &tokens[..arrow];
    let is_in = |token: &TokenTree| matches!(token, TokenTree::Ident(word) if word == "in");
    let (names, shape) = header.split_at(header.iter().position(is_in).unwrap_or(header.len()));
    let shape = match shape {
        [] => None,
        [word] => bail!(word, "`in` needs a shape, as in `i j in shape!(~ n ~ n) => ..`"),
        [_, shape @ ..] => Some(syn::parse2(shape.iter().cloned().collect())?),
    };
    let body = body(&tokens[arrow + 2..], tokens[arrow + 1].span())?;
    Ok(Source { indices: indices(names)?, shape, body })
}

/// The name and the inside of a reduction, from its marker.
pub(super) fn reduction(marker: &Macro) -> syn::Result<(Ident, Source)> {
    let tokens: Vec<TokenTree> = marker.tokens.clone().into_iter().collect();
    let [TokenTree::Ident(name), TokenTree::Group(inside)] = &tokens[..] else {
        bail!(marker, "`{REDUCTION}` is reserved for `lazy_kernel!`");
    };
    check_reduction(name, false)?;
    let source = kernel(inside.stream())?;
    if source.indices.is_empty() {
        bail!(inside, "`{name}` needs an index to run over, as in `{name}(k => x[k])`");
    }
    Ok((name.clone(), source))
}

fn indices(tokens: &[TokenTree]) -> syn::Result<Vec<Ident>> {
    let name = |token: &TokenTree| {
        syn::parse2(token.clone().into()).map_err(|_| {
            let message = "expected the name of an index; a kernel starts `i j => ..`, or \
                           `i j in shape => ..` to state the ranges";
            syn::Error::new_spanned(token, message)
        })
    };
    tokens.iter().filter(|token| !is_punct(Some(token), ',')).map(name).collect()
}

/// An expression, or statements that end in one. `before` is blamed if there is nothing.
fn body(tokens: &[TokenTree], before: Span) -> syn::Result<Expr> {
    let tokens = &tokens[..tokens.len() - usize::from(is_punct(tokens.last(), ','))];
    let Some(first) = tokens.first() else {
        let message = "the kernel has no body; write one as in `lazy_kernel!(i => 2.0 * x[i])`";
        return Err(syn::Error::new(before, message));
    };
    let rust = rewrite(tokens)?;
    if tokens.iter().any(|token| is_punct(Some(token), ';')) {
        return syn::parse2(quote_spanned!(first.span()=> { #rust }));
    }
    let expression = |input: syn::parse::ParseStream| {
        let expr: Expr = input.parse()?;
        match input.is_empty() {
            true => Ok(expr),
            false => Err(input.error(
                "a kernel's body is one expression; for several results, write a tuple: `(a, b)`",
            )),
        }
    };
    syn::parse::Parser::parse2(expression, rust)
}

fn rewrite(tokens: &[TokenTree]) -> syn::Result<TokenStream> {
    let mut rust: Vec<TokenTree> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else {
            rust.push(token.clone());
            continue;
        };
        let before = |distance: usize| tokens.get(at.wrapping_sub(distance));
        let inside: Vec<TokenTree> = group.stream().into_iter().collect();
        let stream = match (before(1), group.delimiter()) {
            _ if is_punct(before(1), '!')
                && matches!(before(2), Some(TokenTree::Ident(_)))
                && ends_operand(before(2)) =>
            {
                group.stream()
            }
            (Some(TokenTree::Ident(name)), Delimiter::Parenthesis)
                if find_arrow(&inside).is_some() =>
            {
                check_reduction(name, is_punct(before(2), '.'))?;
                rust.pop();
                let marker = Ident::new(REDUCTION, name.span());
                rust.extend(quote_spanned!(name.span()=> #marker!));
                rust.push(regroup(group, Delimiter::Parenthesis, quote::quote!(#name #group)));
                continue;
            }
            (previous, Delimiter::Bracket) if ends_operand(previous) => {
                if inside.is_empty() || inside.iter().any(|token| is_punct(Some(token), ',')) {
                    regroup(group, Delimiter::Parenthesis, rewrite(&inside)?).into()
                } else {
                    rewrite(&inside)?
                }
            }
            _ => rewrite(&inside)?,
        };
        rust.push(regroup(group, group.delimiter(), stream));
    }
    Ok(rust.into_iter().collect())
}

fn regroup(like: &Group, delimiter: Delimiter, stream: TokenStream) -> TokenTree {
    let mut group = Group::new(delimiter, stream);
    group.set_span(like.span());
    group.into()
}

fn ends_operand(token: Option<&TokenTree>) -> bool {
    match token {
        Some(TokenTree::Ident(word)) => KEYWORDS.iter().all(|keyword| word != keyword),
        Some(TokenTree::Group(_) | TokenTree::Literal(_)) => true,
        other => is_punct(other, '?'),
    }
}

fn check_reduction(name: &Ident, is_method: bool) -> syn::Result<()> {
    if REDUCTIONS.iter().all(|known| name != known) {
        bail!(
            name,
            "there is no reduction `{name}`; the reductions are `{}`",
            REDUCTIONS.join("`, `")
        );
    }
    if is_method {
        bail!(name, "a reduction is not a method: write `{name}(k => x[k])`");
    }
    Ok(())
}
