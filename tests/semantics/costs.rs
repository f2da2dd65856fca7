//! What repeated work costs, in plans and in allocations.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use ndarray::{Array2, s};
use petal::prelude::*;
use petal_runtime::backend::plans_made;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of this thread in a second run of `work`.
fn warm_allocations<R>(mut work: impl FnMut() -> R) -> usize {
    work();
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn an_operation_is_at_most_one_allocation() {
    let x = lazy([[1.0; 4]; 4]);
    assert_eq!(warm_allocations(|| &x * 2.0), 1);
    assert_eq!(warm_allocations(|| x.reshape(transform!(i j => j, i + 1))), 1);
    assert_eq!(warm_allocations(|| lazy_kernel!(i j => x[i - 1, j] + 2.0 * x[i, j + 1])), 1);
    // The inner nodes take the place of those that were dropped.
    assert_eq!(warm_allocations(|| x.overwrite(x.reshape(peel(1))).sum()), 1);
}

#[test]
fn a_warm_call_into_the_callers_storage_allocates_nothing() -> Result<()> {
    let (x, k) = (unknown::<f64>([4, 4]), unknown::<f64>([]));
    let evaluator = with_backend(&Backend::native(), || Evaluator::new((&x, &k), &x * &k + 1.0))?;
    let (input, mut output) = (Array2::ones((8, 4)), Array2::zeros((4, 4)));
    let plans = plans_made();
    let both_layouts = || {
        for view in [input.slice(s![..4, ..]), input.slice(s![..;-2, ..])] {
            evaluator.call_into((view, 3.0), &mut output).unwrap();
        }
    };
    assert_eq!(warm_allocations(both_layouts), 0);
    assert_eq!((plans_made() - plans, output.sum()), (2, 64.0));
    Ok(())
}

#[test]
fn a_new_scalar_needs_no_new_plan() {
    let (u, v, plans) = (lazy([1.0]), lazy([2.0]), plans_made());
    with_backend(&Backend::native(), || {
        for dt in (0..100).map(f64::from) {
            assert_eq!((&u + dt * &v).compute().unwrap()[0], 1.0 + dt * 2.0);
        }
    });
    assert_eq!(plans_made() - plans, 1);
}

#[test]
fn a_convergence_loop_settles_on_one_plan() {
    let mut u = indices([64], 0).cast::<f64>();
    let mut plans_for = |turns| {
        let plans = plans_made();
        for _ in 0..turns {
            let next = (u.roll(0, 1) + u.roll(0, -1)) / 2.0;
            assert!((&next - &u).abs().max().item().unwrap() > 0.0);
            u = next;
        }
        plans_made() - plans
    };
    with_backend(&Backend::native(), || {
        assert!(plans_for(10) <= 6);
        assert_eq!(plans_for(2000), 0);
    });
}
