//! Arrays made of several pieces: [`Value`]s in, one fuse of disjoint pieces out.

use std::slice::from_ref;

use super::{Formed, Problem, moves::within, node, require};
use crate::{
    error::{Location, Result},
    graph::{ArrayType, Form, Kind, Piece, Read, Value},
    index::{Affine, Range, Shape, ShapeError},
};

fn fused(pieces: Vec<Piece>, shape: Shape, like: &Value) -> Formed {
    shape.check()?;
    let pieces = pieces.into_iter().filter(|piece| !piece.region.is_empty());
    let normal = pieces.map(|Piece { region, read: Read { input, map } }| Piece {
        read: Read { input, map: map.normalized(&region.dimensions()) },
        region,
    });
    Ok(Form::new(Kind::Fuse(normal.collect()), [ArrayType { shape, dtype: like.dtype() }]))
}

/// The piece of `whole` at the `len` positions of `axis` from `start`.
fn slab(
    whole: &Shape,
    axis: usize,
    start: usize,
    len: usize,
    read: Read,
) -> Result<Piece, Problem> {
    let range = Range::from_parts(start as i64, 1, len)?;
    Ok(Piece { region: Shape::from_dimensions(&whole.dimensions()).with_range(axis, range)?, read })
}

fn read(input: usize, map: Affine) -> Read {
    Read { input: input as u32, map }
}

/// Joins disjoint `parts`, each some indices of the input with that number.
fn joined(verb: &str, values: &[Value], parts: &[(usize, Shape)]) -> Formed {
    let hull = Shape::fuse_all(values.iter().map(Value::shape))?;
    let mut missing = hull.size()?;
    let mut pieces = Vec::with_capacity(parts.len());
    for (input, part) in parts.iter().filter(|(_, part)| !part.is_empty()) {
        missing -= part.size()?;
        let place = within(part, &hull);
        let positions = part.ranges().iter().enumerate().map(|(axis, range)| {
            Range::from_parts(place.offset(axis), place.row(axis)[axis].max(1), range.len())
        });
        let region = positions.collect::<Result<_, _>>()?;
        pieces.push(Piece { region, read: read(*input, within(part, values[*input].shape())) });
    }
    require!(
        missing == 0,
        "cannot {verb} {}: together they do not form a shape, since they lack {missing} of the \
         indices of {hull}",
        listed(values)
    );
    fused(pieces, hull, &values[0])
}

/// The first few shapes, for a message.
fn listed(values: &[Value]) -> String {
    const SHOWN: usize = 6;
    let shapes = values.iter().take(SHOWN).map(|value| value.shape().to_string());
    let more = (values.len() > SHOWN).then(|| format!("{} more", values.len() - SHOWN));
    shapes.chain(more).collect::<Vec<_>>().join(" and ")
}

/// The pairs of parts that may intersect, found by a sweep along the axis on which most differ.
fn neighbours(parts: &[(usize, Shape)]) -> Result<impl Iterator<Item = [usize; 2]>, ShapeError> {
    let rank = Shape::fuse_all(parts.iter().map(|(_, part)| part))?.rank();
    let spans_along = |axis: usize| {
        let span = |(input, part): &(usize, Shape)| match part.ranges().get(axis) {
            Some(range) => Some((range.start().ok()?, range.last().ok()?, *input)),
            None => Some((0, 0, *input)),
        };
        let mut spans: Vec<_> = parts.iter().filter_map(span).collect();
        spans.sort_unstable();
        spans
    };
    let starts = |spans: &Vec<(i64, i64, usize)>| spans.chunk_by(|a, b| a.0 == b.0).count();
    let spans = (0..rank).map(spans_along).max_by_key(starts).unwrap_or_else(|| spans_along(0));
    Ok((0..spans.len()).flat_map(move |at| {
        let (_, last, input) = spans[at];
        let overlapping = spans[at + 1..].iter().take_while(|(start, ..)| *start <= last);
        overlapping.map(|&(.., other)| [input.min(other), input.max(other)]).collect::<Vec<_>>()
    }))
}

