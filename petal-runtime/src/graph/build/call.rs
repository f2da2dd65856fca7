//! Nodes that run Rust code: a closure and its inputs in, a node out.

use std::sync::Arc;

use super::{broadcast, form, valid};
use crate::{
    array::DType,
    error::{Location, Result},
    graph::{ArrayFn, ArrayType, Closure, ElementFn, Form, Kind, Node, Recipe, Routine, Value},
    index::Shape,
};

/// `function` at every index of one or more `inputs`, which are broadcast.
///
/// # Safety
///
/// `function` reads elements of the types of `inputs`, and writes elements of the types `outputs`.
pub unsafe fn call(
    function: Arc<dyn ElementFn>,
    inputs: &[Value],
    outputs: &[DType],
    at: Location,
) -> Result<Arc<Node>> {
    let inputs = broadcast(inputs, at)?;
    let form = form("call", outputs, &inputs, at, || {
        let array = |&dtype| ArrayType { shape: inputs[0].shape().clone(), dtype };
        Ok(Form::new(Kind::Call, outputs.iter().map(array)))
    })?;
    let closures = vec![Closure::Element(function)];
    Ok(Node::new(form, Recipe { inputs, closures, ..Recipe::default() }, at))
}

/// The one result of `function` on the whole of `inputs`. The name is for messages.
///
/// # Safety
///
/// `function` returns one row-major array of `dtype`, with the dims of `shape`.
pub unsafe fn custom(
    name: &'static str,
    function: Arc<dyn ArrayFn>,
    inputs: &[Value],
    shape: &Shape,
    dtype: DType,
    at: Location,
) -> Result<Value> {
    let form = form("custom", (name, valid(shape, at)?.ranges(), dtype), &[], at, || {
        let output = ArrayType { shape: shape.clone(), dtype };
        Ok(Form::new(Kind::Routine(Routine::Custom(name)), [output]))
    })?;
    let closures = vec![Closure::Array(function)];
    Ok(Value::new(form, Recipe { inputs: inputs.into(), closures, ..Recipe::default() }, at))
}
