//! Adds up the contributions to one array: [`Term`]s in, one term that covers the array out.
//!
//! Terms over one region are added as they arrive, so a sum over time steps is a chain that holds
//! nothing. The rest meet in one map. Shifted copies of one array share a zero-padded view of it,
//! which makes the adjoint of a stencil a stencil, and disjoint terms share a fuse.

use smallvec::{SmallVec, smallvec};

use super::{
    sheet::Sheet,
    template::Replay,
    term::{Access, Term, embedding, zeros},
};
use crate::{
    error::{Error, Location, Result},
    graph::{ArrayType, Form, Kind, Piece, Read, Recipe, Value},
    index::{Affine, Dims, Range, Shape, ShapeError},
};

/// The most terms that meet in one map, and that a new term is compared with.
const MAX_TERMS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Total(SmallVec<[Term; 1]>);

impl Total {
    pub fn add(&mut self, term: Term, at: Location) -> Result<()> {
        let mut recent = self.0.iter_mut().rev().take(MAX_TERMS);
        match recent.find(|known| known.region() == term.region()) {
            Some(known) => {
                let region = term.region().clone();
                *known = combine(&[known.clone(), term], region, at)?;
            }
            None => self.0.push(term),
        }
        Ok(())
    }

    /// The sum over all positions of `array`, unless there are no terms.
    pub fn finish(self, array: &ArrayType, at: Location) -> Result<Option<Term>> {
        let mut terms = self.0;
        while terms.len() > MAX_TERMS {
            let partial = |terms: &[Term]| {
                let hull = Shape::fuse_all(terms.iter().map(Term::region));
                combine(terms, hull.map_err(|error| Error::shape(error, at))?, at)
            };
            terms = terms.chunks(MAX_TERMS).map(partial).collect::<Result<_>>()?;
        }
        let covers = |term: &Term| {
            term.region().ranges().iter().map(Range::len).eq(array
                .shape
                .ranges()
                .iter()
                .map(Range::len))
        };
        match &terms[..] {
            [] => Ok(None),
            [term] if covers(term) => Ok(terms.pop()),
            _ => combine(&terms, Shape::from_dimensions(&array.dims()), at).map(Some),
        }
    }
}

/// The sum of `terms` over `region`, which includes theirs.
fn combine(terms: &[Term], region: Shape, at: Location) -> Result<Term> {
    let mut replay = Replay::new("total", at);
    let mut arrays: SmallVec<[Value; 8]> = SmallVec::new();
    let mut sources: SmallVec<[usize; 8]> = SmallVec::new();
    for term in terms {
        sources.push(arrays.iter().position(|it| it.id() == term.value.id()).unwrap_or_else(
            || {
                arrays.push(term.value.clone());
                arrays.len() - 1
            },
        ));
        replay.place(term);
    }
    replay.key.shape(&region).value(&sources);
    let mut shares = replay.run(&arrays, |arrays| {
        let local = |(term, &source): (&Term, &usize)| {
            let access = Access { value: arrays[source].clone(), map: term.place.map.clone() };
            Ok(Term::new(within(term.region(), &region)?, access))
        };
        let terms = terms.iter().zip(&sources).map(local).collect::<Result<Vec<_>, _>>();
        let (terms, dims) = (terms.map_err(|error| Error::shape(error, at))?, region.dimensions());
        let summands = summands(&terms, &dims, at)?;
        let sheet = Sheet::default();
        let sum = sheet.formula(arrays[0].dtype(), |part| {
            summands.iter().map(|it| sheet.load(it.clone(), part, &[])).reduce(|a, b| a + b)
        });
        Ok(smallvec![(0, Term::new(region.clone(), sum.over(&dims, at)))])
    })?;
    Ok(shares.swap_remove(0).1)
}

/// The positions within `whole` of the members of `part`.
fn within(part: &Shape, whole: &Shape) -> Result<Shape, ShapeError> {
    let range = |(part, whole): (&Range, &Range)| {
        let step = (part.stride() / whole.stride()).max(1);
        Range::from_parts((part.first() - whole.first()) / whole.stride(), step, part.len())
    };
    part.ranges().iter().zip(whole.ranges()).map(range).collect()
}

