//! `shape!`: groups that start with `~` in, a chain of calls on `ShapeLiteral` out.

use proc_macro2::{Spacing, TokenStream, TokenTree};
use quote::quote;
use syn::Expr;

use crate::items::{self, Item};
use crate::spans::{Extent, borrowed};
use crate::syntax::{bail, integer_literal, is_punct, source, unbracketed, widened};

/// What follows one `~`.
enum Group {
    /// `~ start end step`, of which the start and the step may be left out.
    Range { start: Option<Box<Expr>>, end: Box<Expr>, step: Option<Box<Expr>> },
    /// `~*`, and any ready-made ranges.
    Splice(Vec<Expr>),
}

pub(crate) fn expand(runtime: &TokenStream, input: TokenStream) -> syn::Result<TokenStream> {
    let calls = parse(input)?.into_iter().map(|group| match group {
        Group::Range { start, end, step } => {
            let start = start.map_or(quote!(0), |start| widened(runtime, &start));
            let step = step.map_or(quote!(1), |step| widened(runtime, &step));
            let end = widened(runtime, &end);
            quote!(.range(#start, #end, #step))
        }
        Group::Splice(lists) => {
            let lists = lists.iter().map(|list| borrowed(unbracketed(list), Extent::of(list)));
            quote!(#(.splice(#lists))*)
        }
    });
    Ok(quote!(#runtime::ShapeLiteral::new() #(#calls)* .finish()))
}

fn parse(input: TokenStream) -> syn::Result<Vec<Group>> {
    let tokens: Vec<TokenTree> = input.into_iter().collect();
    let groups = tokens.chunk_by(|_, next| !is_punct(Some(next), '~'));
    groups.map(parse_group).collect()
}

fn parse_group(tokens: &[TokenTree]) -> syn::Result<Group> {
    let (tilde, rest) = match tokens {
        [TokenTree::Punct(tilde), rest @ ..] if tilde.as_char() == '~' => (tilde, rest),
        _ => bail!(
            quote!(#(#tokens)*),
            "each axis starts with `~`: `shape!(~ 3 ~ 4)` is 3 by 4, and `shape!(~ 1 9)` is 1 to 8"
        ),
    };
    // With a space before it, the star dereferences.
    if is_punct(rest.first(), '*') && (tilde.spacing() == Spacing::Joint || rest.len() == 1) {
        let lists = items::split(&rest[1..], &[])?;
        return lists
            .iter()
            .flatten()
            .map(Item::parse)
            .collect::<Result<_, _>>()
            .map(Group::Splice);
    }
    let stretches = items::split(rest, &[])?;
    stretches.iter().try_for_each(|items| check_unambiguous(items))?;
    let numbers: Vec<&Item> = stretches.iter().flatten().collect();
    let number = |item: &Item| item.parse().map(Box::new);
    let (start, end, step) = match numbers[..] {
        [] => bail!(tilde, "this `~` needs a length, as in `~ 10`, or bounds, as in `~ 1 10`"),
        [end] => (None, end, None),
        [start, end] => (Some(start), end, None),
        [start, end, step] => (Some(start), end, Some(step)),
        [_, _, _, ref surplus @ ..] => bail!(
            quote!(#(#surplus)*),
            "a range takes at most three numbers, `~ start end step`; start another axis with `~`"
        ),
    };
    let (start, step) = (start.map(number).transpose()?, step.map(number).transpose()?);
    if let Some(step) = step.as_deref().filter(|step| integer_literal(step) == Some(0)) {
        bail!(step, "the step of a range cannot be 0; leave it out for a step of 1");
    }
    Ok(Group::Range { start, end: number(end)?, step })
}

/// Refuses an operator among space-separated items, where it could join two or begin one.
fn check_unambiguous(items: &[Item]) -> syn::Result<()> {
    for (place, item) in items.iter().enumerate() {
        let Some(at) = item.operator.filter(|_| items.len() > 1 || item.looks_like_two()) else {
            continue;
        };
        let reading = |replacement: &str| {
            let mut words: Vec<String> = items.iter().map(source).collect();
            words[place] = replacement.to_owned();
            format!("`~ {}`", words.join(" "))
        };
        let joined = reading(&format!("({})", source(item)));
        let (left, right) = (&item.tokens[..at], &item.tokens[at + 1..]);
        if !is_punct(item.tokens.get(at), '-') {
            bail!(item, "an operator among space-separated numbers needs brackets: write {joined}");
        }
        let (left, right) = (source(quote!(#(#left)*)), source(quote!(#(#right)*)));
        let apart = reading(&format!("{left} (-{right})"));
        bail!(item, "this `-` has two readings: write {joined} to subtract, or {apart} to negate");
    }
    Ok(())
}
