//! Array expressions: JSON in, a lazy array out.
//!
//! An expression yields a list of arrays, and as an operand stands for the first.

use std::collections::HashMap;

use petal::{PerAxis, prelude::*};
use serde_json::Value as Json;

use crate::literals::{Reader, count, counts, integer, list, parts, text};

type Lazy = LazyArray<i64>;

/// How the functions of `map` and `reduce` are given to Petal. Each case runs in both ways.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// As operators, built-in reductions and functions of lazy arrays.
    Compiled,
    Closures,
}

pub fn build(reader: &mut Reader, expression: &Json, spelling: Spelling) -> Lazy {
    Builder { reader, spelling, names: HashMap::new() }.first(expression)
}

struct Builder<'a> {
    reader: &'a mut Reader,
    spelling: Spelling,
    names: HashMap<&'a str, Lazy>,
}

impl<'a> Builder<'a> {
    fn first(&mut self, expression: &'a Json) -> Lazy {
        self.all(expression).swap_remove(0)
    }

    fn each(&mut self, expressions: &'a [Json]) -> Vec<Lazy> {
        expressions.iter().map(|expression| self.first(expression)).collect()
    }

    fn all(&mut self, expression: &'a Json) -> Vec<Lazy> {
        let arrays = match parts(expression) {
            ("let", [names, bound, body]) => {
                let arrays = self.all(bound);
                self.names.extend(list(names).iter().map(text).zip(arrays));
                self.all(body)
            }
            ("map", [function, operands @ ..]) => match (self.spelling, self.each(operands)) {
                (Spelling::Compiled, operands) => map_compiled(text(function), &operands),
                (Spelling::Closures, operands) => map_closure(text(function), &operands),
            },
            ("broadcast", operands) => broadcast(self.each(operands)),
            ("reduce", [function, operands @ ..]) => self.reduce(1, text(function), operands),
            ("multireduce", [times, function, operands @ ..]) => {
                self.reduce(count(times), text(function), operands)
            }
            _ => vec![self.single(expression)],
        };
        self.reader.has_failed |= arrays.iter().any(|array| array.check().is_err());
        arrays
    }

    fn single(&mut self, expression: &'a Json) -> Lazy {
        match parts(expression) {
            ("array", [shape, data]) => {
                let elements: Vec<i64> = list(data).iter().map(integer).collect();
                lazy(elements).rearrange(self.reader.shape(shape))
            }
            ("index", [shape, axis]) => indices(self.reader.shape(shape), count(axis)),
            ("var", [name]) => self.names[text(name)].clone(),
            ("reshape", [modifiers, x]) => self.first(x).reshape(self.modifiers(list(modifiers))),
            ("fuse", operands) => fuse(self.each(operands)),
            ("overwrite", operands) => overwrite(self.each(operands)),
            ("stack", [axis, operands @ ..]) => stack(count(axis), self.each(operands)),
            ("slice", [index, axis, x]) => self.first(x).slice(count(axis), integer(index)),
            ("slices", [range, axis, x]) => {
                self.first(x).slices(count(axis), self.reader.range(range))
            }
            ("drop", [axes, x]) => self.first(x).drop_axes(counts(axes)),
            ("sort", [order, x]) => match (text(order), self.spelling) {
                ("lt", Spelling::Compiled) => self.first(x).sort(),
                ("gt", Spelling::Compiled) => self.first(x).sort().reverse(0),
                ("lt", Spelling::Closures) => self.first(x).sort_by(|a, b| a.cmp(&b)),
                ("gt", Spelling::Closures) => self.first(x).sort_by(|a, b| a > b),
                _ => panic!("unknown order {order}"),
            },
            _ => panic!("unknown operation {expression}"),
        }
    }

    fn modifiers(&mut self, modifiers: &[Json]) -> Vec<Reshaper> {
        let per_axis = |json: &Json| match json.is_array() {
            true => PerAxis::from(counts(json)),
            false => PerAxis::from(count(json)),
        };
        let modifier = |modifier| match parts(modifier) {
            ("axes", [active]) => Reshaper::new(count(active)),
            ("transform", [literal]) => Reshaper::new(self.reader.transformation(literal)),
            ("shape", [literal]) => Reshaper::new(self.reader.shape(literal)),
            ("fn", returned) => {
                let returned = self.modifiers(returned);
                Reshaper::new(move |_: &Shape| returned.clone())
            }
            ("collapse", []) => collapse(),
            ("flatten", []) => flatten(),
            ("permute", [axes]) => permute(counts(axes)),
            ("peel", [lower, upper, strides]) => Reshaper::new(
                peel(per_axis(lower)).upper(per_axis(upper)).strides(per_axis(strides)),
            ),
            _ => panic!("unknown modifier {modifier}"),
        };
        modifiers.iter().map(modifier).collect()
    }

