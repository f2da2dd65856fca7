//! Holds every way of differentiating a function to the others.

use petal::prelude::*;

pub type Reals = LazyArray<f64>;

pub fn elements<T: Element>(array: &LazyArray<T>) -> Vec<T> {
    array.compute().unwrap_or_else(|error| panic!("{error}")).iter().cloned().collect()
}

pub fn failure<T>(array: &LazyArray<T>) -> String {
    array.check().expect_err("the array should have failed").to_string()
}

/// Stored numbers from 0.2 to 0.8.
pub fn noise(shape: impl ToShape, seed: u64) -> Reals {
    (random::uniform::<f64>(shape, seed) * 0.6 + 0.2).persist().unwrap()
}

#[track_caller]
pub fn assert_close(what: &str, found: &[f64], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().fold(1.0, |scale: f64, it| scale.max(it.abs()));
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * scale;
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(agree, "{what}: found {found:?}, expected {expected:?}");
}

/// Compares first and second derivatives at `x`, in both modes, with finite differences.
#[track_caller]
pub fn check(name: &str, x: &Reals, function: impl Fn(&Reals) -> Reals) {
    const STEP: f64 = 1e-6;
    let direction = (noise(x, 1001) - 0.5).persist().unwrap();
    let weights = noise(function(x).try_shape().unwrap_or_else(|error| panic!("{error}")), 1002);
    // Squared, so that even a linear function has a second derivative.
    let loss = |x: &Reals| ((function(x) + 1.0).powi(2) * &weights).sum();
    let slope = |x: &Reals| value_and_grad(|x| loss(&x), x).1;
    let difference = |function: &dyn Fn(&Reals) -> Reals| {
        let (ahead, behind) = (x + &direction * STEP, x - &direction * STEP);
        elements(&((function(&ahead) - function(&behind)) / (2.0 * STEP)))
    };
    let along = |gradient: Reals| (gradient * &direction).sum();
    let compare = |what, found: Reals, expected: &[f64], tolerance| {
        assert_close(&format!("{name}, {what}"), &elements(&found), expected, tolerance);
    };
    compare("forward", jvp(|x| function(&x), x, &direction).1, &difference(&function), 1e-6);
    let forward = elements(&jvp(|x| loss(&x), x, &direction).1);
    compare("reverse", along(slope(x)), &forward, 1e-10);
    let curvature = elements(&hvp(|x| loss(&x), x, &direction));
    assert_close(&format!("{name}, Hessian"), &curvature, &difference(&slope), 1e-5);
    compare("reverse twice", value_and_grad(|x| along(slope(&x)), x).1, &curvature, 1e-9);
}
