//! Derivatives of `lazy_kernel!`: stencils, windows, boundary modes and contractions.

use petal::prelude::*;

use crate::{
    check::{Reals, check, elements, noise},
    rules::check_each,
};

#[test]
fn stencils_and_strides() {
    check_each!(u = noise([6, 7], 1);
        lazy_kernel!(i j => u[i - 1, j] * u[i + 1, j] + (u[i, j - 1] - 4.0 * u[i, j]).sin()),
        lazy_kernel!(i j => u[2 * i, 2 * j] + 0.5 * (u[2 * i - 1, 2 * j] + u[2 * i + 1, 2 * j])),
        lazy_kernel!(i j in shape!(~ 12 ~ 7) => u[i / 2, j] * (i + j) as f64 * 0.1),
        lazy_kernel!(i j => u[wrap(i - 1), j] * u[i, clamp(j + 2)] + u[mirror(i + 1), wrap(j + 1)]),
        lazy_kernel!(i j in shape!(~ 1 5 ~ 2 7 2) => u[5 - i, j] * u[2, 3] * (i * j) as f64),
        lazy_kernel!(i in shape!(~ 6) => u[i, i] * u[5 - i, i]),
        lazy_kernel!(i j => u[i, j].max(0.5) * u[i, j].min(u[0, 0])),
        {
            let (a, b) = lazy_kernel!(i j => { let e = u[i, j].exp(); (e, e * u[i + 1, j]) });
            a * b
        },
    );
}

#[test]
fn reads_in_a_branch_not_taken_are_harmless() {
    let keys = lazy(vec![1i64, -1, 3, 1]);
    check_each!(x = noise([4], 2);
        lazy_kernel!(i in shape!(~ 4) => if i > 0 { x[i - 1].abs() * x[i] } else { 0.0 }),
        lazy_kernel!(i => if keys[i] >= 0 { if x[keys[i]] > 0.5 { x[i] } else { x[keys[i]] } } else { 1.0 }),
        lazy_kernel!(i in shape!(~ 4) => if i > 0 { x[i].max((2 / i) as f64 * 0.3) } else { 0.0 }),
    );
}

#[test]
fn windows_and_contractions() {
    let (w, pool, three) = (|x: &Reals| x.crop([3, 2]).sin(), shape!(~ 2 ~ 2), shape!(~ 3));
    check_each!(x = noise([8, 6], 3);
        { let w = w(x); lazy_kernel!(i j => sum(p q => w[p, q] * x[i + p, j + q])) },
        { let w = w(x); lazy_kernel!(i j => sum(p q => w[p, q] * x[2 * i - p, q - j + 4])) },
        { let w = w(x); lazy_kernel!(i j => sum(p q => w[p, q] * x[wrap(i + p), clamp(j + q)])) },
        { let w = w(x); lazy_kernel!(i j => sum(p q => (w[p, q] * x[i + p, j + q]).tanh())) },
        lazy_kernel!(i j in shape!(~ 4 ~ 3) => max(p q in pool => x[2 * i + p, 2 * j + q])),
        lazy_kernel!(i j in shape!(~ 2 ~ 6) => sum(p in three => x[5 * i + p, j].powi(2))),
        lazy_kernel!(i j => sum(k => x[i, k] * x[j, k])),
        lazy_kernel!(i => min(c => sum(d => (x[i, d] - 0.5 * x[c, d]).powi(2)))),
    );
    check_each!(x = noise([200], 4);
        lazy_kernel!(i in shape!(~ 4) => sum(p in three => x[60 * i + p].exp())),
    );
}

#[test]
fn the_adjoint_of_a_stencil_is_a_stencil() {
    let start = noise([64, 64], 5);
    let step = |u: Reals| {
        u.overwrite(
            lazy_kernel!(i j => 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])),
        )
    };
    let slope = || grad(&(0..10).fold(start.clone(), |u, _| step(u)), &start);
    assert!(!slope().to_dot().to_string().to_lowercase().contains("scatter"));
    assert_eq!(elements(&slope()).iter().sum::<f64>(), 4096.0);
    let plans = petal_runtime::backend::plans_made();
    assert_eq!(elements(&slope())[64 * 32 + 32], 1.0);
    assert_eq!(petal_runtime::backend::plans_made(), plans);
}

#[test]
fn the_hessian_is_right_where_the_gradient_vanishes() {
    let (x, keys) = (lazy(vec![1.0, 2.0]), lazy(vec![1i64, -1, 1]));
    let loss = |x: Reals| {
        let picked = lazy_kernel!(i => if keys[i] >= 0 { x[keys[i]].abs() * x[0] } else { 2.0 });
        (picked - 2.0).powi(2)
    };
    assert_eq!(elements(&value_and_grad(loss, &x).1), [0.0, 0.0]);
    assert_eq!(elements(&hvp(loss, &x, lazy(vec![0.0, 1.0]))), [8.0, 4.0]);
    assert_eq!(elements(&grad(&grad(&loss(x.clone()), &x).slice(0, 1), &x)), [8.0, 4.0]);
}
