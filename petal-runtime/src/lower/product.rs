//! Finds the matrix products in a reduction: a sketch in, stages that are [`Contraction`]s out.
//!
//! Each product gets a stage to itself, and a factor that is an expression is stored first. So
//! `sum(k => 2.0 * a[i, k] * b[k, j])` scales `a` once, and not once for each column.

use smallvec::smallvec;

use super::{
    Contraction, Multiplication, Program, Reason,
    draft::{Draft, Job, Origin, Reduction, Sketch, Term},
    multiplication::Definition,
    reduction::largest,
};
use crate::{
    array::DType,
    graph::{Fold, Reg},
    index::{Affine, Dims},
};

/// One operand of a product.
enum Factor {
    /// A load, by the number of its source.
    Load(usize),
    /// An expression, and the axes along which it varies.
    Expression(Reg, Dims),
}

/// Takes the contractions out of a reduction. Appends the stages that store their factors, and
/// returns each contraction, and the reduction of whatever is left.
pub(super) fn separate(
    program: &mut Program,
    mut sketch: Sketch,
    stages: &mut Vec<Sketch>,
) -> (Vec<Sketch>, Option<Sketch>) {
    let mut products = Vec::new();
    for output in (0..sketch.outputs.len()).rev() {
        let Job::Reduce(reduction) = &mut sketch.job else { unreachable!("it is a reduction") };
        let kept = reduction.space.len() - reduction.axes;
        if reduction.folds[output] != Fold::Sum
            || factors(largest(&sketch.drafts), output, kept).is_none()
        {
            continue;
        }
        let folds = smallvec![reduction.folds.remove(output)];
        let mut product = Sketch {
            entry: sketch.entry,
            outputs: smallvec![sketch.outputs.remove(output)],
            job: Job::Reduce(Reduction { folds, ..reduction.clone() }),
            drafts: Vec::new(),
        };
        for rest in &mut sketch.drafts {
            let mut draft = rest.clone();
            draft.sinks = smallvec![rest.sinks.remove(output)];
            for factor in factors(&draft, 0, kept).into_iter().flatten() {
                if let Factor::Expression(value, axes) = factor {
                    stages.push(store(program, &mut draft, value, &axes, sketch.entry));
                }
            }
            [&mut draft, rest].into_iter().for_each(forget_unused_loads);
            product.drafts.push(draft);
        }
        products.push(product);
    }
    (products, (!sketch.outputs.is_empty()).then_some(sketch))
}

/// The term that a chain of inlined sources ends in.
pub(super) fn resolved(draft: &Draft, mut value: Reg) -> Reg {
    while let Term::Source(source) = draft.terms[value.index()].instr
        && let Origin::Inlined(inner) = draft.sources[source as usize].origin
    {
        value = inner;
    }
    value
}

/// Which sources some values depend on.
fn used_sources(draft: &Draft, values: impl IntoIterator<Item = Reg>) -> Vec<bool> {
    let (mut used, mut seen) = (vec![false; draft.sources.len()], vec![false; draft.terms.len()]);
    let mut stack: Vec<Reg> = values.into_iter().collect();
    while let Some(value) = stack.pop().map(|it| resolved(draft, it)) {
        if std::mem::replace(&mut seen[value.index()], true) {
            continue;
        }
        match &draft.terms[value.index()].instr {
            Term::Const(_) | Term::Scalar(_) => {}
            Term::Source(source) => used[*source as usize] = true,
            Term::Gather { source, keys } => {
                used[*source as usize] = true;
                stack.extend(keys.iter().map(|key| key.position));
            }
            Term::Apply(_, operands) => stack.extend(operands.iter().copied()),
            Term::Within { value, index, .. } => stack.extend([*value, *index]),
        }
    }
    used
}

/// Keeps the choices of later steps from weighing loads that no store needs.
fn forget_unused_loads(draft: &mut Draft) {
    let used = used_sources(draft, draft.sinks.iter().map(|sink| sink.value));
    for (source, is_used) in draft.sources.iter_mut().zip(used) {
        if !is_used && matches!(source.origin, Origin::Buffer(_)) {
            source.origin = Origin::Index;
        }
    }
}

/// The two factors of a sink's value, if storing those that are expressions makes a contraction.
fn factors(draft: &Draft, sink: usize, kept: usize) -> Option<[Factor; 2]> {
    let value = resolved(draft, draft.sinks[sink].value);
    let Multiplication { factors, absorbs } =
        Multiplication::of(value, |term| match &draft.terms[term.index()].instr {
            Term::Const(0) => Definition::Zero,
            Term::Apply(op, operands) => {
                Definition::Apply(*op, operands.iter().map(|&it| resolved(draft, it)).collect())
            }
            _ => Definition::Other,
        })?;
    let factors = [factor(draft, factors[0], kept)?, factor(draft, factors[1], kept)?];
    let [a, b] = factors.each_ref().map(|factor| match factor {
        Factor::Load(source) => draft.sources[*source].map.clone(),
        Factor::Expression(_, axes) => Affine::selecting(draft.extents.len(), axes.iter().copied()),
    });
    let prim = draft.terms[value.index()].prim;
    Contraction::new(prim, &draft.extents, kept, [&a, &b], absorbs).map(|_| factors)
}

/// `None` for an expression of a window, which would take a whole matrix of patches to store.
fn factor(draft: &Draft, value: Reg, kept: usize) -> Option<Factor> {
    if let Term::Source(source) = draft.terms[value.index()].instr
        && let Origin::Buffer(_) = draft.sources[source as usize].origin
    {
        return Some(Factor::Load(source as usize));
    }
    let used = used_sources(draft, [value]);
    let maps =
        || draft.sources.iter().zip(&used).filter(|(_, is_used)| **is_used).map(|(it, _)| &it.map);
    let slides =
        |row: &[i64]| [&row[..kept], &row[kept..]].iter().all(|it| it.iter().any(|&it| it != 0));
    let axes = (0..draft.extents.len()).filter(|&axis| maps().any(|map| map.uses(axis)));
    let is_window = maps().any(|map| map.rows().any(|(_, row)| slides(row)));
    (!is_window).then(|| Factor::Expression(value, axes.collect()))
}

/// Returns the stage that stores a term over the axes that it varies along, and has the draft load it.
fn store(
    program: &mut Program,
    draft: &mut Draft,
    value: Reg,
    axes: &[usize],
    entry: Option<u32>,
) -> Sketch {
    let (prim, rank) = (draft.terms[value.index()].prim, draft.extents.len());
    let dims: Dims = axes.iter().map(|&axis| draft.extents[axis]).collect();
    let buffer = program.add_temporary(DType::Prim(prim), &dims, Reason::Reused);
    let own_axis = |axis| axes.iter().position(|&it| it == axis).unwrap_or(axes.len());
    let mut stored = draft.clone();
    stored.reindex(&dims, &Affine::selecting(axes.len(), (0..rank).map(own_axis)));
    stored.place = Draft::over(&dims).place;
    stored.sinks.clear();
    stored.store(buffer, 0, Affine::identity(dims.len()), value);
    forget_unused_loads(&mut stored);

    let map = Affine::selecting(rank, axes.iter().copied());
    let source = draft.source(Origin::Buffer(buffer), 0, map);
    std::rc::Rc::make_mut(&mut draft.terms)[value.index()].instr = Term::Source(source);
    Sketch { entry, outputs: smallvec![buffer], job: Job::Evaluate, drafts: vec![stored] }
}
