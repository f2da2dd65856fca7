//! Tells users what one rank would do: a graph in, a [`Report`] out.

use std::{fmt::Write, panic};

use super::{
    Cluster,
    partition::{Grain, Local, Partition, Seat, Spread, Spreads, Step},
    slab::Slab,
};
use crate::{
    array::Layout,
    backend::{Explanation, Report, Signature},
    error::Result,
    graph::{ArrayType, Elements, Graph},
};

/// The partition for one rank. An unknown is taken to be spread as a computed array would be.
pub(crate) fn foresee(
    graph: &Graph,
    leaves: &[Option<Elements>],
    seat: Seat,
    grain: Grain,
) -> Partition {
    let spread = |(array, leaf): (&ArrayType, &Option<Elements>)| match leaf {
        Some(elements) => elements.storage::<Slab>().map_or(Spread::Whole, |it| it.held.spread),
        None => Spread::natural(array, seat.ranks, grain.small),
    };
    let leaves = graph.leaves.iter().zip(leaves).map(spread).collect();
    Partition::new(graph, &Spreads { leaves, roots: None }, seat, grain)
}

impl Cluster {
    pub(super) fn report(&self, graph: &Graph, leaves: &[Option<Elements>]) -> Result<Report> {
        let Seat { rank, ranks } = self.world.seat;
        let partition = foresee(graph, leaves, self.world.seat, self.grain);
        let (mut report, mut lines) = (Report::default(), String::new());
        for (number, (step, _)) in partition.steps.iter().enumerate() {
            let Step::Phase(phase) = step else {
                _ = writeln!(
                    lines,
                    "phase {number}: a loop, split as it runs and not counted here"
                );
                continue;
            };
            let mut parts = Vec::new();
            if let Some(exchange) = &phase.exchange {
                let bytes: usize = exchange.lengths(&partition.outline).sum();
                parts.push(format!(
                    "sends {} messages of {bytes} bytes in all",
                    exchange.sends.len()
                ));
            }
            let meanwhile = if phase.exchange.is_some() { "meanwhile " } else { "" };
            for (when, local) in [(meanwhile, &phase.interior), ("then ", &phase.edges)] {
                let Some(local) = local else { continue };
                let it = self.explain_local(&partition, local)?;
                parts.push(format!("{when}{} kernels in {} passes", it.kernels(), it.passes()));
                report.kernels += it.kernels();
                report.passes += it.passes();
                report.shards += it.shards();
                report.bytes_moved += it.bytes_moved();
                report.peak_bytes = report.peak_bytes.max(it.peak_bytes());
            }
            _ = writeln!(lines, "phase {number}: {}", parts.join(", "));
        }
        let (nodes, exchanges) = (graph.entries.len(), partition.traffic().exchanges);
        Ok(Report {
            text: format!("rank {rank} of {ranks}: {nodes} nodes, {exchanges} exchanges\n{lines}"),
            ..report
        })
    }

    fn explain_local(&self, partition: &Partition, local: &Local) -> Result<Explanation> {
        let places = local.targets.iter().map(|it| it.place(&partition.outline, self.world.seat));
        let signature = Signature {
            leaves: local.graph.leaves.iter().map(|leaf| Layout::row_major(leaf.dims())).collect(),
            destinations: places.map(|place| Some(place?.1)).collect(),
        };
        // Only its figures are read.
        let locations = vec![panic::Location::caller(); local.origins.len()];
        self.native.explain(local.graph.clone(), &signature, locations)
    }
}
