//! A graph with parameters: values for its unknowns in, by name or by handle, and its outputs out.

use std::{fmt, marker::PhantomData, panic, path::Path};

use super::{
    Arrays, IntoLazy, LazyArray, Scalar,
    arrays::{Members, Outline},
    compute,
    convert::value_of,
    files::Writable,
    npz,
};
use crate::{
    array::{Array, DType, Element, Strided},
    backend::Backend,
    error::{Error, Location, Result},
    graph::{
        Kind, Snapshot, Value,
        build::{self, Operation, Reshaping},
    },
};

/// Some outputs, and a value for each unknown that they are built on: their *parameters*.
///
/// The first call makes a plan, and later ones reuse it. Parameters that have a name can be saved.
///
/// ```
/// # use petal_runtime::api::*;
/// let (w, x) = (unknown::<f64>([2]), unknown::<f64>([2]));
/// let loss = (&w * &x).sum();
/// let mut network = Network::new((&loss, grad(&loss, &w)))?;
/// network.name("w", &w)?.set("w", 0.5)?.set(&x, vec![2, 4])?;
/// let (loss, slope) = network.call()?;
/// assert_eq!((loss.sum(), slope.sum()), (3.0, 6.0));
/// # Ok::<(), petal_runtime::error::Error>(())
/// ```
pub struct Network<R> {
    snapshot: Snapshot,
    outline: Outline,
    parameters: Vec<Slot>,
    outputs: PhantomData<fn() -> R>,
}

struct Slot {
    /// Its place among the snapshot's leaves.
    leaf: usize,
    unknown: Value,
    value: Option<Value>,
    label: Option<Label>,
}

/// A parameter's name, and how elements of its type are filed.
struct Label {
    name: String,
    read: fn(&Path, &str, Location) -> Result<Value>,
    writable: fn(Strided) -> Box<dyn Writable>,
}

/// Picks out a parameter of a [`Network`]: its name, or the unknown itself.
pub trait Parameter {
    #[doc(hidden)]
    fn is(&self, unknown: &Value, name: Option<&str>) -> bool;

    #[doc(hidden)]
    fn describe(&self) -> String;
}

impl Parameter for &str {
    fn is(&self, _: &Value, name: Option<&str>) -> bool {
        name == Some(self)
    }

    fn describe(&self) -> String {
        format!("the name {self:?}")
    }
}

impl<T> Parameter for &LazyArray<T> {
    fn is(&self, unknown: &Value, _: Option<&str>) -> bool {
        self.value().is_ok_and(|value| value.id() == unknown.id())
    }

    fn describe(&self) -> String {
        format!("{self:?}")
    }
}

impl Slot {
    fn name(&self) -> Option<&str> {
        self.label.as_ref().map(|label| &*label.name)
    }

    fn value(&self, at: Location) -> Result<&Value> {
        self.value.as_ref().ok_or_else(|| {
            let name = self.name().map(|name| format!(" {name:?}")).unwrap_or_default();
            let problem = format!(
                "the parameter{name}, {:?}, has no value; `set` gives it one",
                self.unknown
            );
            Error::invalid(problem, at)
        })
    }

    /// `value` with this parameter's type and shape, computed.
    fn converted(&self, mut value: Value, at: Location) -> Result<Value> {
        let (from, to) = (value.dtype(), self.unknown.dtype());
        if from != to {
            if matches!(
                (from, to),
                (DType::Opaque(_), _) | (_, DType::Opaque(_)) | (DType::Complex(_), DType::Prim(_))
            ) {
                return Err(Error::invalid(format!("a parameter of {to} cannot hold {from}"), at));
            }
            value = build::apply(Operation::Cast(to), &[(&value).into()], at)?;
        }
        // A reshape would silently select.
        if value.shape().size()? > self.unknown.shape().size()?.max(1) {
            let problem = format!(
                "a value of shape {} is too large for the parameter, {:?}",
                value.shape(),
                self.unknown
            );
            return Err(Error::invalid(problem, at));
        }
        if value.shape().dimensions() != self.unknown.shape().dimensions() {
            let mut reshaping = Reshaping::new(value, at);
            reshaping.shape(self.unknown.shape())?;
            value = reshaping.finish();
        }
        // A new node, so that the network's computes leave no stamp on the caller's.
        Ok(Value::data(elements(&value)?, self.unknown.shape().clone(), at))
    }
}

fn elements(value: &Value) -> Result<Strided> {
    let mut results = crate::backend::Results::new();
    Backend::with_current(|backend| backend.compute(std::slice::from_ref(value), &mut results))?;
    Ok(results.swap_remove(0))
}

impl<R: Arrays<Lazy = R>> Network<R> {
    /// The network that computes `outputs`: a lazy array, or a tuple or list of them.
    #[track_caller]
    pub fn new(outputs: impl Arrays<Lazy = R>) -> Result<Self> {
        let outputs = Members::of(&outputs, panic::Location::caller());
        let snapshot = Snapshot::of(outputs.values()?);
        let leaves = snapshot.leaves.iter().map(|leaf| leaf.value.clone()).enumerate();
        let parameters = (leaves.filter(|(_, value)| *value.node.form().kind() == Kind::Unknown))
            .map(|(leaf, unknown)| Slot { leaf, unknown, value: None, label: None })
            .collect();
        Ok(Self { snapshot, outline: outputs.outline, parameters, outputs: PhantomData })
    }