/// Joins arrays that share no index.
pub fn fuse(values: &[Value], at: Location) -> Result<Value> {
    node("fuse", (), values, at, || {
        let parts: Vec<_> = values.iter().map(|value| value.shape().clone()).enumerate().collect();
        for pair in neighbours(&parts)? {
            let [left, right] = pair.map(|input| values[input].shape());
            require!(
                !left.intersects(right)?,
                "cannot fuse {left} with {right}: both have the indices {}; use `overwrite` to let \
                 the later one win",
                left.intersection(right)?
            );
        }
        joined("fuse", values, &parts)
    })
}

/// The parts of some shapes, each with its number, that no later one covers.
fn visible(layers: Vec<(usize, Shape)>) -> Result<Vec<(usize, Shape)>, ShapeError> {
    let mut parts: Vec<(usize, Shape)> = Vec::new();
    for (input, layer) in layers {
        let mut visible = Vec::with_capacity(parts.len() + 1);
        for (earlier, part) in parts {
            visible.extend(part.difference(&layer)?.into_iter().map(|rest| (earlier, rest)));
        }
        visible.push((input, layer));
        parts = visible;
    }
    Ok(parts)
}

/// [`visible`] is quadratic, so a long list first cuts the space into cells that few arrays meet.
fn overwritten(values: &[Value]) -> Formed {
    const FEW: usize = 16;
    let layers: Vec<_> = values.iter().map(|value| value.shape().clone()).enumerate().collect();
    let mut cells = vec![(Shape::fuse_all(values.iter().map(Value::shape))?, layers)];
    let mut parts = Vec::new();
    while let Some((cell, mut layers)) = cells.pop() {
        layers.drain(..layers.iter().rposition(|(_, layer)| *layer == cell).unwrap_or(0));
        if layers.len() <= FEW {
            parts.extend(visible(layers)?);
            continue;
        }
        let middle = &layers[layers.len() / 2].1;
        for cell in cell.difference(middle)?.into_iter().chain([middle.clone()]) {
            let mut within = Vec::new();
            for (input, layer) in &layers {
                if layer.intersects(&cell)? {
                    within.push((*input, layer.intersection(&cell)?));
                }
            }
            cells.push((cell, within));
        }
    }
    joined("overwrite", values, &parts)
}

/// Joins arrays, taking each element from the last one that has its index.
pub fn overwrite(values: &[Value], at: Location) -> Result<Value> {
    node("overwrite", (), values, at, || overwritten(values))
}

/// Overwrites a part of the first array with the second, which lies within it.
pub fn update(values: &[Value; 2], at: Location) -> Result<Value> {
    node("update", (), values, at, || {
        let [base, patch] = values.each_ref().map(Value::shape);
        require!(
            patch.is_subshape_of(base)?,
            "cannot update {base} with {patch}, which has indices outside it; `overwrite` lets an \
             array grow"
        );
        overwritten(values)
    })
}

