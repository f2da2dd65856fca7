//! Reverse mode: a trace and the cotangents of its results in, those of any of its arrays out.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    checkpoint::{Budget, Taped},
    flow::{Flags, LoopFlow, chosen},
    loops,
    mark::viewed,
    recompute,
    rule::Rule,
    template::Shares,
    term::{Term, dense},
    total::Total,
    trace::{Ports, Trace, leaf, outputs},
};
use crate::{
    error::{Error, Location, Result},
    graph::{Kind, Port, Value, build},
};

/// A trace with its seeds. It remembers the cotangents that it has found, so that gradients which
/// are asked for one by one still share their work.
pub struct Reverse {
    trace: Trace,
    seeds: Vec<(Port, Term)>,
    /// A known cotangent is `None` if it is 0.
    known: Ports<Option<Option<Term>>>,
    /// The loops that collect what their adjoints need already, each with its body's budget.
    pub(super) taped: Vec<(usize, Budget)>,
    at: Location,
}

/// What one sweep finds.
pub(super) struct Pulled {
    /// The results again, sharing their forward pass with the gradients.
    pub roots: Vec<Value>,
    pub terms: Vec<Option<Term>>,
}

impl Reverse {
    /// One seed for each root, which is broadcast to its shape.
    pub fn new(trace: Trace, seeds: &[Value], at: Location) -> Result<Self> {
        let fit = |(root, seed): (Value, &Value)| {
            if !root.dtype().prim().is_some_and(|prim| prim.is_float()) {
                let problem = format!("only floats have derivatives, and not the {root:?}");
                return Err(Error::invalid(problem, at));
            }
            let mut reshaping = build::Reshaping::new(seed.clone(), at);
            if seed.array() != root.array() {
                reshaping.shape(root.shape())?;
            }
            Ok((!root.shape().is_empty()).then(|| Term::whole(reshaping.finish())))
        };
        let seeds = trace.roots().zip(seeds).map(fit).collect::<Result<Vec<_>>>()?;
        Ok(Self::seeded(trace, seeds, at))
    }

    pub(super) fn seeded(
        trace: Trace,
        seeds: impl IntoIterator<Item = Option<Term>>,
        at: Location,
    ) -> Self {
        let seeds = trace.graph().roots.iter().zip(seeds);
        let seeds = seeds.filter_map(|(&root, seed)| Some((root, seed?))).collect();
        Self { known: Ports::new(trace.graph(), |_| None), trace, seeds, taped: Vec::new(), at }
    }

    /// The history of the results.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// The results, and the gradient for each of `targets`.
    pub fn gradients(
        &mut self,
        targets: &[Port],
        budget: Budget,
    ) -> Result<(Vec<Value>, Vec<Value>)> {
        let Pulled { roots, terms } = self.sweep(targets, budget)?;
        let gradient = |(term, &port): (&Option<Term>, &Port)| {
            let target = self.trace.snapshot.value(port);
            if !target.dtype().prim().is_some_and(|prim| prim.is_float()) {
                let problem = format!("only floats have gradients, and not the {target:?}");
                return Err(Error::invalid(problem, self.at));
            }
            let gradient = dense(term.as_ref(), target.array(), self.at)?;
            // Zeros count as built on their target too, so that they can be differentiated again.
            Ok(if term.is_some() { gradient } else { viewed(&gradient, &[target], None, self.at) })
        };
        Ok((roots, terms.iter().zip(targets).map(gradient).collect::<Result<_>>()?))
    }

    /// The terms of the `wanted` leaves, counting from the leaf `first`.
    pub(super) fn pull_leaves(
        mut self,
        first: usize,
        wanted: &[bool],
        budget: Budget,
    ) -> Result<Shares> {
        let targets: Vec<Port> = chosen(wanted).map(|at| leaf(first + at)).collect();
        let terms = self.sweep(&targets, budget)?.terms;
        Ok(chosen(wanted).zip(terms).filter_map(|(at, term)| Some((at, term?))).collect())
    }

