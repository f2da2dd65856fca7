//! What a kernel can take from the code around it: Rust values in, entries of the tape out.
//!
//! The traits have a parameter `K` that only says which implementation applies. It keeps the one
//! for every number apart from the one for every pointer, and the compiler infers it.

use std::{marker::PhantomData, ops::Deref, rc::Rc, sync::Arc};

use num_complex::Complex;

use super::{
    Traced, Tracer,
    plan::{Evidence, Made},
    tape::{Id, IndexSet, Mode, Root, Subscript},
    traced::Values,
};
use crate::{
    api::{
        Analytic, ComplexNumber, Integer, LazyArray, Scalar, convert::value_of,
        lazy_array::Attempt, table::each_tuple,
    },
    array::{Array, DType},
    error::Location,
    graph::{Value, build::Constant},
};

/// The implementation for a number.
#[derive(Debug)]
pub struct AsNumber;

/// The implementation for one of Petal's own types.
#[derive(Debug)]
pub struct AsItself;

/// The implementation for a pointer to something with the implementation `K`.
#[derive(Debug)]
pub struct Behind<K>(PhantomData<K>);

/// The implementation for a Rust list of things with the implementation `K`.
#[derive(Debug)]
pub struct ListOf<K>(PhantomData<K>);

/// Something that a kernel can use as a value.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot compute with `{Self}`",
    label = "not a number, a `bool`, or a lazy array of them",
    note = "`lazy(x)` makes a lazy array of a `Vec` or an ndarray array, and `map` applies a Rust \
            closure to elements of any type"
)]
pub trait Capture<'k, K> {
    /// What stands for it in the kernel.
    type Traced: Values<'k>;

    /// Writes it on the tape.
    fn capture(&self, tracer: &'k Tracer, name: &'static str) -> Self::Traced;

    /// A list of such things as an array, if it can be one.
    fn table(_list: &[Self], _at: Location) -> Option<Attempt>
    where
        Self: Sized,
    {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<'k, T: Scalar> Capture<'k, AsNumber> for T {
    type Traced = Traced<'k, T>;

    fn capture(&self, tracer: &'k Tracer, _: &'static str) -> Traced<'k, T> {
        let constant = Constant::new(self).expect("scalars are not opaque");
        Traced::new(tracer, tracer.scalar(constant.dtype(), constant.bits()))
    }

    fn table(list: &[T], at: Location) -> Option<Attempt> {
        Some(value_of(list, at))
    }
}

/// One of Petal's own types, all of which stand for elements.
///
/// Having two blanket implementations of [`Capture`] also keeps rustc from assuming the one for
/// numbers when neither fits, which would report one mistake twice.
pub trait Elements {
    /// The type of the elements.
    type Elem: Scalar;

    /// Writes it on the tape.
    fn entry(&self, tracer: &Tracer, name: &'static str) -> Id;
}

#[diagnostic::do_not_recommend]
impl<'k, E: Elements> Capture<'k, AsItself> for E {
    type Traced = Traced<'k, E::Elem>;

    fn capture(&self, tracer: &'k Tracer, name: &'static str) -> Self::Traced {
        Traced::new(tracer, self.entry(tracer, name))
    }
}

macro_rules! elements {
    ($($type:ty => |$this:ident, $tracer:ident, $name:pat_param| $id:expr;)*) => {$(
        impl<T: Scalar> Elements for $type {
            type Elem = T;

            fn entry(&self, $tracer: &Tracer, $name: &'static str) -> Id {
                let $this = self;
                $id
            }
        }
    )*};
}

elements! {
    Traced<'_, T> => |value, tracer, _| value.id_in(tracer);
    LazyArray<T> => |array, tracer, name| tracer.whole(name, array.value());
    Array<T> => |array, tracer, name| tracer.whole(name, borrowed(&tracer.dense(array)));
}

macro_rules! tuple {
    ($($member:ident $kind:ident $field:tt),*) => {
        #[diagnostic::do_not_recommend]
        impl<'k, $($kind, $member: Capture<'k, $kind>),*> Capture<'k, ($($kind,)*)> for ($($member,)*) {
            type Traced = ($($member::Traced,)*);

            fn capture(&self, tracer: &'k Tracer, name: &'static str) -> Self::Traced {
                ($(self.$field.capture(tracer, name),)*)
            }
        }
    };
}

