//! The caller's arrays in one call: typed borrows in, addresses and layouts out.

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};
use smallvec::SmallVec;

use crate::{
    api::{
        LazyArray, Scalar,
        arrays::{Outline, Source},
        table::{each_tuple, each_type},
    },
    array::{Array, Element, Layout, Strided},
};

/// How the elements of one of the caller's arrays lie.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Strided {
        dims: &'a [usize],
        strides: &'a [isize],
    },
    /// So many elements in row-major order, for an array of any rank.
    Flat(usize),
    /// There is no array: the result is to be a new one.
    Absent,
}

/// Compares lists that are too short to be worth a call of `memcmp`.
#[inline]
pub(super) fn same<T: PartialEq>(left: &[T], right: &[T]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| left == right)
}

impl Extent<'_> {
    /// Whether a plan for `layout` serves.
    #[inline]
    pub(super) fn is(&self, layout: Option<&Layout>) -> bool {
        match (*self, layout) {
            (Self::Strided { dims, strides }, Some(layout)) => {
                same(dims, &layout.dims) && same(strides, &layout.strides)
            }
            (Self::Flat(len), Some(layout)) => len == layout.len() && layout.is_row_major(),
            (Self::Absent, None) => true,
            _ => false,
        }
    }
}

/// One of the caller's arrays, which is borrowed for `'a`.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub origin: *mut u8,
    pub extent: Extent<'a>,
}

/// The arrays of one argument, in order.
#[derive(Default)]
pub struct Places<'a> {
    pub outline: Outline,
    pub list: SmallVec<[Place<'a>; 8]>,
}

impl<'a> Places<'a> {
    #[inline]
    fn push<T>(&mut self, origin: *const T, extent: Extent<'a>) {
        self.list.push(Place { origin: origin.cast_mut().cast(), extent });
    }
}

fn extent<T, D: Dimension>(array: &ArrayRef<T, D>) -> Extent<'_> {
    Extent::Strided { dims: array.shape(), strides: array.strides() }
}

/// Values for the unknowns `U`, in the same arrangement.
///
/// Each is an ndarray array or view of any strides, an [`Array`], a row-major slice or a number.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot give values to the unknowns `{U}`")]
pub trait Inputs<U> {
    #[doc(hidden)]
    fn locate<'a>(&'a self, places: &mut Places<'a>);
}

macro_rules! inputs {
    ($([$($generics:tt)*] $type:ty: $unknowns:ty => |$this:ident, $places:ident| $body:expr;)*) => {$(
        impl<$($generics)*> Inputs<$unknowns> for $type {
            #[inline]
            fn locate<'a>(&'a self, $places: &mut Places<'a>) {
                let $this = self;
                $body
            }
        }
    )*};
}

inputs! {
    [T: Element, D: Dimension] ArrayRef<T, D>: LazyArray<T> =>
        |array, places| places.push(array.as_ptr(), extent(array));
    [T: Element, S: Data<Elem = T>, D: Dimension] ArrayBase<S, D>: LazyArray<T> =>
        |array, places| (**array).locate(places);
    [T: Element] Array<T>: LazyArray<T> => |array, places| (**array).locate(places);
    [T: Element] [T]: LazyArray<T> =>
        |slice, places| places.push(slice.as_ptr(), Extent::Flat(slice.len()));
    [U, V: Inputs<U>] [V]: Vec<U> => |list, places| {
        places.outline.push(list.len());
        list.iter().for_each(|member| member.locate(places));
    };
    [U, V: Inputs<U>, const N: usize] [V; N]: [U; N] =>
        |list, places| list.iter().for_each(|member| member.locate(places));
    [T: Element, const N: usize] [T; N]: LazyArray<T> => |slice, places| slice[..].locate(places);
    [U, V: Inputs<U>, const N: usize] [V; N]: Vec<U> => |list, places| list[..].locate(places);
    [T: Element] Vec<T>: LazyArray<T> => |vec, places| vec[..].locate(places);
    [U, V: Inputs<U>] Vec<V>: Vec<U> => |list, places| list[..].locate(places);
    [U, V: Inputs<U> + ?Sized] &V: U => |value, places| (**value).locate(places);
    [] (): () => |_nothing, _places| ();
}

