//! The derivatives of a loop, which are loops.
//!
//! Tangents join the state and go the same way. Cotangents go the other way, along the states that
//! the loop has collected, and sum up those of the captures as they go.

use super::{
    Budget, Reverse, Trace,
    flow::{LoopFlow, chosen},
    forward,
    template::Shares,
    term::{Term, dense, zeros},
    trace::{Site, leaf},
};
use crate::{
    error::Result,
    graph::{
        ArrayType, Direction, Loop, Op, Value,
        build::{self, Body, Turn, row_type},
    },
};

pub(super) fn types<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<ArrayType> {
    values.into_iter().map(|value| value.array().clone()).collect()
}

pub(super) fn row_types<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<ArrayType> {
    values.into_iter().map(|value| row_type(value.array())).collect()
}

/// The leaves of a loop's body: the step, the state, the rows and its own captures.
pub(super) fn leaves(
    it: &Loop,
    site: &Site,
    step: &Value,
    state: &[Value],
    rows: &[Value],
) -> Vec<Value> {
    let (state, rows) = (&state[..it.state], &rows[..it.rows]);
    [std::slice::from_ref(step), state, rows, &site.inputs[it.walked().end..]].concat()
}

/// New nodes for one step on these leaves: the next state, and then the values to collect.
pub(super) fn step(it: &Loop, site: &Site, leaves: &[Value]) -> Vec<Value> {
    it.body.instantiate(leaves, site.scalars, site.closures, |entry| it.locations[entry])
}

/// The places among `flags` of the arrays of numbers that have a derivative.
fn numeric(flags: &[bool], arrays: &[Value], places: std::ops::Range<usize>) -> Vec<usize> {
    chosen(flags).filter(|at| places.contains(at) && arrays[*at].dtype().prim().is_some()).collect()
}

/// The tangent of each output, from those of the inputs.
pub(super) fn push(
    it: &Loop,
    site: &Site,
    flow: &LoopFlow,
    given: &[Option<Value>],
) -> Result<Vec<Option<Value>>> {
    let (inputs, at) = (&site.inputs, site.at);
    let carried = numeric(&flow.inputs, inputs, 0..it.state);
    let moving = numeric(&flow.inputs, inputs, it.walked());
    let collected = numeric(&flow.outputs, &site.outputs, it.state..site.outputs.len());
    let tangent =
        |&input: &usize| given[input].clone().map_or_else(|| zeros(inputs[input].array(), at), Ok);
    let with_tangents = |primal: &[Value], places: &[usize]| {
        primal.iter().cloned().map(Ok).chain(places.iter().map(tangent)).collect::<Result<Vec<_>>>()
    };
    let first = with_tangents(&inputs[..it.state], &carried)?;
    let walked = with_tangents(&inputs[it.walked()], &moving)?;
    let turn = Turn::new(types(&first), row_types(&walked), at);
    let leaves = leaves(it, site, &turn.step, &turn.state, &turn.rows);
    let trace = Trace::new(step(it, site, &leaves), &leaves);
    let captured = (it.walked().end..inputs.len()).filter_map(|at| Some((at, given[at].clone()?)));
    let sources = (carried.iter().copied().zip(turn.state[it.state..].iter().cloned()))
        .chain(moving.iter().copied().zip(turn.rows[it.rows..].iter().cloned()))
        .chain(captured)
        .map(|(input, tangent)| (leaf(1 + input), tangent));
    let changing = [&carried[..], &collected].concat();
    let sinks: Vec<_> = changing.iter().map(|&root| trace.graph().roots[root]).collect();
    let mut roots: Vec<Value> = trace.roots().take(it.state).collect();
    for (tangent, sink) in forward::sweep(&trace, sources.collect(), &sinks)?.into_iter().zip(sinks)
    {
        roots.push(tangent.map_or_else(|| zeros(trace.graph().array(sink), at), Ok)?);
    }
    drop(trace);
    let results =
        turn.close(&roots)?.repeat(it.steps, it.direction, &first, build::along(&walked))?;
    let mut tangents = vec![None; site.outputs.len()];
    for (output, tangent) in changing.into_iter().zip(&results[it.state..]) {
        tangents[output] = Some(tangent.clone());
    }
    Ok(tangents)
}

