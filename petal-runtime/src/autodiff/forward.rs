//! Forward mode: a trace and the tangents of some of its arrays in, those of its results out.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{
    flow::{Flags, LoopFlow},
    loops,
    map::is_outer_product,
    rule::{Rule, push_equivalent},
    term::{dense, zeros},
    trace::{Ports, Site, Trace, outputs},
};
use crate::{
    error::{Location, Result},
    graph::{Fold, Kind, Map, Op, Port, Value, build},
};

type Tangents = SmallVec<[Option<Value>; 4]>;

/// The tangent of each root, given those of `sources`, which have the types of their arrays.
pub fn push(trace: &Trace, sources: Vec<(Port, Value)>, at: Location) -> Result<Vec<Value>> {
    let graph = trace.graph();
    let tangents = sweep(trace, sources, &graph.roots)?.into_iter().zip(&graph.roots);
    tangents.map(|(it, &root)| it.map_or_else(|| zeros(graph.array(root), at), Ok)).collect()
}

/// The tangent of each of `sinks` that changes.
pub(super) fn sweep(
    trace: &Trace,
    sources: Vec<(Port, Value)>,
    sinks: &[Port],
) -> Result<Tangents> {
    let graph = trace.graph();
    let live = trace.between(&sources.iter().map(|it| it.0).collect::<Vec<_>>(), sinks);
    let mut tangents = Ports::new(graph, |_| None);
    for (port, tangent) in sources.into_iter().filter(|it| live[it.0]) {
        tangents[port] = Some(tangent);
    }
    let mut products = Products::of(trace);
    for (at, entry) in graph.entries.iter().enumerate() {
        let given: Tangents =
            graph.inputs(entry).iter().map(|&port| tangents[port].clone()).collect();
        let inputs: Flags = given.iter().map(Option::is_some).collect();
        let needed: Flags = outputs(graph, at).map(|port| live[port]).collect();
        if !inputs.contains(&true) || !needed.contains(&true) {
            continue;
        }
        let site = trace.site(at, |port| trace.snapshot.value(port));
        let found: Tangents = match site.rule(&inputs)? {
            Rule::Map(map) => {
                products.push(Port::Node { entry: at as u32, output: 0 }, map, &site, &given)?
            }
            Rule::Constant => continue,
            Rule::Linear => {
                smallvec![Some(products.apply(graph.inputs(entry)[0], &site, &given)?)]
            }
            Rule::Loop(it) => {
                let flow = LoopFlow::new(it, site.closures, &inputs, &needed);
                loops::push(it, &site, &flow, &given)?.into()
            }
            Rule::Custom(rule) => {
                let term = site.push_custom(rule, &given)?;
                smallvec![Some(dense(term.as_ref(), site.outputs[0].array(), site.at)?)]
            }
            Rule::Equivalent(trace) => smallvec![push_equivalent(&trace, &given)?],
        };
        for (port, tangent) in outputs(graph, at).zip(found).filter(|it| live[it.0]) {
            tangents[port] = tangent;
        }
    }
    Ok(sinks.iter().map(|&sink| tangents[sink].clone()).collect())
}

/// Keeps the two terms of the product rule apart until they are summed, so that the tangent of a
/// matrix product is two matrix products.
struct Products(HashMap<Port, Vec<Value>>);

impl Products {
    /// No terms yet, for each array that is summed.
    fn of(trace: &Trace) -> Self {
        let entries = trace.graph().entries.iter();
        let sums =
            entries.filter(|it| matches!(it.form.kind(), Kind::Reduce(it) if it.fold == Fold::Sum));
        Self(sums.map(|sum| (trace.graph().inputs(sum)[0], Vec::new())).collect())
    }

    fn push(
        &mut self,
        port: Port,
        map: &Map,
        site: &Site,
        given: &[Option<Value>],
    ) -> Result<Tangents> {
        let push = |given: &[Option<Value>]| {
            let mut found: Tangents = smallvec![None; site.outputs.len()];
            for (output, term) in site.push(map, given)? {
                found[output] = Some(dense(Some(&term), site.outputs[output].array(), site.at)?);
            }
            Result::Ok(found)
        };
        if let Some(terms) = self.0.get_mut(&port).filter(|_| is_outer_product(map, site)) {
            for input in (0..given.len()).filter(|&input| given[input].is_some()) {
                let mut alone: Tangents = smallvec![None; given.len()];
                alone[input].clone_from(&given[input]);
                terms.extend(push(&alone)?.swap_remove(0));
            }
        }
        push(given)
    }

    /// Applies a linear node whose first input is `port`.
    fn apply(&self, port: Port, site: &Site, given: &[Option<Value>]) -> Result<Value> {
        let terms = self.0.get(&port).filter(|_| given.len() == 1).into_iter().flatten();
        let mut total: Option<Value> = None;
        for term in terms {
            let sum = site.apply(&[Some(term.clone())])?;
            total = Some(match total {
                Some(total) => build::apply(Op::Add, &[(&total).into(), (&sum).into()], site.at)?,
                None => sum,
            });
        }
        total.map_or_else(|| site.apply(given), Ok)
    }
}
