//! Writes Graphviz's DOT language: a graph in, its picture out.

use std::fmt::{self, Display};

use super::{Graph, Kind, Port};
use crate::error::{Error, Location};

/// A directed graph in the DOT language of Graphviz. `Display` prints it.
#[derive(Clone, Debug, Default)]
pub struct Dot {
    statements: Vec<String>,
}

impl Dot {
    /// Adds a box. Whatever the lines hold, they stay text.
    pub(crate) fn node(&mut self, name: impl Display, lines: &[String]) {
        let escaped = |line: &String| {
            let line = line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            line.replace(char::is_control, " ")
        };
        let label = lines.iter().map(escaped).collect::<Vec<_>>().join("\\n");
        self.statements.push(format!("{name} [label=\"{label}\"]"));
    }

    pub(crate) fn edge(&mut self, from: impl Display, to: impl Display) {
        self.statements.push(format!("{from} -> {to}"));
    }

    /// One box that says why there is nothing to draw.
    pub(crate) fn of_error(error: &Error) -> Self {
        let mut dot = Self::default();
        dot.node("error", &[error.to_string()]);
        dot
    }

    /// One box for each leaf and node of a graph, with the line that built it.
    pub(crate) fn of_graph(graph: &Graph, locations: &[Location]) -> Self {
        let mut dot = Self::default();
        let name = |port: Port| match port {
            Port::Leaf(leaf) => format!("input{leaf}"),
            Port::Node { entry, .. } => format!("node{entry}"),
        };
        for (leaf, array) in (0..).zip(&graph.leaves) {
            dot.node(
                name(Port::Leaf(leaf)),
                &["input".into(), format!("{} on {}", array.dtype, array.shape)],
            );
        }
        for ((entry, node), location) in (0..).zip(&graph.entries).zip(locations) {
            let mut lines = vec![describe(node.form.kind())];
            lines.extend(
                node.form.outputs().iter().map(|it| format!("{} on {}", it.dtype, it.shape)),
            );
            lines.push(location.to_string());
            let this = name(Port::Node { entry, output: 0 });
            dot.node(&this, &lines);
            graph.inputs(node).iter().for_each(|&input| dot.edge(name(input), &this));
        }
        dot
    }
}

/// A word or two for a kind of node.
pub(crate) fn describe(kind: &Kind) -> String {
    match kind {
        Kind::Data => "data".into(),
        Kind::Unknown => "unknown".into(),
        Kind::Map(_) => "map".into(),
        Kind::Fuse(pieces) if pieces.len() <= 1 => "view".into(),
        Kind::Fuse(pieces) => format!("fuse of {} pieces", pieces.len()),
        Kind::Rearrange => "rearrange".into(),
        Kind::Reduce(reduce) => {
            format!("{:?} over axes {:?}", reduce.fold, reduce.axes).to_lowercase()
        }
        Kind::Call => "closure".into(),
        Kind::Routine(routine) => format!("{routine:?}"),
        Kind::Loop(it) => format!("loop of {} steps", it.steps),
    }
}

impl Display for Dot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "digraph {{\n    node [shape=box]")?;
        self.statements.iter().try_for_each(|statement| writeln!(f, "    {statement}"))?;
        writeln!(f, "}}")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_stay_text() {
        let mut dot = super::Dot::default();
        dot.node("n", &["C:\\new\"] x -> y [\"&lt;\n".into(), "b".into()]);
        assert_eq!(dot.statements, [r#"n [label="C:\\new\"] x -> y [\"&amp;lt; \nb"]"#]);
    }
}
