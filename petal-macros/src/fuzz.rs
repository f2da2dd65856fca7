//! Damaged inputs expand to an expression or to an error: no panic, and no hang.
//!
//! `PETAL_TRIALS` sets how many are tried for each example.

use std::panic;

use fastrand::Rng;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

type Expand = fn(TokenStream) -> syn::Result<TokenStream>;

const SHAPE: Expand = |input| crate::shape::expand(&quote!(runtime), input);
const TRANSFORM: Expand = |input| crate::transform::expand(&quote!(runtime), input);
const KERNEL: Expand =
    |input| crate::kernel::expand(&quote!(runtime), quote!([sqrt powi max min cast] (#input)));

const EXAMPLES: &[(Expand, &str)] = &[
    (SHAPE, "~ 0 n 2 ~ 1 (n - 1)"),
    (SHAPE, "~ 1, n - 1 ~* ranges ~ 7 1 (-2)"),
    (SHAPE, "~ size_of::<T>() x.len() as i64 ~ a[0]"),
    (TRANSFORM, "i j => (2 * i + 1) (j / 2)"),
    (TRANSFORM, "1 j, (n) => -(j - k) * 3, 4"),
    (KERNEL, "a * x + y.sqrt() - params.dt as f32"),
    (KERNEL, "i j => sum(p q in window => w[p, q] * u[i + p, 2 * j - q])"),
    (KERNEL, "i j in shape => c[wrap(i - 1), j / 2] + table[key[i], clamp(j + n)]"),
    (KERNEL, "i => argmin(c => max(d => (x[i, d] - m[c, 0]).powi(2).max(0.5)))"),
    (
        KERNEL,
        "i => { let (a, b): (f64, _) = (u[i], f(v[i])); (a, if !c && i > 0 { b } else { -a }) }",
    ),
];

const SPARE: &str = r#"
    ~ * + - / % , ; : :: . .. ..= => -> = == < > << >> & && | || ! ? # $ @ ^ _ 'a () [] {} (,) (i, i)
    0 1 9223372036854775807 9223372036854775808 340282366920938463463374607431768211456 0x7f 1u8
    1f32 1e999 0.0 0.0.0 1xyz 'c' "text" b'b' true é r#in r#i i j in as let if else mut ref self Self
    crate move unsafe return const sum all wrap mirror f64 usize PI shape! #[a] ::<u8>
"#;

/// Inserts, removes, repeats or brackets some tokens, here or in a group.
fn damage(input: TokenStream, spare: &[TokenTree], dice: &mut Rng) -> TokenStream {
    let mut tokens = Vec::from_iter(input);
    let start = dice.usize(..=tokens.len());
    let span = start..tokens.len().min(start + dice.usize(1..4));
    let is_group = |&at: &usize| matches!(tokens[at], TokenTree::Group(_));
    let inner = dice.choice(Vec::from_iter((0..tokens.len()).filter(is_group)));
    if let Some(TokenTree::Group(group)) = inner.filter(|_| dice.bool()).map(|at| &mut tokens[at]) {
        *group = Group::new(group.delimiter(), damage(group.stream(), spare, dice));
        return TokenStream::from_iter(tokens);
    }
    let (old, new) = (tokens[span.clone()].to_vec(), dice.choice(spare).unwrap().clone());
    let replacement = match dice.u8(..6) {
        0 => vec![],
        1 => [&old[..], &old].concat(),
        2 => [vec![new], old].concat(),
        3 => {
            use Delimiter::*;
            let delimiter = dice.choice([Parenthesis, Bracket, Brace, None]).unwrap();
            vec![Group::new(delimiter, TokenStream::from_iter(old)).into()]
        }
        _ => [new].into_iter().chain(old.into_iter().skip(1)).collect(),
    };
    tokens.splice(span, replacement);
    TokenStream::from_iter(tokens)
}

#[test]
fn damaged_inputs_never_panic() {
    let trials = std::env::var("PETAL_TRIALS").map_or(500, |it| it.parse().unwrap());
    let tokens = |text: &str| text.parse::<TokenStream>().unwrap();
    let examples = EXAMPLES.iter().flat_map(|(_, text)| tokens(text));
    let spare = Vec::from_iter(tokens(SPARE).into_iter().chain(examples));
    let (mut dice, mut failures) = (Rng::with_seed(1), Vec::new());
    for &(expand, example) in EXAMPLES {
        expand(tokens(example)).expect(example);
        for _ in 0..trials {
            let input =
                (0..dice.u8(1..4)).fold(tokens(example), |it, _| damage(it, &spare, &mut dice));
            let check = || {
                let expansion =
                    expand(input.clone()).unwrap_or_else(syn::Error::into_compile_error);
                syn::parse2::<syn::Block>(quote!({ #expansion })).is_ok()
            };
            if !panic::catch_unwind(panic::AssertUnwindSafe(check)).unwrap_or(false) {
                failures.push(input.to_string());
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn nesting_does_not_multiply_the_work() {
    let nested = [
        (SHAPE, "~ @", "(1 + @)"),
        (TRANSFORM, "i => @", "(n * (@ + m))"),
        (TRANSFORM, "i => @", "((@ - 1) / 2)"),
        (KERNEL, "i in s => @", "x[@]"),
        (KERNEL, "i in s => x[@]", "(n * (@ + m))"),
        (KERNEL, "i in s => @", "x[k[i] + @]"),
        (KERNEL, "i in s => @", "f(@).max(2)"),
        (KERNEL, "i in s => @", "if c { @ } else { 0 }"),
        (KERNEL, "i in s => @", "{ let a = @; a + a }"),
    ];
    for (expand, whole, layer) in nested {
        let size = |depth| {
            let text = (0..depth).fold(whole.to_owned(), |text, _| text.replace('@', layer));
            expand(text.replace('@', "i").parse().unwrap()).expect(layer).to_string().len()
        };
        assert!(size(24) < 20 * size(6), "{layer}");
    }
}
