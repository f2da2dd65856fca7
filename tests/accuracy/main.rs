//! Measures the elementary functions, in units in the last place, over their whole range.
//!
//! `f64` is held to a table of exact values that `exact.py` wrote, and `f32` to `f64` library
//! functions. `PETAL_EXACT=FILE` names a longer table, and makes the `f32` sweep as much denser.

use petal::{ndarray::Axis, npz, prelude::*};

/// The bound of the numeric contract.
const MAX_ULPS: f64 = 4.0;

type Method<T> = fn(&LazyArray<T>, &LazyArray<T>) -> LazyArray<T>;
type Pairs = Vec<(f64, f64)>;

struct Function {
    name: &'static str,
    single: Method<f32>,
    double: Method<f64>,
    library: fn(f64, f64) -> f64,
}

macro_rules! function {
    ($name:ident, $method:expr, $library:expr) => {
        Function { name: stringify!($name), single: $method, double: $method, library: $library }
    };
}

macro_rules! functions {
    ($($unary:ident: $one:expr),*; $($binary:ident: $two:expr),*) => {[
        $(function!($unary, |x, _| x.$unary(), |x, _| $one(x)),)*
        $(function!($binary, |x, y| x.$binary(y), $two),)*
    ]};
}

const FUNCTIONS: [Function; 25] = functions!(
    exp: f64::exp, exp2: f64::exp2, exp_m1: f64::exp_m1,
    ln: f64::ln, log2: f64::log2, log10: f64::log10, ln_1p: f64::ln_1p,
    sin: f64::sin, cos: f64::cos, tan: f64::tan, asin: f64::asin, acos: f64::acos, atan: f64::atan,
    sinh: f64::sinh, cosh: f64::cosh, tanh: f64::tanh,
    asinh: libm::asinh, acosh: acosh, atanh: libm::atanh,
    sigmoid: sigmoid, erf: libm::erf, cbrt: f64::cbrt;
    atan2: f64::atan2, hypot: f64::hypot, powf: f64::powf
);

/// `libm` gives numbers for some negative arguments.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn sigmoid(x: f64) -> f64 {
    if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) }
}

fn apply<T: Float>(method: Method<T>, arguments: &[(T, T)]) -> Vec<T> {
    let (x, y): (Vec<T>, Vec<T>) = arguments.iter().copied().unzip();
    method(&lazy(x), &lazy(y)).compute().unwrap().into_vec()
}

/// The arguments in a function's table, and for each the nearest result and the ulps beyond it.
fn table(function: &Function) -> (Pairs, Pairs) {
    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/accuracy/exact.npz");
    let path = std::env::var_os("PETAL_EXACT").unwrap_or(committed.into());
    let rows = npz::read::<f64>(path, function.name).unwrap();
    rows.axis_iter(Axis(0)).map(|row| ((row[0], row[1]), (row[2], row[3]))).unzip()
}

/// The error of `found`, given an `exact` value that may be more precise than `T`. NaNs, infinities
/// and the signs of zeros must match.
fn ulps<T: Float>(found: T, exact: f64) -> f64 {
    let (found, nearest) = (found.to_f64().unwrap(), T::of(exact).to_f64().unwrap());
    if !nearest.is_finite() || !found.is_finite() || (exact == 0.0 && found == 0.0) {
        let is_same = found.to_bits() == nearest.to_bits() || (found.is_nan() && nearest.is_nan());
        return if is_same { 0.0 } else { f64::INFINITY };
    }
    let normal = exact.abs().max(T::min_positive_value().to_f64().unwrap());
    let binade = f64::from_bits(normal.to_bits() & f64::INFINITY.to_bits());
    (found - exact) / (binade * T::epsilon().to_f64().unwrap())
}

