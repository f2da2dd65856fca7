//! The derivative of each kind of node, in both directions.
//!
//! Few nodes have a rule of their own. A linear one pushes a tangent by being applied to it, and
//! the others are differentiated as an equivalent graph.

use std::slice::from_ref;

use smallvec::{SmallVec, smallvec};

use super::{
    Budget, Reverse, Trace,
    flow::chosen,
    forward,
    invert::Readers,
    map::{self, Unguarded},
    mark::{Mark, Pullback},
    template::{Replay, Shares},
    term::{Access, Term, dense, embedding, zeros},
    trace::{Site, leaf},
};
use crate::{
    error::{Error, Result},
    graph::{
        Direction, Fold, Kind, Loop, Map, Op, Piece, Recipe, Routine, Transform, Value,
        build::{self, Constant, Operation, Turn},
        op::Function,
    },
    index::{Affine, Shape},
};

pub(super) enum Rule<'a> {
    Constant,
    Map(&'a Map),
    Linear,
    Loop(&'a Loop),
    Custom(&'a Pullback),
    /// The graph from the node's inputs to an array with the derivatives of its output.
    Equivalent(Box<Trace>),
}

impl<'a> Site<'a> {
    /// The rule of a node that a derivative passes through, from or to these inputs.
    pub fn rule(&self, inputs: &[bool]) -> Result<Rule<'a>> {
        let refuse = |problem: &str| Err(Error::invalid(problem, self.at));
        let (at, input) = (self.at, &self.inputs[0]);
        match Mark::of(self.form, self.closures) {
            Some(Mark::Stop) => return Ok(Rule::Constant),
            Some(Mark::Custom(rule)) if !inputs[0] => return Ok(Rule::Custom(rule)),
            Some(Mark::Custom(_)) => {
                return refuse(
                    "the function of this `custom_gradient` captures an array that is being \
                     differentiated, which its rule cannot answer for; make it an argument",
                );
            }
            None => {}
        }
        let equivalent = match self.form.kind() {
            Kind::Map(map) => return Ok(Rule::Map(map)),
            Kind::Loop(it) => return Ok(Rule::Loop(it)),
            Kind::Call | Kind::Routine(Routine::Custom(_)) => {
                return refuse(
                    "cannot differentiate through this Rust closure; write it with `lazy_kernel!` \
                     or array operations, give it a rule with `custom_gradient`, or make its \
                     result a constant with `stop_gradient`",
                );
            }
            Kind::Reduce(it) if it.fold == Fold::Product => {
                build::product_by_tree(input, &it.axes, at)?
            }
            Kind::Reduce(it) if it.fold != Fold::Sum => self.mean_of_extremes(&it.axes)?,
            Kind::Routine(Routine::Sort) => {
                let axis = input.shape().rank() - 1;
                build::gather_along(input, axis, &build::argsort(input, axis, at)?, at)?
            }
            &Kind::Routine(Routine::Cumulate { fold: Fold::Product, axis }) => {
                self.running_product(axis)?
            }
            _ => return Ok(Rule::Linear),
        };
        let floor = [&self.inputs[..], &self.outputs].concat();
        Ok(Rule::Equivalent(Box::new(Trace::new(vec![equivalent], &floor))))
    }

    /// The mean of the elements that tie for a minimum or maximum.
    fn mean_of_extremes(&self, axes: &[usize]) -> Result<Value> {
        let (at, input) = (self.at, &self.inputs[0]);
        let both = |op: Op, a: &Value, b: &Value| build::apply(op, &[a.into(), b.into()], at);
        let extreme = build::repeat(&self.outputs[0], input.shape(), axes, at)?;
        let is_nan = build::apply(Function::IsNan, &[input.into()], at)?;
        let hit = both(Op::Or, &both(Op::Eq, input, &extreme)?, &is_nan)?;
        let zero = Constant::zero(input.dtype());
        let hits = build::apply(Op::Select, &[(&hit).into(), input.into(), zero.into()], at)?;
        let ones = build::apply(Operation::Cast(input.dtype()), &[(&hit).into()], at)?;
        let sum = |value| build::reduce(Fold::Sum, value, axes, at);
        both(Op::Div, &sum(&hits)?, &sum(&ones)?)
    }

    /// As a loop, which unlike a quotient of products is exact where a factor is 0.
    fn running_product(&self, axis: usize) -> Result<Value> {
        let (at, range) = (self.at, self.inputs[0].shape().ranges()[axis]);
        let walked = build::move_axis(&self.inputs[0], axis, 0, range, at)?;
        let row = build::row_type(walked.array());
        let ones = build::fill(&row.shape, Constant::from(1), at)?;
        let ones = build::apply(Operation::Cast(row.dtype), &[(&ones).into()], at)?;
        let turn = Turn::new([row.clone()], [row], at);
        let next = build::apply(Op::Mul, &[(&turn.state[0]).into(), (&turn.rows[0]).into()], at)?;
        let body = turn.close(&[next.clone(), next])?;
        let products =
            body.repeat(range.len(), Direction::Ascending, &[ones], build::along(&[walked]))?;
        build::move_axis(&products[1], 0, axis, range, at)
    }

    /// Runs `rule` on stand-ins for this node and for `extra`, or else repeats what it did before.
    fn replay(
        &self,
        mut replay: Replay<'a>,
        extra: impl Iterator<Item = Value>,
        rule: impl FnOnce(&Site, &mut dyn Iterator<Item = Value>) -> Result<Shares>,
    ) -> Result<Shares> {
        (replay.form, replay.scalars) = (Some(self.form), self.scalars);
        let own = self.inputs.iter().chain(&self.outputs).cloned();
        let arrays: SmallVec<[Value; 8]> = own.chain(extra).collect();
        replay.run(&arrays, |arrays| {
            let mut arrays = arrays.iter().cloned();
            let inputs = arrays.by_ref().take(self.inputs.len()).collect();
            let outputs = arrays.by_ref().take(self.outputs.len()).collect();
            rule(&Site { inputs, outputs, ..*self }, &mut arrays)
        })
    }

    /// The terms of the `wanted` inputs of a map, or of a linear node if there is none.
    pub fn pull(
        &self,
        map: Option<&Map>,
        given: &[Option<Term>],
        wanted: &[bool],
    ) -> Result<Shares> {
        let mut replay = Replay::new("pull", self.at);
        let map = map.map(|map| (map, Unguarded::of(map, self)));
        replay.key.value((wanted, map.map(|(_, unguarded)| unguarded)));
        for term in given {
            replay.key.value(term.as_ref().map(|term| &term.place.map));
        }
        self.replay(replay, given.iter().flatten().map(|it| it.value.clone()), |site, values| {
            let mut access = |term: &Term| Some(Access { value: values.next()?, ..term.access() });
            let given: Vec<_> = given.iter().map(|it| it.as_ref().and_then(&mut access)).collect();
            match (map, &given[0]) {
                (Some((map, unguarded)), _) => map::pull(map, site, unguarded, &given, wanted),
                (None, cotangent) => {
                    site.transpose(cotangent.as_ref().expect("it has one"), wanted)
                }
            }
        })
    }

    /// The tangents of the outputs of a map.
    pub fn push(&self, map: &Map, given: &[Option<Value>]) -> Result<Shares> {
        let (mut replay, unguarded) = (Replay::new("push", self.at), Unguarded::of(map, self));
        replay.key.value(unguarded);
        for tangent in given {
            replay.key.value(tangent.is_some());
        }
        self.replay(replay, given.iter().flatten().cloned(), |site, values| {
            let given: Vec<_> =
                given.iter().map(|it| it.as_ref().and_then(|_| values.next())).collect();
            Ok(map::push(map, site, unguarded, &given))
        })
    }

    /// Applies a linear node to the tangents of its inputs.
    pub fn apply(&self, given: &[Option<Value>]) -> Result<Value> {
        let operand = |(input, tangent): (&Value, &Option<Value>)| match tangent {
            Some(tangent) => Ok(tangent.clone()),
            None if input.dtype() == self.outputs[0].dtype() => zeros(input.array(), self.at),
            None => Ok(input.clone()),
        };
        let inputs = self.inputs.iter().zip(given).map(operand).collect::<Result<_>>()?;
        Ok(Value::new(self.form.clone(), Recipe { inputs, ..Recipe::default() }, self.at))
    }

    /// Applies the transpose of a linear node.
    fn transpose(&self, cotangent: &Access, wanted: &[bool]) -> Result<Shares> {
        let (at, input) = (self.at, &self.inputs[0]);
        let dense = || cotangent.shaped(self.outputs[0].shape(), at);
        let whole = Shape::from_dimensions(&input.shape().dimensions());
        let access = match self.form.kind() {
            Kind::Fuse(pieces) => {
                let pieces = pieces.iter().filter(|piece| wanted[piece.read.input as usize]);
                return pieces.map(|piece| self.return_piece(piece, cotangent)).collect();
            }
            &Kind::Routine(Routine::ScatterAdd { axis }) => {
                let gathered = build::gather(&dense()?, axis, &self.inputs[1], at)?;
                let (extents, dims) =
                    (gathered.shape().dimensions(), self.inputs[2].shape().dimensions());
                let mut shares: Shares = smallvec![(0, Term::new(whole, cotangent.clone()))];
                if !extents.contains(&0) {
                    let repeating = Affine::identity(dims.len()).normalized(&dims);
                    let read = repeating.after(&Affine::selecting(extents.len(), 0..dims.len()));
                    shares.push((
                        2,
                        Readers::new(extents, &read).invert(&gathered.into(), &dims, at)?,
                    ));
                }
                shares.retain(|(input, _)| wanted[*input]);
                return Ok(shares);
            }
            Kind::Reduce(sum) => {
                let kept = (0..whole.rank()).filter(|axis| !sum.axes.contains(axis));
                cotangent.after(&Affine::selecting(whole.rank(), kept))
            }
            Kind::Rearrange => build::rearrange(&dense()?, &whole, at)?.into(),
            &Kind::Routine(Routine::Cumulate { fold, axis }) => {
                let sums = build::cumulate(fold, &build::reverse(&dense()?, axis, at)?, axis, at)?;
                build::reverse(&sums, axis, at)?.into()
            }
            Kind::Routine(Routine::Fourier(direction)) => {
                let opposite = match direction {
                    Transform::Forward => Transform::Inverse,
                    Transform::Inverse => Transform::Forward,
                };
                build::fourier(opposite, &dense()?, whole.rank() - 1, at)?.into()
            }
            other => unreachable!("{other:?} is not linear"),
        };
        Ok(smallvec![(0, Term::new(whole, access))])
    }

    fn return_piece(
        &self,
        Piece { region, read }: &Piece,
        cotangent: &Access,
    ) -> Result<(usize, Term)> {
        let sent = cotangent.after(&embedding(region));
        let dims = self.inputs[read.input as usize].shape().dimensions();
        let term = Readers::new(region.dimensions(), &read.map).invert(&sent, &dims, self.at)?;
        Ok((read.input as usize, term))
    }

    /// The cotangents that a user's rule gives for the arguments, which follow input 0.
    fn call(&self, rule: &Pullback, cotangent: &Value) -> Result<Vec<Value>> {
        let (arguments, cotangents) =
            (&self.inputs[1..], rule(&self.inputs[1..], &self.outputs[0], cotangent)?);
        let refuse = |problem: String| Err(Error::invalid(problem, self.at));
        if cotangents.len() != arguments.len() {
            let (given, needed) = (cotangents.len(), arguments.len());
            return refuse(format!(
                "this custom rule gave {given} gradients for {needed} arguments"
            ));
        }
        match cotangents.iter().zip(arguments).find(|(a, b)| a.array() != b.array()) {
            Some((given, argument)) => refuse(format!(
                "this custom rule gave a gradient of shape {} for an argument of shape {}",
                given.shape(),
                argument.shape()
            )),
            None => Ok(cotangents),
        }
    }

    pub fn pull_custom(
        &self,
        rule: &Pullback,
        given: Option<&Term>,
        wanted: &[bool],
    ) -> Result<Shares> {
        let cotangents = self.call(rule, &dense(given, self.outputs[0].array(), self.at)?)?;
        Ok(chosen(wanted)
            .map(|input| (input, Term::whole(cotangents[input - 1].clone())))
            .collect())
    }

    /// A rule is linear in its cotangent, so its own transpose pushes tangents.
    pub fn push_custom(&self, rule: &Pullback, given: &[Option<Value>]) -> Result<Option<Term>> {
        let probe = zeros(self.outputs[0].array(), self.at)?;
        let floor = [from_ref(&probe), &self.inputs, &self.outputs].concat();
        let trace = Trace::new(self.call(rule, &probe)?, &floor);
        let seeds = given[1..].iter().map(|tangent| tangent.clone().map(Term::whole));
        Ok(Reverse::seeded(trace, seeds, self.at)
            .sweep(&[leaf(0)], Budget::SquareRoot)?
            .terms
            .swap_remove(0))
    }
}

/// The tangent of the root of an equivalent graph.
pub(super) fn push_equivalent(trace: &Trace, given: &[Option<Value>]) -> Result<Option<Value>> {
    let sources = given.iter().enumerate().filter_map(|(at, it)| Some((leaf(at), it.clone()?)));
    Ok(forward::sweep(trace, sources.collect(), &trace.graph().roots)?.swap_remove(0))
}