/// Lays arrays end to end along `axis`.
pub fn stack(axis: usize, values: &[Value], at: Location) -> Result<Value> {
    node("stack", axis, values, at, || {
        let first = values.first().ok_or(ShapeError::NoShapes)?.shape();
        let cross_section = first.with_range(axis, Range::EMPTY)?;
        let (mut start, mut stepped, mut len) = (None, None::<&Shape>, 0usize);
        for shape in values.iter().map(Value::shape) {
            require!(
                shape.rank() == first.rank()
                    && shape.with_range(axis, Range::EMPTY)?.ranges() == cross_section.ranges(),
                "cannot stack {first} and {shape} along axis {axis}: all their other ranges must \
                 be equal"
            );
            let range = shape.ranges()[axis];
            start = start.or(range.start().ok());
            len = len.saturating_add(range.len());
            if range.len() > 1 {
                let other = *stepped.get_or_insert(shape);
                require!(
                    other.ranges()[axis].stride() == range.stride(),
                    "cannot stack {other} and {shape} along axis {axis}, where their steps differ"
                );
            }
        }
        let step = stepped.map_or(1, |shape| shape.ranges()[axis].stride());
        let shape = first.with_range(axis, Range::from_parts(start.unwrap_or(0), step, len)?)?;
        let mut end = 0;
        let pieces = values.iter().enumerate().map(|(input, value)| {
            let len = value.shape().ranges()[axis].len();
            end += len;
            slab(&shape, axis, end - len, len, read(input, Affine::identity(shape.rank())))
        });
        fused(pieces.collect::<Result<_, _>>()?, shape, &values[0])
    })
}

/// Lays arrays of one shape side by side along a new axis, numbered `axis`.
pub fn stack_new_axis(axis: usize, values: &[Value], at: Location) -> Result<Value> {
    node("stack new", axis, values, at, || {
        let first = values.first().ok_or(ShapeError::NoShapes)?.shape();
        let rank = first.rank();
        require!(axis <= rank, "cannot insert axis {axis} into {first}, which has rank {rank}");
        let mut ranges = first.ranges().to_vec();
        ranges.insert(axis, Range::upto(values.len()));
        let shape = Shape::from(&ranges[..]);
        shape.check()?;
        let map = Affine::selecting(rank + 1, (0..=rank).filter(|&k| k != axis));
        let pieces = values.iter().map(Value::shape).enumerate().map(|(input, other)| {
            require!(
                other.ranges() == first.ranges(),
                "cannot stack {first} and {other} along a new axis: their shapes must be equal"
            );
            slab(&shape, axis, input, 1, read(input, map.clone()))
        });
        fused(pieces.collect::<Result<_, _>>()?, shape, &values[0])
    })
}

/// Moves each element `by` places up `axis`. Those that fall off the end come in at the start.
pub fn roll(value: &Value, axis: usize, by: i128, at: Location) -> Result<Value> {
    node("roll", (axis, by), from_ref(value), at, || {
        let shape = value.shape();
        let len = shape.range(axis)?.len();
        let wrapped = by.rem_euclid(len.max(1) as i128) as usize;
        let from_start = Affine::identity(shape.rank());
        let mut from_end = from_start.clone();
        *from_end.offset_mut(axis) = (len - wrapped) as i64;
        let pieces = vec![
            slab(shape, axis, 0, wrapped, read(0, from_end))?,
            slab(shape, axis, wrapped, len - wrapped, read(0, from_start))?,
        ];
        fused(pieces, shape.clone(), value)
    })
}

/// Extends `axis` of the first array by `before` and `after` copies of the second, of rank 0.
pub fn pad(
    values: &[Value; 2],
    axis: usize,
    [before, after]: [usize; 2],
    at: Location,
) -> Result<Value> {
    node("pad", (axis, before, after), values, at, || {
        let [source, padding] = values.each_ref().map(Value::shape);
        require!(padding.rank() == 0, "the padding must be one value, but has the shape {padding}");
        let (range, rank) = (source.range(axis)?, source.rank());
        let lower = Range::from_parts(range.first(), -range.stride(), before.saturating_add(1))?;
        let len = before.saturating_add(range.len()).saturating_add(after);
        let padded = Range::from_parts(lower.first(), range.stride(), len)?;
        let shape = source.with_range(axis, padded)?;
        let pieces = vec![
            slab(&shape, axis, 0, before, read(1, Affine::zero(rank, 0)))?,
            slab(&shape, axis, before, range.len(), read(0, Affine::identity(rank)))?,
            slab(&shape, axis, len - after, after, read(1, Affine::zero(rank, 0)))?,
        ];
        fused(pieces, shape, &values[0])
    })
}
