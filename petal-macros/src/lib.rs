//! The procedural macros of Petal. Use them through the `petal` crate.
//!
//! Each macro parses its tokens, checks them, and expands to calls into the runtime. Its input
//! starts with the path of the `petal` crate, which a `macro_rules!` wrapper supplies as `$crate`,
//! so expansions work whatever the user calls the dependency. A mistake expands to one
//! `compile_error!` on the user's own tokens, and nothing here panics.

#[cfg(test)]
mod fuzz;
mod items;
mod kernel;
mod linear;
mod shape;
mod spans;
mod syntax;
mod transform;

use proc_macro2::TokenStream;
use quote::quote;

/// The implementation of `petal::shape!`.
#[proc_macro]
pub fn shape(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    run(input, shape::expand)
}

/// The implementation of `petal::transform!`.
#[proc_macro]
pub fn transform(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    run(input, transform::expand)
}

/// The implementation of `petal::lazy_kernel!`.
#[proc_macro]
pub fn lazy_kernel(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    run(input, kernel::expand)
}

/// Calls `expand` with the path of the runtime's support module and the user's tokens.
fn run(
    input: proc_macro::TokenStream,
    expand: fn(&TokenStream, TokenStream) -> syn::Result<TokenStream>,
) -> proc_macro::TokenStream {
    let mut tokens = TokenStream::from(input).into_iter();
    let petal = tokens.next();
    let expansion = expand(&quote!(#petal::__private), tokens.collect());
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
