//! Expressions on ranges, shapes and transformations: JSON in, the value in normal form out.

use petal::prelude::*;
use serde_json::{Value as Json, json};

use crate::literals::{
    Reader, count, integer, optional, parts, range_json, shape_json, transformation_json,
};

/// The value of `expression`, or `None` if it is not of this kind.
pub fn evaluate(reader: &mut Reader, expression: &Json) -> Option<Json> {
    let value = match parts(expression) {
        ("range", [range]) => Ok(range_json(&reader.range(range))),
        ("range_intersection", [a, b]) => {
            Ok(range_json(&reader.range(a).intersection(&reader.range(b))))
        }
        ("range_fuse", ranges) => {
            Ok(range_json(&Range::fuse_all(ranges.iter().map(|range| reader.range(range)))))
        }
        ("range_split", [range, position]) => {
            let range = reader.range(range);
            let halves =
                optional(position, integer).map_or(Ok(range.split()), |p| range.split_at(p));
            halves.map(|(low, high)| json!([range_json(&low), range_json(&high)]))
        }
        ("subrange", [a, b]) => Ok(json!(reader.range(a).is_subrange_of(&reader.range(b)))),
        ("range_difference", [a, b]) => {
            let pieces = reader.range(a).difference(&reader.range(b));
            pieces.map(|pieces| sorted(pieces.into_iter().flatten()))
        }
        ("shape_intersection", [a, b]) => {
            reader.shape(a).intersection(&reader.shape(b)).map(|shape| shape_json(&shape))
        }
        ("shape_fuse", list) => {
            Shape::fuse_all(&shapes(reader, list)).map(|hull| shape_json(&hull))
        }
        ("shape_split", [shape, axis, position]) => {
            let (shape, axis) = (reader.shape(shape), count(axis));
            let halves =
                optional(position, integer).map_or(shape.split(axis), |p| shape.split_at(axis, p));
            halves.map(|(low, high)| json!([shape_json(&low), shape_json(&high)]))
        }
        ("subshape", [a, b]) => reader.shape(a).is_subshape_of(&reader.shape(b)).map(Json::from),
        ("shape_difference", [a, b]) => {
            let pieces = reader.shape(a).difference(&reader.shape(b));
            pieces.map(|pieces| sorted(pieces.iter().flatten().map(|point| point.to_vec())))
        }
        ("subdivide", list) => Shape::subdivide(&shapes(reader, list)).map(|pieces| {
            sorted(pieces.iter().flat_map(|(piece, mask)| {
                let mask = mask.to_u64().expect("cases have few inputs").cast_signed();
                piece.iter().map(move |point| [&point[..], &[mask]].concat())
            }))
        }),
        ("transform_shape", [map, shape]) => {
            let image = transformation(reader, map).apply_to_shape(&reader.shape(shape));
            image.map(|shape| shape_json(&shape))
        }
        ("transform" | "invert" | "compose", _) => {
            Ok(transformation_json(&transformation(reader, expression)))
        }
        _ => return None,
    };
    Some(reader.note(value).unwrap_or_default())
}

fn transformation(reader: &mut Reader, expression: &Json) -> Transformation {
    let result = match parts(expression) {
        ("transform", [literal]) => Ok(reader.transformation(literal)),
        ("invert", [operand]) => transformation(reader, operand).invert(),
        ("compose", [others @ .., first]) => {
            let others: Vec<_> = others.iter().map(|other| transformation(reader, other)).collect();
            let first = transformation(reader, first);
            others.iter().try_rfold(first, |so_far, next| next.compose(&so_far))
        }
        _ => panic!("unknown transformation {expression}"),
    };
    reader.note(result).unwrap_or_default()
}

fn shapes(reader: &mut Reader, list: &[Json]) -> Vec<Shape> {
    list.iter().map(|shape| reader.shape(shape)).collect()
}

/// Keeps duplicates, so that overlapping pieces fail.
fn sorted<T: Ord + Into<Json>>(items: impl Iterator<Item = T>) -> Json {
    let mut items: Vec<T> = items.collect();
    items.sort();
    items.into()
}