/// Prints the largest error of each function, and then checks them all.
fn report<A: std::fmt::Debug>(precision: &str, errors: impl Fn(&Function) -> Vec<(f64, A)>) {
    let failures = FUNCTIONS.iter().filter(|function| {
        let errors = errors(function).into_iter().map(|(error, at)| (error.abs(), at));
        let (error, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{precision} {:8} {error:.2} ulp at {at:?}", function.name);
        error.is_nan() || error > MAX_ULPS
    });
    assert_eq!(failures.map(|function| function.name).collect::<Vec<_>>(), [""; 0]);
}

fn library_errors<T: Float>(
    function: &Function,
    method: Method<T>,
    arguments: Vec<(T, T)>,
) -> Vec<(f64, (T, T))> {
    let exact = |(x, y): (T, T)| (function.library)(x.to_f64().unwrap(), y.to_f64().unwrap());
    let results = apply(method, &arguments).into_iter().zip(arguments);
    results.map(|(found, at)| (ulps(found, exact(at)), at)).collect()
}

/// Every pair of values at which functions have edges.
fn special<T: Float>() -> Vec<(T, T)> {
    let (least, ulp) = (T::min_positive_value(), T::epsilon());
    let edges = [least * ulp, least, T::one() - ulp, T::one() + ulp, T::max_value(), ulp.recip()];
    let round = [0.0, 0.5, 1.0, 2.0, 3.0, 1e3, 1e22, f64::INFINITY, f64::NAN].map(T::of);
    let values: Vec<T> = edges.into_iter().chain(round).flat_map(|x| [x, -x]).collect();
    values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))).collect()
}

#[test]
fn f64_is_within_the_bound_of_exact_values() {
    report("f64", |function| {
        let (arguments, exact) = table(function);
        let results = apply(function.double, &arguments).into_iter().zip(exact);
        let errors = results.map(|(found, (nearest, rest))| ulps(found, nearest) - rest);
        errors.zip(arguments).collect()
    });
}

#[test]
fn f32_is_within_the_bound_over_all_bit_patterns() {
    report("f32", |function| {
        let count = 40 * table(function).0.len() as u32;
        let arguments = (0..count).map(|k| {
            // Multiples of the golden ratio spread evenly, and so do pairs with another irrational.
            let [x, y] = [0x9e37_79b9, 0x6a09_e667].map(|step: u32| k.wrapping_mul(step));
            let unit = |bits: u32| bits as i32 as f32 / i32::MAX as f32;
            let (anywhere, middling) =
                (f32::from_bits(x), unit(x) * [1.0, 8.0, 110.0][k as usize % 3]);
            match k % 4 {
                0 => (anywhere, f32::from_bits(y)),
                1 => (anywhere, unit(y) * 104.0 / anywhere.abs().ln()),
                2 => (middling, unit(y) * 104.0 / middling.abs().ln()),
                _ => (middling, (unit(y) * 8.0).round()),
            }
        });
        library_errors(function, function.single, arguments.collect())
    });
}

#[test]
fn special_values_follow_ieee_754() {
    report("special f32", |function| library_errors(function, function.single, special()));
    report("special f64", |function| library_errors(function, function.double, special()));
}

#[test]
fn round_results_are_exact() {
    let powers = |base: f64, count| (0..count).map(move |k| (base.powi(k), f64::from(k)));
    let cases: [(Method<f64>, Vec<_>); 5] = [
        (|x, _| x.log10(), powers(10.0, 23).map(|(power, k)| ((power, 0.0), k)).collect()),
        (|x, _| x.log2(), powers(2.0, 1024).map(|(power, k)| ((power, 0.0), k)).collect()),
        (|x, _| x.exp2(), powers(2.0, 1024).map(|(power, k)| ((k, 0.0), power)).collect()),
        (|x, y| x.powf(y), powers(10.0, 23).map(|(power, k)| ((10.0, k), power)).collect()),
        (|x, y| x.powf(y), (0..999).map(f64::from).map(|x| ((x, 2.0), x * x)).collect()),
    ];
    for (method, cases) in cases {
        let (arguments, exact): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        assert_eq!(apply(method, &arguments), exact);
    }
}

#[test]
fn every_back_end_gives_the_same_bits() {
    fn compare<T: Float>(name: &str, method: Method<T>, arguments: &[(f64, f64)]) {
        let rounded = arguments.iter().take(200).map(|&(x, y)| (T::of(x), T::of(y)));
        let arguments: Vec<_> = rounded.chain(special().into_iter().step_by(7)).collect();
        let bits = |backend: &Backend| {
            let results = with_backend(backend, || apply(method, &arguments));
            results.iter().map(|x| (!x.is_nan()).then(|| x.integer_decode())).collect::<Vec<_>>()
        };
        let expected = bits(&Backend::reference());
        for backend in Backend::available() {
            assert!(bits(&backend) == expected, "{name} differs on {}", backend.name());
        }
    }
    for function in &FUNCTIONS {
        compare(function.name, function.single, &table(function).0);
        compare(function.name, function.double, &table(function).0);
    }
}
