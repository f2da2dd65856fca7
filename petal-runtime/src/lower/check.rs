//! Checks a program against the promises that later stages rely on.

use super::{Action, Home, Kernel, Program, Stage, volume};

/// Panics unless every access is in bounds, every buffer is written before it is read, and every
/// stage writes as many elements as its outputs have.
pub fn check(program: &Program) {
    let is_given = |it: &super::Buffer| matches!(it.home, Home::Leaf(_)) || it.layout.is_empty();
    let mut is_written: Vec<bool> = program.buffers.iter().map(is_given).collect();
    for (number, stage) in program.stages.iter().enumerate() {
        for input in stage.inputs() {
            let input = program.storage(input);
            assert!(is_written[input.index()], "stage {number} reads {input} too early");
        }
        stage.kernels().iter().for_each(|kernel| check_kernel(program, stage, kernel));
        for &output in &stage.outputs {
            let writing = stage.kernels().iter().filter(|kernel| !kernel.accumulates());
            let stores = |kernel: &Kernel| {
                let count = kernel.stores.iter().filter(|it| it.buffer == output && it.part == 0);
                count.count() as f64 * volume(&kernel.extents[..kernel.parallel_axes()])
            };
            let (written, size): (f64, f64) =
                (writing.map(stores).sum(), volume(program[output].dims()));
            assert!(
                stage.kernels().is_empty() || (written - size).abs() <= size * 1e-12,
                "stage {number} writes {written} of the {size} elements of {output}"
            );
            is_written[program.storage(output).index()] = true;
        }
    }
    assert!(program.roots.iter().all(|root| is_written[root.index()]), "a root is never written");
}

fn check_kernel(program: &Program, stage: &Stage, kernel: &Kernel) {
    assert!(!kernel.extents.contains(&0), "a kernel is empty");
    for access in kernel.loads.iter().chain(&kernel.stores) {
        let dims = program[access.buffer].dims();
        assert!(access.map.maps_into(&kernel.extents, dims), "{access:?} leaves {dims:?}");
    }
    for store in &kernel.stores {
        assert!(stage.outputs.contains(&store.buffer), "{store:?} is not an output of its stage");
        for (axis, &extent) in kernel.extents.iter().enumerate() {
            let moves = extent > 1 && axis < kernel.parallel_axes();
            assert_eq!(store.map.uses(axis), moves, "{store:?} on axis {axis}");
        }
    }
    if let Action::Body(body) = &kernel.action {
        assert_eq!(body.results.len(), kernel.stores.len(), "each store needs a value");
    }
}