/// As few arrays over the box `dims` as can be, whose sum is that of `terms`.
fn summands(terms: &[Term], dims: &[usize], at: Location) -> Result<Vec<Access>> {
    let overlap = |a: &Term, b: &Term| a.region().intersects(b.region()) == Ok(true);
    let is_shifted = |a: &Term, b: &Term| {
        let same_steps = |(a, b): (&Range, &Range)| (a.stride(), a.len()) == (b.stride(), b.len());
        (a.value.id(), &a.place.map) == (b.value.id(), &b.place.map)
            && a.region().ranges().iter().zip(b.region().ranges()).all(same_steps)
    };
    // The pieces that an overwrite has cut one array into are that array again.
    let is_in_place = |term: &Term| {
        term.value.shape().dimensions()[..] == *dims
            && term.place.map == embedding(term.region()).normalized(&term.region().dimensions())
    };
    let (mut summands, mut rest) = (Vec::new(), Vec::new());
    for pieces in partition(terms, |pieces, it| {
        let fits = |piece: &&Term| piece.value.id() == it.value.id() && !overlap(piece, it);
        is_in_place(it) && is_in_place(pieces[0]) && pieces.iter().all(fits)
    }) {
        let size = |piece: &&Term| piece.region().dimensions().iter().product::<usize>();
        match pieces.len() > 1 && pieces.iter().map(size).sum::<usize>() == dims.iter().product() {
            true => summands.push(pieces[0].value.clone().into()),
            false => rest.extend(pieces),
        }
    }
    let families =
        partition(rest, |family, it| is_shifted(family[0], it) && overlap(family[0], it));
    let (single, families): (Vec<_>, Vec<_>) = families.into_iter().partition(|it| it.len() == 1);
    let layers = partition(single.into_iter().flatten(), |layer, term| {
        !layer.iter().any(|other| overlap(other, term))
    });
    for layer in layers {
        summands.push(padded(&layer, dims, at)?);
    }
    for family in families {
        summands.extend(shifted(&family, dims, at)?);
    }
    Ok(summands)
}

/// Puts each term into the first group that it `joins`.
fn partition<'a>(
    terms: impl IntoIterator<Item = &'a Term>,
    joins: impl Fn(&[&Term], &Term) -> bool,
) -> Vec<Vec<&'a Term>> {
    let mut groups: Vec<Vec<&Term>> = Vec::new();
    for term in terms {
        match groups.iter_mut().find(|group| joins(group, term)) {
            Some(group) => group.push(term),
            None => groups.push(vec![term]),
        }
    }
    groups
}

/// Each of some shifted copies of one array, as a read of one padded array.
fn shifted(family: &[&Term], dims: &[usize], at: Location) -> Result<Vec<Access>> {
    let first = |term: &Term, axis: usize| term.region().ranges()[axis].first();
    let last = |axis| family.iter().map(|term| first(term, axis)).fold(0, i64::max);
    let reach = |axis| family.iter().map(|term| last(axis) - first(term, axis)).fold(0, i64::max);
    let wide: Dims = (0..dims.len()).map(|axis| dims[axis] + reach(axis) as usize).collect();
    let ranges = family[0].region().ranges().iter().enumerate();
    let region = ranges.map(|(axis, it)| Range::from_parts(last(axis), it.stride(), it.len()));
    let region = region.collect::<Result<_, _>>().map_err(|error| Error::shape(error, at))?;
    let padded = padded(&[&Term::new(region, family[0].access())], &wide, at)?;
    let shift =
        |term| Affine::diagonal((0..dims.len()).map(|axis| (last(axis) - first(term, axis), 1)));
    Ok(family.iter().map(|term| padded.after(&shift(term))).collect())
}

/// Disjoint terms over the box `dims`, with zeros between them.
pub(super) fn padded(terms: &[&Term], dims: &[usize], at: Location) -> Result<Access> {
    let output = ArrayType { shape: Shape::from_dimensions(dims), dtype: terms[0].value.dtype() };
    if *terms[0].region() == output.shape {
        return Ok(terms[0].access());
    }
    let (mut gaps, mut pieces) = (vec![output.shape.clone()], Vec::new());
    for (input, term) in (0..).zip(terms) {
        let cut = gaps.iter().map(|gap| gap.difference(term.region()));
        gaps =
            cut.collect::<Result<Vec<_>, _>>().map_err(|error| Error::shape(error, at))?.concat();
        let read = Read { input, map: term.place.map.clone() };
        pieces.push(Piece { region: term.region().clone(), read });
    }
    let mut recipe = Recipe::reading(terms.iter().map(|term| term.value.clone()));
    if !gaps.is_empty() {
        let read = Read { input: terms.len() as u32, map: Affine::zero(dims.len(), 0) };
        pieces.extend(gaps.into_iter().map(|region| Piece { region, read: read.clone() }));
        recipe.inputs.push(zeros(&ArrayType { shape: Shape::scalar(), ..output }, at)?);
    }
    Ok(Value::new(Form::new(Kind::Fuse(pieces), [output]), recipe, at).into())
}
