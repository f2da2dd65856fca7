//! `lazy_kernel!`: a body in Rust's scalar syntax in, code that traces it out.
//!
//! `parse` makes the body valid Rust. `check`, with `calls` and `subscripts`, turns it into the
//! `tree` and refuses what can be refused without types or shapes. `expand` writes the calls on the
//! runtime's `Tracer`.

mod calls;
mod check;
mod expand;
mod parse;
mod scope;
mod subscripts;
mod tree;

use proc_macro2::{TokenStream, TokenTree};

/// The input is the names of the methods of numbers, in brackets, and then the user's tokens.
pub(crate) fn expand(runtime: &TokenStream, input: TokenStream) -> syn::Result<TokenStream> {
    let mut groups = input.into_iter().map(|token| match token {
        TokenTree::Group(group) => group.stream(),
        other => other.into(),
    });
    let methods = groups.next().into_iter().flatten().map(|name| name.to_string()).collect();
    let source = parse::kernel(groups.next().unwrap_or_default())?;
    Ok(expand::kernel(runtime, &check::kernel(&source, methods)?))
}