macro_rules! scalar {
    ($type:ty,) => {
        inputs! {
            [] $type: LazyArray<$type> =>
                |scalar, places| places.push(scalar, Extent::Strided { dims: &[], strides: &[] });
        }
    };
}

each_type!(Scalar, scalar());

/// The destination that asks an evaluator for a new array.
#[derive(Clone, Copy, Debug)]
pub struct NewArray;

/// Destinations for the results `R`, in the same arrangement.
///
/// Each is a mutable ndarray array or view of any strides, a mutable row-major slice, or
/// [`NewArray`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot receive the results `{R}`",
    note = "a destination is a `&mut` ndarray array or slice of numbers, a mutable view, or `NewArray`"
)]
pub trait Outputs<R> {
    /// The same arrangement, with an [`Array`] for each [`NewArray`] and `()` for the others.
    type Made;

    #[doc(hidden)]
    fn locate<'a>(&'a mut self, places: &mut Places<'a>);

    #[doc(hidden)]
    fn made(source: &mut Source<Strided>) -> Self::Made;
}

macro_rules! outputs {
    ($(
        [$($generics:tt)*] $type:ty: $results:ty => |$this:ident, $places:ident| $body:expr,
            |$source:pat_param| -> $made:ty { $make:expr };
    )*) => {$(
        impl<$($generics)*> Outputs<$results> for $type {
            type Made = $made;

            #[inline]
            fn locate<'a>(&'a mut self, $places: &mut Places<'a>) {
                let $this = self;
                $body
            }

            #[inline]
            fn made($source: &mut Source<Strided>) -> $made {
                $make
            }
        }
    )*};
}

outputs! {
    [T: Element] NewArray: LazyArray<T> =>
        |_new, places| places.push(std::ptr::null::<T>(), Extent::Absent),
        |source| -> Array<T> { Array::from_strided(source.next()) };
    [T: Scalar, D: Dimension] ArrayRef<T, D>: LazyArray<T> =>
        |array, places| places.push(array.as_mut_ptr(), extent(array)), |_| -> () { () };
    [T: Scalar, S: DataMut<Elem = T>, D: Dimension] ArrayBase<S, D>: LazyArray<T> =>
        |array, places| Outputs::locate(&mut **array, places), |_| -> () { () };
    [T: Scalar] [T]: LazyArray<T> =>
        |slice, places| places.push(slice.as_mut_ptr(), Extent::Flat(slice.len())), |_| -> () { () };
    [R, V: Outputs<R>] [V]: Vec<R> => |list, places| {
        places.outline.push(list.len());
        list.iter_mut().for_each(|member| member.locate(places));
    }, |source| -> Vec<V::Made> { source.list(V::made) };
    [R, V: Outputs<R>, const N: usize] [V; N]: [R; N] =>
        |list, places| list.iter_mut().for_each(|member| member.locate(places)),
        |source| -> [V::Made; N] { std::array::from_fn(|_| V::made(source)) };
    [R, V: Outputs<R> + ?Sized] &mut V: R =>
        |target, places| (**target).locate(places), |source| -> V::Made { V::made(source) };
}

/// Lets `Vec`s and Rust arrays do what slices do.
macro_rules! as_slices {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        outputs! {
            [V: Scalar, $($generics)*] $list: LazyArray<V> =>
                |list, places| Outputs::locate(&mut list[..], places), |_| -> () { () };
            [R, V: Outputs<R>, $($generics)*] $list: Vec<R> =>
                |list, places| Outputs::<Vec<R>>::locate(&mut list[..], places),
                |source| -> Vec<V::Made> { source.list(V::made) };
        }
    )*};
}

as_slices!([] Vec<V>, [const N: usize] [V; N]);

macro_rules! tuple {
    ($($member:ident $array:ident $field:tt),*) => {
        inputs! {
            [$($array, $member: Inputs<$array>),*] ($($member,)*): ($($array,)*) =>
                |tuple, places| { $(tuple.$field.locate(places);)* };
        }

        outputs! {
            [$($array, $member: Outputs<$array>),*] ($($member,)*): ($($array,)*) =>
                |tuple, places| { $(tuple.$field.locate(places);)* },
                |source| -> ($($member::Made,)*) { ($($member::made(source),)*) };
        }
    };
}

each_tuple!(tuple);