/// One step of the reverse sweep.
///
/// Its state is the cotangents of the loop's state and then of its captures. It walks along the
/// loop's states, the loop's own walked arrays and the cotangents of what that collected. It collects
/// the cotangents of the rows.
pub(super) struct Backward {
    pub body: Body,
    /// The input of the loop that each of its outputs is the cotangent of.
    inputs: Vec<usize>,
    /// The collected outputs of the loop whose cotangents it walks along.
    collected: Vec<usize>,
}

impl Backward {
    pub fn new(it: &Loop, site: &Site, flow: &LoopFlow, budget: Budget) -> Result<Self> {
        let (inputs, outputs, at) = (&site.inputs, &site.outputs, site.at);
        let carried = numeric(&flow.inputs, inputs, 0..it.state);
        let summed = numeric(&flow.inputs, inputs, it.walked().end..inputs.len());
        let collected = numeric(&flow.outputs, outputs, it.state..outputs.len());
        let state = types(carried.iter().chain(&summed).map(|&input| &inputs[input]));
        let walked =
            inputs[it.walked()].iter().chain(collected.iter().map(|&output| &outputs[output]));
        let turn = Turn::new(state, [types(&inputs[..it.state]), row_types(walked)].concat(), at);
        let leaves = leaves(it, site, &turn.step, &turn.rows, &turn.rows[it.state..]);
        let mut seeds = vec![None; outputs.len()];
        let of_collected = collected.iter().zip(&turn.rows[it.state + it.rows..]);
        for (&output, cotangent) in carried.iter().zip(&turn.state).chain(of_collected) {
            seeds[output] = Some(Term::whole(cotangent.clone()));
        }
        let reverse = Reverse::seeded(Trace::new(step(it, site, &leaves), &leaves), seeds, at);
        let shares = reverse.pull_leaves(1, &flow.inputs, budget)?;
        let order = [&carried[..], &summed, &numeric(&flow.inputs, inputs, it.walked())].concat();
        let mut roots = Vec::with_capacity(order.len());
        for (place, &input) in order.iter().enumerate() {
            let term = shares.iter().find(|share| share.0 == input).map(|share| &share.1);
            let cotangent = dense(term, leaves[1 + input].array(), at)?;
            roots.push(match summed.contains(&input) {
                true => {
                    build::apply(Op::Add, &[(&turn.state[place]).into(), (&cotangent).into()], at)?
                }
                false => cotangent,
            });
        }
        drop(shares);
        Ok(Self { body: turn.close(&roots)?, inputs: order, collected })
    }
}

/// The terms of the inputs of a loop that collects each state that its adjoint reads.
pub(super) fn pull(
    it: &Loop,
    site: &Site,
    flow: &LoopFlow,
    given: &[Option<Term>],
    budget: Budget,
) -> Result<Shares> {
    let Backward { body, inputs, collected } = Backward::new(it, site, flow, budget)?;
    let cotangent =
        |output: usize| dense(given[output].as_ref(), site.outputs[output].array(), site.at);
    let first =
        inputs.iter().filter(|input| !it.walked().contains(input)).map(|&input| {
            match input < it.state {
                true => cotangent(input),
                false => zeros(site.inputs[input].array(), site.at),
            }
        });
    let walked = |row: usize| match row.checked_sub(it.walked().end) {
        Some(place) => cotangent(collected[place]),
        None if row >= it.state => Ok(site.inputs[row].clone()),
        None => {
            let tape = it.body.roots[it.state..].iter().position(|&root| root == leaf(1 + row));
            Ok(site.outputs[it.state + tape.expect("the loop collects this state")].clone())
        }
    };
    let first = first.collect::<Result<Vec<_>>>()?;
    let order = match it.direction {
        Direction::Ascending => Direction::Descending,
        Direction::Descending => Direction::Ascending,
    };
    let cotangents = body.repeat(it.steps, order, &first, walked)?;
    Ok(inputs.into_iter().zip(cotangents.into_iter().map(Term::whole)).collect())
}