    fn reduce(&mut self, times: usize, function: &str, operands: &'a [Json]) -> Vec<Lazy> {
        match (function, &self.each(operands)[..], self.spelling) {
            ("argmax", [values, places], Spelling::Closures) => {
                let greater =
                    |low: (i64, i64), high: (i64, i64)| if low.0 > high.0 { low } else { high };
                let (value, place) = zip((values, places)).multireduce(times, greater).unzip();
                vec![value, place]
            }
            ("argmax", [values, places], Spelling::Compiled) => {
                let greater = |low: [Lazy; 2], high: [Lazy; 2]| {
                    [0, 1].map(|part| select(low[0].gt(&high[0]), &low[part], &high[part]))
                };
                (0..times)
                    .fold(broadcast([values, places]), |pair, _| tree_reduce(pair, greater))
                    .into()
            }
            (_, [x], Spelling::Closures) => vec![x.multireduce(times, binary(function))],
            (_, [x], Spelling::Compiled) => {
                let combine = binary_compiled(function);
                vec![(0..times).fold(x.clone(), |x, _| match function {
                    "min" => x.min_axis(0),
                    "max" => x.max_axis(0),
                    // An empty sum is 0, where a reduction without an initial value fails.
                    "add" if x.try_shape().is_ok_and(|shape| !shape.is_empty()) => x.sum_axis(0),
                    _ => x.tree_reduce(|low, high| combine(&low, &high)),
                })]
            }
            (_, operands, _) => panic!("cannot reduce {} arrays by {function}", operands.len()),
        }
    }
}

/// Composes two maps `x -> a x + b` modulo 7, each coded as one integer: associative, but not
/// commutative. It is written once for numbers and for lazy arrays.
macro_rules! affine {
    ($left:expr, $right:expr) => {{
        let [(a, b), (c, d)] =
            [$left, $right].map(|v| (1 + v.div_euclid(7).rem_euclid(6), v.rem_euclid(7)));
        7 * (a * &c % 7 - 1) + (c * b + d) % 7
    }};
}

fn binary(function: &str) -> fn(i64, i64) -> i64 {
    match function {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        "min" => i64::min,
        "max" => i64::max,
        "affine" => |a, b| affine!(a, b),
        _ => panic!("unknown function {function} of two arguments"),
    }
}

fn binary_compiled(function: &str) -> fn(&Lazy, &Lazy) -> Lazy {
    match function {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        "min" => |a, b| a.minimum(b),
        "max" => |a, b| a.maximum(b),
        "affine" => |a, b| affine!(a, b),
        _ => panic!("unknown function {function} of two arguments"),
    }
}

fn map_compiled(function: &str, operands: &[Lazy]) -> Vec<Lazy> {
    match (function, operands) {
        ("neg", [a]) => vec![-a],
        ("abs", [a]) => vec![a.abs()],
        ("minmax", [a, b]) => vec![a.minimum(b), a.maximum(b)],
        (_, [a, b]) => vec![binary_compiled(function)(a, b)],
        ("select", [a, b, c]) => vec![select(a.gt(0), b, c)],
        _ => panic!("unknown function {function} of {} arguments", operands.len()),
    }
}

fn map_closure(function: &str, operands: &[Lazy]) -> Vec<Lazy> {
    match (function, operands) {
        ("neg", [a]) => vec![a.map(|a| -a)],
        ("abs", [a]) => vec![a.map(i64::abs)],
        ("minmax", [a, b]) => {
            let (least, greatest) = zip((a, b)).map(|(a, b)| (a.min(b), a.max(b))).unzip();
            vec![least, greatest]
        }
        (_, [a, b]) => {
            let function = binary(function);
            vec![zip((a, b)).map(move |(a, b)| function(a, b))]
        }
        ("select", [a, b, c]) => vec![zip((a, b, c)).map(|(a, b, c)| if a > 0 { b } else { c })],
        _ => panic!("unknown function {function} of {} arguments", operands.len()),
    }
}
