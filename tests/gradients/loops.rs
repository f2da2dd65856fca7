//! Derivatives of loops, and their checkpoints.

use petal::prelude::*;

use crate::{
    check::{Reals, assert_close, check, elements, failure, noise},
    rules::check_each,
};

#[test]
fn states_captures_and_collected_values() {
    check_each!(x = noise([4], 1);
        iterate(0, x, |u| u.sin()),
        iterate(70, x, |u| u.roll(0, 1) * 0.99),
        iterate(5, zeros::<f64>(x), |u| (u + x.exp()).sin()),
        iterate(4, (x, x), |(u, old)| (&u * x - old, u)).1,
        iterate(3, (x, 1i64), |(u, n)| (u.powi(2) * n.cast::<f64>(), n + 1)).0,
        iterate_collect(4, x, |t, u| (&u * x.gather(0, t), u.sum())).1,
        iterate(2, x, |u| iterate(3, u.sin(), |v| (v * &u + x).cos())),
        scan(0, x.sum(), (x, x.exp()), |carry, (a, b)| (carry * a).sin() + b),
    );
}

#[test]
fn a_captured_constant_keeps_its_identity() {
    let rate = full([2], 2.0);
    let loss = iterate(3, ones::<f64>([2]), |u| u * &rate) + &rate;
    assert_eq!(elements(&grad(&loss, &rate)), [13.0, 13.0]);
}

#[test]
fn a_closure_matters_only_on_the_way_to_the_loss() {
    let x = lazy(vec![2.0]);
    let (u, seen) = iterate(2, (&x, &x), |(u, seen)| (&u * &u, seen + u.map(f64::abs)));
    assert_eq!(elements(&grad(&u, &x)), [32.0]);
    assert!(failure(&grad(&seen, &x)).contains("Rust closure"));
}

/// Uses the step number, a walked array, a capture and collected values.
fn driven(steps: usize, x: &Reals) -> Reals {
    let forcing = random::uniform::<f64>([steps], 2) * x.slice(0, 0);
    let swing = scan(0, x, &forcing, |u, force| (u.roll(0, 1) * force + x).sin());
    let (last, seen) = iterate_collect(steps, x, |t, u| {
        let next = (&u * 0.9 + swing.gather(0, &t) * 0.1 + t.cast::<f64>() * 1e-3).sin();
        (next, u.slice(0, 1))
    });
    last * (seen * forcing).sum()
}

#[test]
fn any_budget_gives_the_same_derivatives() {
    let x = noise([3], 3);
    for (steps, states) in [(7, 6), (50, 16), (101, 14), (101, 22)] {
        let both = || {
            let slope = grad(&driven(steps, &x), &x);
            let curvature = grad(&slope.sin(), &x);
            elements(&stack(0, [slope, curvature]))
        };
        let found = with_checkpoint_budget(states * 24, both);
        assert_close(&format!("{steps} steps in {states} states"), &found, &both(), 1e-12);
    }
    let starved = with_checkpoint_budget(100, || grad(&driven(101, &x), &x));
    assert!(failure(&starved).contains("room for 14 states of 24 bytes"));
}

fn wave_step(u: &Reals, old: &Reals, speed: &Reals) -> Reals {
    let inner = u.reshape(peel(1));
    let at = |i: i64, j: i64| u.reshape(transform!(p q => p + i, q + j)).crop(&inner);
    let laplacian = at(1, 0) + at(-1, 0) + at(0, 1) + at(0, -1) - &inner * 4.0;
    u.update(&inner * 2.0 - old.crop(&inner) + speed.crop(&inner) * laplacian)
}

/// The states are large enough for unrolled stretches, and for copies in an unrolled loop.
#[test]
fn large_states_are_recomputed_faithfully() {
    let (start, speed) = (noise([190, 190], 4), noise([190, 190], 5) * 0.4);
    let direction = noise(&speed, 6);
    let looped = |speed: Reals| {
        let ((u, _), seen) = iterate_collect(43, (&start, &start), |t, (u, old)| {
            let seen = u.slice(0, 7) * t.cast::<f64>();
            ((wave_step(&u, &old, &speed), u), seen)
        });
        u.powi(2).sum() + (seen * noise([43, 190], 7)).sum()
    };
    let unrolled = |speed: Reals| {
        let first = (start.clone(), start.clone());
        (0..130).fold(first, |(u, old), _| (wave_step(&u, &old, &speed), u)).0.powi(2).sum()
    };
    for loss in [&looped as &dyn Fn(Reals) -> Reals, &unrolled] {
        let (value, gradient) = value_and_grad(loss, &speed);
        let (same, forward) = jvp(loss, &speed, &direction);
        let found = stack_new_axis(0, [value, (gradient * &direction).sum()]);
        assert_close(
            "wave",
            &elements(&found),
            &elements(&stack_new_axis(0, [same, forward])),
            1e-10,
        );
    }
}