    pub(super) fn sweep(&mut self, targets: &[Port], budget: Budget) -> Result<Pulled> {
        let Self { trace, known, .. } = self;
        let graph = trace.graph();
        let live = trace.between(targets, &self.seeds.iter().map(|it| it.0).collect::<Vec<_>>());
        let is_wanted = Ports::new(graph, |port| live[port] && known[port].is_none());
        let wanted = |entry: usize| -> Flags {
            graph.inputs(&graph.entries[entry]).iter().map(|&port| is_wanted[port]).collect()
        };
        let flow = |entry: usize| {
            let Kind::Loop(it) = graph.entries[entry].form.kind() else { return None };
            let reached: Flags = outputs(graph, entry).map(|port| live[port]).collect();
            let closures = graph.entries[entry].closures(&trace.snapshot.closures);
            (wanted(entry).contains(&true) && reached.contains(&true))
                .then(|| (it, LoopFlow::new(it, closures, &wanted(entry), &reached)))
        };
        let body_budget = |entry: usize| {
            let node = std::sync::Arc::as_ptr(&trace.snapshot.nodes[entry]).addr();
            self.taped.iter().find(|it| it.0 == node).map(|it| it.1)
        };
        let mut tapes: HashMap<usize, Taped> = HashMap::default();
        let mut values = recompute::rebased(trace, |entry, values| {
            let Some((it, flow)) = flow(entry).filter(|_| body_budget(entry).is_none()) else {
                return Ok(None);
            };
            let site = trace.site(entry, |port| values[port].clone());
            let taped = Taped::new(it, &site, &flow, budget)?;
            Ok(Some(tapes.entry(entry).or_insert(taped).trace.roots().collect()))
        })?;
        let roots = graph.roots.iter().map(|&root| values[root].clone()).collect();
        recompute::between_checkpoints(trace, &live, &mut values);

        let mut totals = Ports::new(graph, |_| Total::default());
        for (port, seed) in self.seeds.iter().filter(|it| is_wanted[it.0]) {
            totals[*port].add(seed.clone(), self.at)?;
        }
        let mut finish = |totals: &mut Ports<Total>, port: Port| {
            if is_wanted[port] {
                let at = values[port].node.location();
                known[port] =
                    Some(std::mem::take(&mut totals[port]).finish(graph.array(port), at)?);
            }
            Result::Ok(known[port].clone().flatten())
        };
        for entry in (0..graph.entries.len()).rev() {
            let given = outputs(graph, entry).map(|port| finish(&mut totals, port));
            let given = given.collect::<Result<SmallVec<[Option<Term>; 1]>>>()?;
            let wanted = wanted(entry);
            if !wanted.contains(&true) || given.iter().all(Option::is_none) {
                continue;
            }
            let site = trace.site(entry, |port| values[port].clone());
            let shares = match site.rule(&wanted)? {
                Rule::Map(map) => site.pull(Some(map), &given, &wanted)?,
                Rule::Constant => continue,
                Rule::Linear => site.pull(None, &given, &wanted)?,
                Rule::Custom(rule) => site.pull_custom(rule, given[0].as_ref(), &wanted)?,
                Rule::Equivalent(inner) => {
                    Self::seeded(*inner, given, site.at).pull_leaves(0, &wanted, budget)?
                }
                Rule::Loop(_) => match (tapes.remove(&entry), flow(entry), body_budget(entry)) {
                    (Some(Taped { trace, loops }), ..) => {
                        Self { taped: loops, ..Self::seeded(trace, given, site.at) }
                            .pull_leaves(0, &wanted, budget)?
                    }
                    (None, Some((it, flow)), Some(budget)) => {
                        loops::pull(it, &site, &flow, &given, budget)?
                    }
                    _ => continue,
                },
            };
            for (input, term) in shares.into_iter().filter(|it| wanted[it.0]) {
                totals[graph.inputs(&graph.entries[entry])[input]].add(term, site.at)?;
            }
        }
        for number in 0..graph.leaves.len() {
            finish(&mut totals, leaf(number))?;
        }
        Ok(Pulled {
            roots,
            terms: targets.iter().map(|&port| known[port].clone().flatten()).collect(),
        })
    }
}
