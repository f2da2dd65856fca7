//! Places generated tokens where the user's are, so that rustc's errors underline the user's code.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};

/// The first and the last token of some source, between which errors are underlined.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub start: Span,
    pub end: Span,
}

impl Extent {
    pub(crate) fn of(source: impl ToTokens) -> Self {
        let mut spans = source.into_token_stream().into_iter().map(|token| token.span());
        let start = spans.next().unwrap_or_else(Span::call_site);
        Self { start, end: spans.last().unwrap_or(start) }
    }
}

/// A span of this macro that lies where `span` does.
pub(crate) fn own(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

/// `&operand`, spanning `extent`.
pub(crate) fn borrowed(operand: impl ToTokens, extent: Extent) -> TokenStream {
    let operand = quote_spanned!(own(extent.end)=> (#operand));
    quote_spanned!(own(extent.start)=> &#operand)
}
