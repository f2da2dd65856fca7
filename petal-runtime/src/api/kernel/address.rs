//! Where reads land: subscripts and the ranges of their indices in, positions out.
//!
//! This is where a read that would leave its array is refused, unless it is guarded or bounded.

use smallvec::SmallVec;

use super::{
    infer::Ranges,
    linear::Linear,
    padding::Extent,
    tape::{Boundary, IndexId, Mode, Subscript, Tape},
};
use crate::{
    error::{Error, Result},
    index::Range,
};

/// `offset + the sum of scale * position`, over the positions of some indices.
#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    pub offset: i64,
    pub terms: SmallVec<[(IndexId, i64); 2]>,
}

/// How a read finds its place along one axis.
#[derive(Clone, Debug)]
pub(super) enum Address {
    /// It never happens, because one of its indices has an empty range.
    Idle,
    /// It moves along a line, through this extent of the axis.
    Affine { line: Line, extent: Extent },
    /// Each position is worked out from the subscript's value.
    Computed,
}

/// Why a subscript has no line within its axis.
enum Miss {
    /// It overflows, or divides on an axis whose step is not 1.
    Irregular,
    /// It falls between members.
    BetweenMembers,
}

/// The address of each axis of the read of `input` whose subscripts start at `first`.
pub(super) fn addresses(
    tape: &Tape,
    forms: &[Option<Linear>],
    ranges: &Ranges,
    input: usize,
    first: usize,
) -> Result<Vec<Address>> {
    let axes = tape.inputs[input].value.shape().ranges().iter().zip(tape.subscripts(input, first));
    let address = |(axis, (&range, subscript)): (usize, (&Range, Subscript))| {
        let Some(form) = &forms[subscript.value as usize] else { return Ok(Address::Computed) };
        let domain: SmallVec<[Range; 2]> = form
            .terms
            .iter()
            .map(|&(index, _)| range_of(tape, ranges, index))
            .collect::<Result<_>>()?;
        locate(form, &domain, range, subscript.mode)
            .ok_or_else(|| Error::invalid(out_of_bounds(tape, form, &domain, input, axis), tape.at))
    };
    axes.enumerate().map(address).collect()
}

/// The range of an index. Only types can defeat the macro's proof that there is one.
pub(super) fn range_of(tape: &Tape, ranges: &Ranges, index: IndexId) -> Result<Range> {
    ranges[index].ok_or_else(|| {
        let problem = format!(
            "no read gives the index `{}` a range, since its subscripts are computed or scale it \
             by 0; state one with `in shape!(..)`",
            tape.indices[index].name
        );
        Error::invalid(problem, tape.at)
    })
}

/// The address, or `None` if the read leaves the axis and has no right to.
fn locate(form: &Linear, domain: &[Range], axis: Range, mode: Mode) -> Option<Address> {
    if domain.iter().any(Range::is_empty) {
        return Some(Address::Idle);
    }
    let (line, extent) = match (positions(form, domain, axis), mode) {
        (Ok(found), _) => found,
        (Err(Miss::Irregular), _) | (_, Mode::Guarded) => return Some(Address::Computed),
        (Err(Miss::BetweenMembers), _) => return None,
    };
    let is_inside = extent.low >= 0 && ((extent.high / extent.divisor) as usize) < axis.len();
    let boundary = match mode {
        _ if is_inside => None,
        Mode::Guarded if axis.is_empty() => return Some(Address::Computed),
        // Any element will do where the branch is not taken, and elsewhere there is a fault.
        Mode::Guarded => Some(Boundary::Clamp),
        Mode::Bounded(boundary) if !axis.is_empty() => Some(boundary),
        _ => return None,
    };
    Some(Address::Affine { line, extent: Extent { boundary, ..extent } })
}

/// The subscript as positions of the axis, before any division, and their least and greatest.
fn positions(form: &Linear, domain: &[Range], axis: Range) -> Result<(Line, Extent), Miss> {
    let mut line = Line::of(form, domain).ok_or(Miss::Irregular)?;
    let mut divisor = form.divisor;
    if line.moves_in_steps_of(divisor) {
        line.divide(std::mem::replace(&mut divisor, 1));
    } else if axis.stride() > 1 {
        return Err(Miss::Irregular);
    }
    let origin = axis.first().checked_mul(divisor).ok_or(Miss::Irregular)?;
    line.offset = line.offset.checked_sub(origin).ok_or(Miss::Irregular)?;
    if line.offset % axis.stride() != 0 || !line.moves_in_steps_of(axis.stride()) {
        return Err(Miss::BetweenMembers);
    }
    line.divide(axis.stride());
    let [low, high] = line.bounds(domain).ok_or(Miss::Irregular)?;
    Ok((line, Extent { low, high, divisor, boundary: None }))
}

impl Line {
    /// The numerator of `form`, whose indices have the ranges `domain`.
    fn of(form: &Linear, domain: &[Range]) -> Option<Self> {
        let mut line = Self { offset: form.offset, terms: SmallVec::new() };
        for (&(index, scale), range) in form.terms.iter().zip(domain) {
            line.offset = line.offset.checked_add(scale.checked_mul(range.first())?)?;
            let step = if range.len() > 1 { range.stride() } else { 0 };
            line.terms.push((index, scale.checked_mul(step)?));
        }
        Some(line)
    }

    fn moves_in_steps_of(&self, step: i64) -> bool {
        self.terms.iter().all(|&(_, scale)| scale % step == 0)
    }

    fn divide(&mut self, divisor: i64) {
        self.offset = self.offset.div_euclid(divisor);
        self.terms.iter_mut().for_each(|(_, scale)| *scale /= divisor);
    }

    fn bounds(&self, domain: &[Range]) -> Option<[i64; 2]> {
        self.terms.iter().zip(domain).try_fold([self.offset; 2], |[low, high], (term, range)| {
            let reach = term.1.checked_mul(range.len() as i64 - 1)?;
            Some([low.checked_add(reach.min(0))?, high.checked_add(reach.max(0))?])
        })
    }
}

fn out_of_bounds(
    tape: &Tape,
    form: &Linear,
    domain: &[Range],
    input: usize,
    axis: usize,
) -> String {
    let input = &tape.inputs[input];
    let over = |(&(index, _), range): (&(IndexId, i64), &Range)| {
        format!("`{}` in {range}", tape.indices[index].name)
    };
    let ranges: Vec<String> = form.terms.iter().zip(domain).map(over).collect();
    let (context, advice) = match ranges.is_empty() {
        true => (String::new(), ""),
        false => (
            format!("with {}, ", ranges.join(" and ")),
            "; state a range that fits with `in shape!(..)`, or use `wrap`, `clamp` or `mirror`",
        ),
    };
    format!(
        "{context}the subscript `{}` leaves axis {axis} of `{}`, which is {}{advice}",
        form.describe(tape),
        input.name,
        input.value.shape().ranges()[axis],
    )
}
