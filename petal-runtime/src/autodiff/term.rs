//! Parts of a derivative, and where they lie. Everything here counts positions from 0.

use std::sync::Arc;

use crate::{
    error::{Location, Result},
    graph::{
        ArrayType, Value,
        build::{self, Constant},
    },
    index::{Affine, Shape},
};

/// An array as seen from a box of positions.
#[derive(Clone)]
pub(super) struct Access {
    pub value: Value,
    /// From the positions of the box to those of `value`.
    pub map: Affine,
}

impl From<Value> for Access {
    fn from(value: Value) -> Self {
        Self { map: Affine::identity(value.shape().rank()), value }
    }
}

impl Access {
    /// The same array from another box, which `first` maps to this one's.
    pub fn after(&self, first: &Affine) -> Self {
        Self { value: self.value.clone(), map: self.map.after(first) }
    }

    /// The box as an array of this shape.
    pub fn shaped(&self, shape: &Shape, at: Location) -> Result<Value> {
        let normal = |map: Affine| map.normalized(&shape.dimensions());
        let is_whole = self.value.shape().ranges() == shape.ranges()
            && normal(self.map.clone()) == normal(Affine::identity(shape.rank()));
        if is_whole {
            Ok(self.value.clone())
        } else {
            build::view(&self.value, shape, &self.map, at)
        }
    }
}

/// Where a [`Term`] lies in its array.
pub(super) struct Placement {
    /// The positions that it covers. Never empty.
    pub region: Shape,
    /// From the positions within `region` to those of the term's value.
    pub map: Affine,
}

/// One contribution to the derivative for an array. It is 0 outside its region.
///
/// Moving a term only changes its placement, so the adjoints of views and of shifted reads make no
/// nodes.
#[derive(Clone)]
pub(super) struct Term {
    pub value: Value,
    pub place: Arc<Placement>,
}

impl Term {
    pub fn new(region: Shape, Access { value, map }: Access) -> Self {
        let map = map.normalized(&region.dimensions());
        Self { value, place: Arc::new(Placement { region, map }) }
    }

    /// The term that covers all of an array with the dims of `value`.
    pub fn whole(value: Value) -> Self {
        Self::new(Shape::from_dimensions(&value.shape().dimensions()), value.into())
    }

    pub fn region(&self) -> &Shape {
        &self.place.region
    }

    /// Its elements, from the positions within its region.
    pub fn access(&self) -> Access {
        Access { value: self.value.clone(), map: self.place.map.clone() }
    }
}

/// The array of this type that a whole term stands for. No term stands for zeros.
pub(super) fn dense(term: Option<&Term>, array: &ArrayType, at: Location) -> Result<Value> {
    match term {
        Some(term) => term.access().shaped(&array.shape, at),
        None => zeros(array, at),
    }
}

pub(super) fn zeros(array: &ArrayType, at: Location) -> Result<Value> {
    build::fill(&array.shape, Constant::zero(array.dtype), at)
}

/// From the positions within `region` to those that it holds.
pub(super) fn embedding(region: &Shape) -> Affine {
    Affine::diagonal(region.ranges().iter().map(|range| (range.first(), range.stride())))
}