    fn place(&self, parameter: &dyn Parameter, at: Location) -> Result<usize> {
        self.parameters.iter().position(|slot| parameter.is(&slot.unknown, slot.name())).ok_or_else(
            || {
                let names: Vec<&str> = self.names().collect();
                let problem = format!(
                    "{} is no parameter of this network, whose names are {names:?}",
                    parameter.describe()
                );
                Error::invalid(problem, at)
            },
        )
    }

    /// Gives a parameter a name, which no other has.
    #[track_caller]
    pub fn name<T: Scalar>(&mut self, name: &str, parameter: &LazyArray<T>) -> Result<&mut Self> {
        let at = panic::Location::caller();
        let place = self.place(&parameter, at)?;
        if self.place(&name, at).is_ok_and(|named| named != place) {
            return Err(Error::invalid(format!("another parameter has the name {name:?}"), at));
        }
        self.parameters[place].label = Some(Label {
            name: name.into(),
            read: |path, name, at| Ok(value_of(npz::read::<T>(path, name)?, at)?),
            writable: |data| Box::new(Array::<T>::from_strided(data)),
        });
        Ok(self)
    }

    /// The names that have been given.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().filter_map(Slot::name)
    }

    /// Sets a parameter. The value is cast to its type and reshaped to its shape, so a scalar will do.
    #[track_caller]
    pub fn set(&mut self, parameter: impl Parameter, value: impl IntoLazy) -> Result<&mut Self> {
        let at = panic::Location::caller();
        let place = self.place(&parameter, at)?;
        let slot = &mut self.parameters[place];
        slot.value = Some(slot.converted(value_of(value, at)?, at)?);
        Ok(self)
    }

    /// The value of a parameter.
    #[track_caller]
    pub fn get<T: Element>(&self, parameter: impl Parameter) -> Result<LazyArray<T>> {
        let at = panic::Location::caller();
        let value = self.parameters[self.place(&parameter, at)?].value(at)?;
        match value.dtype() == DType::of::<T>() {
            true => Ok(LazyArray::new(Ok(value.clone()))),
            false => Err(Error::invalid(
                format!("this parameter holds {}, not {}", value.dtype(), DType::of::<T>()),
                at,
            )),
        }
    }

    /// Computes the outputs. It is an error if a parameter has no value.
    #[track_caller]
    pub fn call(&self) -> Result<R::Computed> {
        let (at, Snapshot { graph, nodes, leaves, scalars, closures }) =
            (panic::Location::caller(), &self.snapshot);
        let mut leaves: Vec<Value> = leaves.iter().map(|leaf| leaf.value.clone()).collect();
        for slot in &self.parameters {
            leaves[slot.leaf] = slot.value(at)?.clone();
        }
        let outputs =
            graph.instantiate(&leaves, scalars, closures, |entry| nodes[entry].location());
        compute(self.outline.lazy::<R>(Ok(outputs)))
    }

    fn labelled(&self) -> impl Iterator<Item = (&Slot, &Label)> {
        self.parameters.iter().filter_map(|slot| Some((slot, slot.label.as_ref()?)))
    }

    /// Writes the parameters that have names to an `.npz` file.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let at = panic::Location::caller();
        let array =
            |(slot, label): (&Slot, &Label)| Ok((label.writable)(elements(slot.value(at)?)?));
        let arrays = self.labelled().map(array).collect::<Result<Vec<_>>>()?;
        npz::write(path, &self.names().zip(arrays.iter().map(|it| &**it)).collect::<Vec<_>>())
    }

    /// Sets every parameter that has a name from an `.npz` file, or else none.
    ///
    /// Each must be there, with its own type and dimensions.
    #[track_caller]
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<&mut Self> {
        let (at, path) = (panic::Location::caller(), path.as_ref());
        let read = |(slot, Label { name, read, .. }): (&Slot, &Label)| {
            let value = read(path, name, at)?;
            let (found, needed) = (value.shape().dimensions(), slot.unknown.shape().dimensions());
            if found != needed {
                let problem = format!(
                    "{name:?} in {} has the dimensions {found:?}, not {needed:?}",
                    path.display()
                );
                return Err(Error::invalid(problem, at));
            }
            slot.converted(value, at)
        };
        let values = self.labelled().map(read).collect::<Result<Vec<_>>>()?;
        let named = self.parameters.iter_mut().filter(|slot| slot.label.is_some());
        named.zip(values).for_each(|(slot, value)| slot.value = Some(value));
        Ok(self)
    }
}

impl<R> fmt::Debug for Network<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parameters, outputs) = (self.parameters.len(), self.snapshot.graph.roots.len());
        write!(f, "Network({parameters} parameters, {outputs} outputs)")
    }
}
