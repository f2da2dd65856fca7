//! Ranges, shapes and transformations: JSON in, Petal's values out, and back.
//!
//! A range is `[start, end, step]` and a shape a list of ranges. A transformation is
//! `{"in": [constraint or null, ..], "out": [[axis or null, scaling, offset], ..]}`, where a
//! fraction is `[numerator, denominator]`.

use petal::{Output, prelude::*};
use serde_json::{Value as Json, json};

/// Notes Petal's errors and reads on, so that a malformed case panics even if it also fails.
#[derive(Default)]
pub struct Reader {
    pub has_failed: bool,
}

impl Reader {
    /// The value of a step that succeeded.
    pub fn note<T, E>(&mut self, result: Result<T, E>) -> Option<T> {
        self.has_failed |= result.is_err();
        result.ok()
    }

    pub fn range(&mut self, json: &Json) -> Range {
        let [start, end, step] = [0, 1, 2].map(|place| integer(&json[place]));
        self.note(Range::new(start, end, step)).unwrap_or(Range::EMPTY)
    }

    pub fn shape(&mut self, json: &Json) -> Shape {
        list(json).iter().map(|range| self.range(range)).collect()
    }

    pub fn transformation(&mut self, json: &Json) -> Transformation {
        let fraction = |json: &Json| Rational::new_raw(integer(&json[0]), integer(&json[1]));
        let constraints = list(&json["in"]).iter().map(|input| optional(input, integer));
        let outputs = list(&json["out"]).iter().map(|output| Output {
            source: optional(&output[0], count),
            scaling: fraction(&output[1]),
            offset: fraction(&output[2]),
        });
        self.note(Transformation::new(constraints, outputs)).unwrap_or_default()
    }
}

pub fn list(json: &Json) -> &[Json] {
    json.as_array().unwrap_or_else(|| panic!("{json} is not a list"))
}

pub fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_else(|| panic!("{json} is not a name"))
}

pub fn integer(json: &Json) -> i64 {
    json.as_i64().unwrap_or_else(|| panic!("{json} is not an integer"))
}

pub fn count(json: &Json) -> usize {
    integer(json).try_into().expect("counts are not negative")
}

pub fn counts(json: &Json) -> Vec<usize> {
    list(json).iter().map(count).collect()
}

pub fn optional<T>(json: &Json, read: fn(&Json) -> T) -> Option<T> {
    (!json.is_null()).then(|| read(json))
}

/// The name of an expression, and what follows it.
pub fn parts(expression: &Json) -> (&str, &[Json]) {
    (text(&expression[0]), &list(expression)[1..])
}

pub fn range_json(range: &Range) -> Json {
    json!([range.start().unwrap_or(0), range.end().unwrap_or(0), range.step().unwrap_or(1)])
}

pub fn shape_json(shape: &Shape) -> Json {
    shape.ranges().iter().map(range_json).collect()
}

pub fn transformation_json(transformation: &Transformation) -> Json {
    let output = |Output { source, scaling, offset }: &Output| {
        json!([source, scaling.into_raw(), offset.into_raw()])
    };
    let outputs: Json = transformation.outputs().iter().map(output).collect();
    json!({"in": transformation.input_mask(), "out": outputs})
}