each_tuple!(tuple);

fn borrowed<T>(attempt: &Attempt<T>) -> Attempt<&T> {
    attempt.as_ref().map_err(Clone::clone)
}

/// Something that a kernel can subscript.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot subscript `{Self}`",
    label = "not a lazy array or a list of numbers or `bool`s",
    note = "`lazy(x)` makes a lazy array of nested lists or an ndarray array, and `reshape` and \
            `gather` move elements of any type"
)]
pub trait Subscripted<'k, K> {
    /// The type of the elements.
    type Elem: Scalar;

    /// Writes the read on the tape.
    fn read(&self, tracer: &'k Tracer, name: &'static str, subscripts: &[Subscript]) -> Id;
}

macro_rules! subscripted {
    ($($type:ty => |$this:ident, $tracer:ident| $array:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'k, T: Scalar> Subscripted<'k, AsItself> for $type {
            type Elem = T;

            fn read(&self, $tracer: &'k Tracer, name: &'static str, subscripts: &[Subscript]) -> Id {
                let $this = self;
                $tracer.element(name, $array, subscripts)
            }
        }
    )*};
}

subscripted! {
    LazyArray<T> => |array, _tracer| array.value();
    Array<T> => |array, tracer| borrowed(&tracer.dense(array));
}

#[diagnostic::do_not_recommend]
impl<'k, T: Scalar> Subscripted<'k, AsItself> for Traced<'_, T> {
    type Elem = T;

    fn read(&self, tracer: &'k Tracer, name: &'static str, subscripts: &[Subscript]) -> Id {
        if tracer.tape.borrow().is_waiting(self.root_in(tracer)) {
            return tracer.missing();
        }
        self.array().read(tracer, name, subscripts)
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'k, K, P: Capture<'k, K> + ?Sized> Capture<'k, Behind<K>> for $pointer {
            type Traced = P::Traced;

            fn capture(&self, tracer: &'k Tracer, name: &'static str) -> P::Traced {
                P::capture(self, tracer, name)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'k, K, P: Subscripted<'k, K> + ?Sized> Subscripted<'k, Behind<K>> for $pointer {
            type Elem = P::Elem;

            fn read(&self, tracer: &'k Tracer, name: &'static str, subscripts: &[Subscript]) -> Id {
                P::read(self, tracer, name, subscripts)
            }
        }
    )*};
}

pointers!(&P, &mut P, Box<P>, Rc<P>, Arc<P>);

/// A constant subscript picks a member, as in Rust. With any other, a list of numbers is copied.
#[diagnostic::do_not_recommend]
impl<'k, K, T: Scalar, C: Capture<'k, K, Traced = Traced<'k, T>>> Subscripted<'k, ListOf<K>>
    for [C]
{
    type Elem = T;

    fn read(&self, tracer: &'k Tracer, name: &'static str, subscripts: &[Subscript]) -> Id {
        if let [Subscript { value, mode: Mode::Exact }] = *subscripts
            && let Some(place) = tracer.known_integer(Root { id: value, dtype: DType::of::<i64>() })
            && let Some(member) = usize::try_from(place).ok().and_then(|place| self.get(place))
        {
            return member.capture(tracer, name).id_in(tracer);
        }
        match C::table(self, tracer.location()) {
            Some(table) => tracer.element(name, borrowed(&table), subscripts),
            None => tracer.fail(format!(
                "`{name}` is a list of arrays, so it takes one constant subscript below {}; to \
                 read across them, join them with `stack_new_axis`",
                self.len()
            )),
        }
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'k, K, C, $($generics)*> Subscripted<'k, ListOf<K>> for $list
        where
            [C]: Subscripted<'k, ListOf<K>>,
        {
            type Elem = <[C] as Subscripted<'k, ListOf<K>>>::Elem;

            fn read(&self, tracer: &'k Tracer, name: &'static str, subscripts: &[Subscript]) -> Id {
                self[..].read(tracer, name, subscripts)
            }
        }
    )*};
}

