//! Cuts the tokens of `shape!` and `transform!` into items, which spaces or commas separate.
//!
//! Rust's parser cannot do this, because it would read `j (i + 1)` as a call. An item is operands
//! joined by operators. A bracket continues an operand only if it is empty or touches it.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, TokenStreamExt};
use syn::{Expr, Ident};

use crate::syntax::{bail, is_punct};

/// One number, index or output.
pub(crate) struct Item<'a> {
    /// Never empty.
    pub tokens: &'a [TokenTree],
    /// Where in `tokens` the last binary operator outside brackets starts.
    pub operator: Option<usize>,
}

impl Item<'_> {
    pub(crate) fn parse(&self) -> syn::Result<Expr> {
        syn::parse2(self.to_token_stream())
    }

    /// Whether the operator is a minus that hugs its right operand alone, as in `5 -1`.
    pub(crate) fn looks_like_two(&self) -> bool {
        self.operator.is_some_and(|at| {
            let [left, minus, right] = [at - 1, at, at + 1].map(|at| &self.tokens[at]);
            is_punct(Some(minus), '-') && !touches(left, minus) && touches(minus, right)
        })
    }
}

impl ToTokens for Item<'_> {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.append_all(self.tokens);
    }
}

/// The items of each stretch between commas. A name in `indices` is never called.
pub(crate) fn split<'a>(
    tokens: &'a [TokenTree],
    indices: &[Ident],
) -> syn::Result<Vec<Vec<Item<'a>>>> {
    let mut scanner = Scanner { tokens, at: 0, indices };
    let mut stretches = Vec::new();
    while scanner.peek().is_some() {
        let mut items = vec![scanner.item()?];
        while scanner.peek().is_some() && !scanner.eat(',') {
            items.push(scanner.item()?);
        }
        stretches.push(items);
    }
    Ok(stretches)
}

fn touches(left: &TokenTree, right: &TokenTree) -> bool {
    let place = |span: proc_macro::Span| (span.line(), span.column());
    // Only the compiler knows where tokens lie.
    proc_macro::is_available()
        && place(left.span().unwrap().end()) == place(right.span().unwrap().start())
}

struct Scanner<'a, 'i> {
    tokens: &'a [TokenTree],
    at: usize,
    indices: &'i [Ident],
}

impl<'a> Scanner<'a, '_> {
    fn peek(&self) -> Option<&'a TokenTree> {
        self.tokens.get(self.at)
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.eat_all(&[symbol])
    }

    fn eat_all(&mut self, symbols: &[char]) -> bool {
        let found = (self.at..).zip(symbols).all(|(at, &s)| is_punct(self.tokens.get(at), s));
        self.at += if found { symbols.len() } else { 0 };
        found
    }

    fn item(&mut self) -> syn::Result<Item<'a>> {
        let start = self.at;
        let mut operator = None;
        loop {
            self.operand()?;
            let at = self.at;
            let single = "+-*/%&|^".chars().any(|symbol| self.eat(symbol));
            if !(single || self.eat_all(&['<', '<']) || self.eat_all(&['>', '>'])) {
                return Ok(Item { tokens: &self.tokens[start..self.at], operator });
            }
            operator = Some(at - start);
        }
    }

    fn operand(&mut self) -> syn::Result<()> {
        while "-*&!".chars().any(|symbol| self.eat(symbol)) {}
        self.eat_all(&[':', ':']);
        self.word()?;
        while self.suffix()? {}
        Ok(())
    }

    /// Takes a name, a literal or a bracket.
    fn word(&mut self) -> syn::Result<()> {
        match self.peek() {
            Some(TokenTree::Punct(punct)) => {
                bail!(punct, "expected a number, a name or brackets, found `{punct}`")
            }
            None => {
                let last = self.tokens.last().map_or_else(Span::call_site, TokenTree::span);
                return Err(syn::Error::new(
                    last,
                    "expected a number, a name or brackets after this",
                ));
            }
            Some(_) => self.at += 1,
        }
        Ok(())
    }

    /// Takes whatever continues an operand, and says whether there was any.
    fn suffix(&mut self) -> syn::Result<bool> {
        let previous = &self.tokens[self.at - 1];
        match self.peek() {
            Some(TokenTree::Group(group)) => {
                let is_callable = match previous {
                    TokenTree::Ident(name) => !self.indices.contains(name) || self.follows_dot(),
                    _ => is_punct(Some(previous), '>'),
                };
                let is_suffix = match group.delimiter() {
                    Delimiter::Bracket => true,
                    Delimiter::Parenthesis => {
                        group.stream().is_empty()
                            || (is_callable && touches(previous, &self.tokens[self.at]))
                    }
                    _ => false,
                };
                self.at += usize::from(is_suffix);
                return Ok(is_suffix);
            }
            Some(TokenTree::Ident(word)) if word == "as" => self.at += 1,
            _ if self.eat('?') => return Ok(true),
            _ if self.eat_all(&[':', ':', '<']) => return self.generic_arguments().map(|()| true),
            range if self.eat_all(&['.', '.']) => {
                bail!(
                    range,
                    "write the bounds of a range side by side, as in `~ 1 10`, without `..`"
                )
            }
            _ if self.eat_all(&[':', ':']) || self.eat('.') || self.eat('!') => {}
            _ => return Ok(false),
        }
        self.word().map(|()| true)
    }

    fn follows_dot(&self) -> bool {
        is_punct(self.tokens.get(self.at.wrapping_sub(2)), '.')
    }

    /// Skips to the `>` that closes a `::<`.
    fn generic_arguments(&mut self) -> syn::Result<()> {
        let opening = &self.tokens[self.at - 1];
        let mut depth = 1;
        while depth > 0 {
            let token = self.peek();
            if token.is_none() {
                bail!(opening, "this `<` is never closed");
            }
            depth += i32::from(is_punct(token, '<')) - i32::from(is_punct(token, '>'));
            self.at += 1;
        }
        Ok(())
    }
}
