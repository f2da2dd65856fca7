//! Runs a loop as repeats of one plan for a stretch of unrolled steps.
//!
//! The stretch is an ordinary graph, so it fuses and tiles like a loop that the user unrolled, and
//! its size does not depend on the number of steps.

use std::sync::Arc;

use super::{Destination, Engine, Plan, Signature, routines::Call};
use crate::{
    array::{DType, Fresh, Layout, Strided},
    error::Result,
    graph::{Bindings, Entry, Graph, Kind, Loop, Port},
};

/// Enough steps for the deepest groups that pay, unless that makes too many nodes to plan quickly.
const MAX_STEPS: usize = 64;
const MAX_NODES: usize = 2048;

/// Some steps of a loop as one graph. Its leaves are the state, the captures, and then each step's
/// number and rows. Its roots are the state, and then each step's collected values.
pub(super) struct Stretch {
    pub steps: usize,
    pub graph: Graph,
    planned: Option<(Signature, Arc<dyn Plan>)>,
}

impl Stretch {
    pub fn new(it: &Loop, steps: usize) -> Self {
        let body = &it.body;
        let (mut graph, mut leaves) = (Graph::default(), vec![Port::Leaf(0); body.leaves.len()]);
        let rows = it.state + 1..it.state + 1 + it.rows;
        let add_leaf = |graph: &mut Graph, leaf: usize| {
            graph.leaves.push(body.leaves[leaf].clone());
            Port::Leaf(graph.leaves.len() as u32 - 1)
        };
        for leaf in (1..rows.start).chain(rows.end..leaves.len()) {
            leaves[leaf] = add_leaf(&mut graph, leaf);
        }
        let mut collected = Vec::new();
        for _ in 0..steps {
            for leaf in [0].into_iter().chain(rows.clone()) {
                leaves[leaf] = add_leaf(&mut graph, leaf);
            }
            let (first_entry, first_edge) = (graph.entries.len() as u32, graph.edges.len() as u32);
            let moved = |&port: &Port| match port {
                Port::Leaf(leaf) => leaves[leaf as usize],
                Port::Node { entry, output } => Port::Node { entry: first_entry + entry, output },
            };
            graph.edges.extend(body.edges.iter().map(moved));
            graph.entries.extend(body.entries.iter().map(|entry| Entry {
                edges: first_edge + entry.edges.start..first_edge + entry.edges.end,
                ..entry.clone()
            }));
            let roots: Vec<Port> = body.roots.iter().map(moved).collect();
            leaves[1..=it.state].copy_from_slice(&roots[..it.state]);
            collected.extend_from_slice(&roots[it.state..]);
        }
        graph.roots = [&leaves[1..=it.state], &collected].concat();
        Self { steps, graph, planned: None }
    }

    fn plan(&mut self, engine: &dyn Engine, signature: Signature) -> Result<Arc<dyn Plan>> {
        match &self.planned {
            Some((planned, plan)) if *planned == signature => Ok(plan.clone()),
            _ => {
                let plan = engine.plan(&self.graph, &signature)?;
                Ok(self.planned.insert((signature, plan)).1.clone())
            }
        }
    }
}

/// The place of one step in an array of collected values.
struct Row<'a> {
    array: &'a Fresh,
    step: usize,
}

impl Row<'_> {
    fn address(&self) -> *mut u8 {
        let pitch = self.array.layout().strides[0] as usize * self.array.dtype().size();
        self.array.as_mut_ptr().wrapping_add(self.step * pitch)
    }

    /// Its layout, unless it cannot be a destination.
    fn layout(&self) -> Option<Layout> {
        self.array.dtype().prim().map(|_| Layout::row_major(&self.array.layout().dims[1..]))
    }

    /// Fills the row with clones of opaque elements.
    ///
    /// # Safety
    ///
    /// `values` is row-major, with the row's type and size, and the row has not been written.
    unsafe fn fill(&self, values: &Strided) {
        let DType::Opaque(opaque) = values.dtype() else {
            unreachable!("numbers are written in place")
        };
        let (stride, len) = (opaque.size as isize, values.layout().len());
        // SAFETY: both runs have `len` elements of this type, by the caller's promise.
        unsafe {
            opaque.clone_run(values.as_ptr(), stride, self.address(), stride, len);
            self.array.mark_written(self.address(), stride, len);
        }
    }
}

pub(super) fn longest_stretch(it: &Loop) -> usize {
    // Inner loops do not fuse, and several at once would each hold what they collect.
    match it.body.entries.iter().any(|entry| matches!(entry.form.kind(), Kind::Loop(_))) {
        true => 1,
        false => (MAX_NODES / it.body.entries.len().max(1)).clamp(1, MAX_STEPS),
    }
}

pub(super) fn run(engine: &dyn Engine, it: &Loop, call: Call) -> Result<Vec<Strided>> {
    let collected =
        call.outputs[it.state..].iter().map(|array| Fresh::new(array.dtype, array.dims()));
    let collected: Vec<Fresh> = collected.collect::<Result<_, _>>()?;
    let mut stretch = Stretch::new(it, it.steps.min(longest_stretch(it)));
    let mut bindings = Bindings {
        leaves: [&call.inputs[..it.state], &call.inputs[it.walked().end..]].concat(),
        scalars: call.scalars.to_vec(),
        closures: call.closures.to_vec(),
        locations: it.locations.repeat(stretch.steps),
    };
    let mut done = 0;
    loop {
        if it.steps - done < stretch.steps {
            stretch = Stretch::new(it, it.steps - done);
        }
        let steps = (done..done + stretch.steps).map(|done| it.step(done));
        let numbers = Strided::from_vec(steps.clone().map(|step| step as i64).collect());
        bindings.leaves.truncate(call.inputs.len() - it.rows);
        for (at, step) in steps.clone().enumerate() {
            bindings.leaves.push(numbers.index_axis(0, at));
            let walked = call.inputs[it.walked()].iter();
            bindings.leaves.extend(walked.map(|array| array.index_axis(0, step)));
        }
        let rows: Vec<Row> =
            steps.flat_map(|step| collected.iter().map(move |array| Row { array, step })).collect();
        let plan = stretch.plan(
            engine,
            Signature {
                leaves: bindings.leaves.iter().map(|leaf| leaf.layout().clone()).collect(),
                destinations: (0..it.state)
                    .map(|_| None)
                    .chain(rows.iter().map(Row::layout))
                    .collect(),
            },
        )?;
        let destination = |row: &Row| match row.array.dtype().prim() {
            Some(_) => Destination::Given(row.address()),
            None => Destination::Fresh(None),
        };
        let state = (0..it.state).map(|_| Destination::Fresh(None));
        let mut destinations: Vec<Destination> =
            state.chain(rows.iter().map(destination)).collect();
        // SAFETY: the plan is for this graph and these layouts. The rows are disjoint parts of
        // arrays that nothing else has seen yet.
        unsafe { plan.run(&stretch.graph, &bindings, &mut destinations)? };
        for (root, destination) in destinations.into_iter().enumerate() {
            match (destination, root.checked_sub(it.state)) {
                (Destination::Fresh(Some(state)), None) => bindings.leaves[root] = state,
                // SAFETY: it is the plan's fresh result for this row.
                (Destination::Fresh(Some(values)), Some(row)) => unsafe { rows[row].fill(&values) },
                _ => {}
            }
        }
        done += stretch.steps;
        if done == it.steps {
            break;
        }
    }
    bindings.leaves.truncate(it.state);
    // SAFETY: every step has written its row.
    bindings.leaves.extend(collected.into_iter().map(|array| unsafe { array.finish() }));
    Ok(bindings.leaves)
}
