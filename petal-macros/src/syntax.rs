//! Small questions about Rust expressions that all three macros ask.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Expr, ExprLit, Ident, Lit, UnOp};

/// Returns an error that underlines `$tokens`, with a message formatted from the rest.
macro_rules! bail {
    ($tokens:expr, $($message:tt)*) => {
        return Err(syn::Error::new_spanned(&$tokens, format!($($message)*)))
    };
}
pub(crate) use bail;

/// The expression inside any brackets, and inside the invisible ones of `macro_rules!`.
pub(crate) fn unbracketed(mut expr: &Expr) -> &Expr {
    loop {
        expr = match expr {
            Expr::Paren(inner) => &inner.expr,
            Expr::Group(inner) => &inner.expr,
            _ => return expr,
        };
    }
}

/// The name, if the expression is just one.
pub(crate) fn name(expr: &Expr) -> Option<&Ident> {
    match unbracketed(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// The value, if the expression is an integer literal or the negative of one.
pub(crate) fn integer_literal(expr: &Expr) -> Option<i128> {
    match unbracketed(expr) {
        Expr::Lit(ExprLit { lit: Lit::Int(literal), .. }) => literal.base10_parse().ok(),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
            integer_literal(&unary.expr)?.checked_neg()
        }
        _ => None,
    }
}

/// Whether the expression is arithmetic on integer literals without suffixes, so has no type yet.
pub(crate) fn is_untyped_integer(expr: &Expr) -> bool {
    match unbracketed(expr) {
        Expr::Lit(ExprLit { lit: Lit::Int(literal), .. }) => literal.suffix().is_empty(),
        Expr::Unary(unary) => is_untyped_integer(&unary.expr),
        Expr::Binary(binary) => {
            is_untyped_integer(&binary.left) && is_untyped_integer(&binary.right)
        }
        _ => false,
    }
}

/// An `i128` with the value of an integer expression of any type.
pub(crate) fn widened(runtime: &TokenStream, expr: &Expr) -> TokenStream {
    let expr = unbracketed(expr);
    // Left to itself, a literal would become an `i32`.
    if is_untyped_integer(expr) { quote!(#expr) } else { quote!(#runtime::wide(#expr)) }
}

/// Every variable that the tokens may use: each identifier that is not a field, a method or part
/// of a path. Looking at tokens finds those in macro calls too.
pub(crate) fn variables(tokens: impl ToTokens) -> Vec<Ident> {
    let mut found = Vec::new();
    collect_variables(tokens.into_token_stream(), &mut found);
    found
}

fn collect_variables(tokens: TokenStream, found: &mut Vec<Ident>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    for (at, token) in tokens.iter().enumerate() {
        let before =
            |distance: usize, symbol| is_punct(tokens.get(at.wrapping_sub(distance)), symbol);
        let is_member = before(1, '.') && !before(2, '.');
        let is_qualified = (before(1, ':') && before(2, ':')) || is_punct(tokens.get(at + 1), ':');
        match token {
            // A macro with an arrow, such as `transform!`, has names of its own.
            TokenTree::Group(group) if before(1, '!') && has_arrow(group) => {}
            TokenTree::Group(group) => collect_variables(group.stream(), found),
            TokenTree::Ident(ident) if !is_member && !is_qualified => found.push(ident.clone()),
            _ => {}
        }
    }
}

fn has_arrow(group: &Group) -> bool {
    group.delimiter() == Delimiter::Parenthesis
        && find_arrow(&Vec::from_iter(group.stream())).is_some()
}

/// Where the first `=>` starts.
pub(crate) fn find_arrow(tokens: &[TokenTree]) -> Option<usize> {
    tokens.windows(2).position(|pair| is_punct(pair.first(), '=') && is_punct(pair.last(), '>'))
}

/// Whether there is a token, and it is this punctuation.
pub(crate) fn is_punct(token: Option<&TokenTree>, symbol: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == symbol)
}

/// The tokens as the user would write them, for a message.
pub(crate) fn source(tokens: impl ToTokens) -> String {
    let text = tokens.into_token_stream().to_string();
    let text = text.strip_prefix("- ").map_or(text.clone(), |operand| format!("-{operand}"));
    text.replace(" [", "[").replace(" . ", ".").replace(" :: ", "::").replace(" ,", ",")
}