lists!([const N: usize] [C; N], [] Vec<C>);

impl Tracer {
    /// The node for a computed array: one for all its reads, so that they are seen as a stencil.
    fn dense<T: Scalar>(&self, array: &Array<T>) -> Attempt {
        let value = value_of(array, self.location())?;
        let storage = |value: &Value| {
            value
                .stored()?
                .local()
                .map(|data| (data.as_ptr(), data.layout().clone(), value.array().clone()))
        };
        let (tape, wanted) = (self.tape.borrow(), storage(&value));
        let known = tape.inputs.iter().find(|input| storage(&input.value) == wanted);
        Ok(known.map_or(value, |input| input.value.clone()))
    }

    /// A value as an array over `indices`, while the rest of the kernel is still being traced.
    pub(super) fn array_of(&self, root: Root, indices: IndexSet) -> Attempt {
        let mut arrays = Made::new();
        self.build(&[root], indices, Evidence::Needed, &mut arrays)?;
        Ok(arrays.swap_remove(0))
    }

    /// Prepares `value.re` or `value.im`.
    pub fn fields<'k, 'v, V: ?Sized>(&'k self, value: &'v V) -> Fields<'k, 'v, V> {
        Fields(OwnFields { tracer: self, value })
    }
}

/// Tells the parts of a complex array from fields that are only called `re` or `im`: the method
/// `get` is found here for the first, and through `Deref` for all else.
#[derive(Debug)]
pub struct Fields<'k, 'v, V: ?Sized>(OwnFields<'k, 'v, V>);

/// See [`Fields`].
#[derive(Debug)]
pub struct OwnFields<'k, 'v, V: ?Sized> {
    tracer: &'k Tracer,
    value: &'v V,
}

impl<'k, 'v, V: ?Sized> Deref for Fields<'k, 'v, V> {
    type Target = OwnFields<'k, 'v, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'v, V: ?Sized> OwnFields<'_, 'v, V> {
    /// The value itself.
    pub fn get(&self) -> &'v V {
        self.value
    }
}

macro_rules! complex_fields {
    ($($array:ty),*) => {$(
        impl<'k, T: ComplexNumber> Fields<'k, '_, $array> {
            /// The two parts.
            pub fn get(&self) -> Complex<Traced<'k, T::Part>> {
                let whole = self.0.tracer.capture("the complex array", self.0.value);
                Complex { re: whole.re(), im: whole.im() }
            }
        }
    )*};
}

complex_fields!(LazyArray<T>, &LazyArray<T>);

/// Lets a float literal have the type `T`, which may be generic.
///
/// `Self` is the type of a spare literal. If nothing else decides `T`, the compiler makes that
/// `f64`, as it does any float literal, and so `T` becomes `f64` too.
#[diagnostic::on_unimplemented(
    message = "expected `{T}`, found a float literal",
    label = "this is a float",
    note = "write an integer literal, or convert the other side, as in `i as f64`"
)]
pub trait FloatLiteral<T> {}

#[diagnostic::do_not_recommend]
impl FloatLiteral<f64> for f64 {}
#[diagnostic::do_not_recommend]
impl<T: Analytic> FloatLiteral<T> for f32 {}

/// Like [`FloatLiteral`], for integers and `i32`.
#[diagnostic::on_unimplemented(
    message = "expected `{T}`, found an integer literal",
    label = "this is an integer",
    note = "as elsewhere in Rust, a float literal needs its point: write `2.0` for `2`"
)]
pub trait IntegerLiteral<T> {}

#[diagnostic::do_not_recommend]
impl IntegerLiteral<i32> for i32 {}
#[diagnostic::do_not_recommend]
impl<T: Integer> IntegerLiteral<T> for u8 {}
