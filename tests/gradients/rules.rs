//! The rule of each operation.

use petal::prelude::*;

use crate::check::{Reals, assert_close, check, elements, failure, noise};

/// Checks each expression as a function of `$x`, at `$at`.
macro_rules! check_each {
    ($x:ident = $at:expr; $($body:expr),* $(,)?) => {{
        let at = $at;
        $(check(stringify!($body), &at, |$x| $body);)*
    }};
}
pub(crate) use check_each;

#[test]
fn functions_of_one_number() {
    check_each!(x = noise([5], 1);
        -x, (x - 0.5).abs(), x.sqrt(), x.recip(), x.powi(0), x.powi(1), x.powi(3), x.powi(-2),
        x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.ln_1p(), x.log2(), x.log10(), x.cbrt(),
        x.sin(), x.cos(), x.tan(), x.asin(), x.acos(), x.atan(), x.erf(), x.sigmoid(),
        x.sinh(), x.cosh(), x.tanh(), x.asinh(), (x + 1.0).acosh(), x.atanh(),
        (x * 7.0).fract(), (x * 7.0).floor() * x, (x * 7.0).round() * x, x.signum() * x,
        x.to_degrees(), x.clamp(0.4, 0.6), (x * 9.0).cast::<i32>().cast::<f64>() * x,
    );
}

#[test]
fn functions_of_several_numbers() {
    let y = |x: &Reals| x.roll(0, 1);
    check_each!(x = noise([6], 2);
        x + y(x), x - y(x), x * y(x), x / y(x), x / 3.0, (x * 5.0) % y(x), x.powf(y(x)),
        (x * -5.0).rem_euclid(y(x)), x.log(y(x)), x.atan2(y(x)), x.hypot(y(x)),
        (x - 0.5).copysign(y(x) - 0.5), x.maximum(y(x)), x.minimum(y(x)), x.mul_add(y(x), x.sin()),
        select(x.gt(y(x)), x.exp(), y(x).ln()), x * indices(x, 0).cast::<f64>(),
    );
}

#[test]
fn complex_numbers_are_pairs() {
    type Pairs = LazyArray<Complex<f64>>;
    let z = |x: &Reals| -> Pairs {
        x.cast::<Complex<f64>>() + x.roll(0, 1).cast::<Complex<f64>>() * Complex::new(0.0, 1.0)
    };
    let parts = |z: Pairs| stack(0, [z.re(), z.im()]);
    let up = Complex::new(0.0, 1.0);
    check_each!(x = noise([4], 3);
        parts(z(x) * z(x).conj().exp()), parts(z(x).ln() / z(x).sin()), parts(z(x).sqrt().tanh()),
        parts(z(x).powf(z(x).cos())), z(x).norm() * z(x).arg(), parts(z(x).sum().insert_axis(0)),
        parts(z(x).product().insert_axis(0)), parts((z(x).fft() * z(x)).ifft()), parts(x.fft()),
        parts(z(x).cumsum_axis(0)), parts(z(x).insert_axis(1).matmul(z(x).insert_axis(0))),
        parts((x.cast::<Complex<f64>>() * up).sqrt()),
    );
    let on_axis = lazy(vec![Complex::new(4.0, 0.0)]);
    assert_eq!(elements(&grad(&on_axis.sqrt().im(), &on_axis)), [Complex::new(0.0, 0.25)]);
}

#[test]
fn narrower_floats_keep_their_type() {
    let x = lazy(vec![1.5f32, -2.0]);
    assert_eq!(elements(&grad(&x.cast::<f64>().powi(2), &x)), [3.0f32, -4.0]);
    #[cfg(feature = "half")]
    {
        let half = x.cast::<f16>();
        let loss = select(half.gt(f16::ZERO), &half * &half, &half + half.roll(0, 1)).sum();
        assert_eq!(elements(&grad(&loss, &half).cast::<f32>()), [4.0, 1.0]);
    }
}

#[test]
fn moves() {
    let inner = shape!(~ 1 3 ~ 1 5 2);
    check_each!(x = noise([4, 6], 4);
        x.transpose(), x.reverse(1), x.roll(1, 2), x.slice(0, 2), x.crop(&inner), x.pad(0, 1, 2, 7.0),
        x.pad(1, 2, 1, x.sum()), x.rearrange([3, 8]), x.rearrange([2, 2, 3, 2]).reverse(2),
        x.reshape(transform!(i j => (3 - 2 * j) (i + 5))), x.slice(1, 0).broadcast_to([4, 3, 2]),
        x.overwrite(x.crop(&inner).exp()), x.update(x.crop(&inner) + 1.0), stack(1, [x.clone(), x.sin()]),
        stack_new_axis(1, [x.cos(), x.clone()]), x * x.slice(1, 3), x.slices(0, 0..0).sum() + x,
        (0..4).flat_map(|i| (0..6).map(move |j| x.slice(0, i).slice(0, j))).reduce(|a, b| a * b + 0.5).unwrap(),
    );
}

#[test]
fn many_slices_of_one_array() {
    let x = noise([300], 5);
    let loss = (0..300).step_by(2).map(|i| x.slice(0, i) * f64::from(i)).reduce(|a, b| a + b);
    let expected: Vec<f64> = (0..300).map(|i| f64::from(i * (1 - i % 2))).collect();
    assert_eq!(elements(&grad(&loss.unwrap(), &x)), expected);
}

#[test]
fn reductions_and_routines() {
    let keys = lazy([[2, 0], [2, 1]]);
    check_each!(x = noise([3, 5], 6);
        x.sum(), x.sum_axis(0), x.mean_axis(1), x.var(1.0), x.max_axis(1), x.min(), x.product_axis(1),
        x.tree_reduce(|a, b| a.sin() * b), x.matmul(x.transpose()), x.slice(1, 0).matmul(x),
        x.insert_axis(0).broadcast_to([2, 3, 5]).matmul(x.transpose().exp()),
        x.cumsum_axis(1), x.cumprod_axis(1), x.sort(), x.sort_axis(1), x.gather(0, &keys), x.gather(1, &keys),
        x.scatter_add(0, vec![1, 1], x.slices(0, 0..2).sin()), x.scatter_add(1, &keys, x.slice(1, 0)),
    );
}

#[test]
fn products_are_exact_where_a_factor_is_zero() {
    let x = lazy(vec![2.0, 0.0, 5.0]);
    assert_eq!(elements(&grad(&x.product(), &x)), [0.0, 10.0, 0.0]);
    assert_eq!(elements(&grad(&x.cumprod_axis(0), &x)), [1.0, 12.0, 0.0]);
    assert_eq!(elements(&hvp(|x| x.product(), &x, lazy(vec![0.0, 1.0, 0.0]))), [5.0, 0.0, 2.0]);
}

#[test]
fn a_differentiator_answers_for_any_node() {
    let x = lazy(vec![1.0, 2.0]);
    let y = &x * &x;
    let z = &y * 3.0;
    let gradients = differentiator((&y, &z), (1.0, 1.0));
    assert_eq!(elements(&gradients.gradient(&y)), [4.0, 4.0]);
    assert_eq!(elements(&gradients.gradient(&x)), [8.0, 16.0]);
    assert_eq!(elements(&gradients.gradient(&z)), [1.0, 1.0]);
    assert!(failure(&gradients.gradient(lazy(1.0))).contains("not built on"));
    assert!(
        failure(&differentiator(vec![&y], vec![1.0, 2.0]).gradient(&x)).contains("2 seeds for 1")
    );
    let seed = unknown::<f64>([2]);
    let pull = Evaluator::new(&seed, differentiator(&y, &seed).gradient(&x)).unwrap();
    assert_eq!(pull.call(vec![10.0, 1.0]).unwrap().as_slice().unwrap(), [20.0, 4.0]);
}

#[test]
fn derivatives_run_out_into_zeros() {
    let x = lazy(vec![2.0]);
    let mut derivative = x.powi(2);
    for expected in [4.0, 2.0, 0.0, 0.0] {
        derivative = grad(&derivative, &x);
        assert_eq!(elements(&(&derivative * 1.0)), [expected]);
    }
}

#[test]
fn stopped_arrays_are_constants() {
    let x = lazy(vec![3.0]);
    assert_eq!(elements(&grad(&(x.stop_gradient() * &x), &x)), [3.0]);
    assert_eq!(elements(&grad(&x.map(f64::exp).stop_gradient(), &x)), [0.0]);
    assert_eq!(elements(&jvp(|x| x.stop_gradient() * x, &x, lazy(vec![1.0])).1), [3.0]);
}

#[test]
fn a_custom_rule_serves_every_mode() {
    let softplus = |x: &Reals| {
        custom_gradient(x, |x| x.map(|v| v.exp().ln_1p()), |_, y, g| g * (1.0 - (-y).exp()))
    };
    check_each!(x = noise([4], 7); softplus(x), iterate(3, x, |x| softplus(&x)));
    let (x, k) = (noise([4], 8), noise([4], 9));
    let straight =
        custom_gradient((&x, &k), |(x, k)| (x * k).round(), |(x, k), _, g| (&g * k, g * x));
    assert_close("straight through", &elements(&grad(&straight, &x)), &elements(&k), 0.0);
    let capturing = custom_gradient(&x, |x| x * &k, |_, _, g| g);
    assert!(failure(&grad(&capturing, &k)).contains("make it an argument"));
    let misshapen = custom_gradient(&x, |x| x, |_, _, g| g.sum());
    assert!(failure(&grad(&misshapen, &x)).contains("for an argument of shape ~ 4"));
}

#[test]
fn a_closure_on_the_way_is_an_error_that_names_its_line() {
    let x = lazy(vec![1.0, -1.0]);
    let (line, opaque) = (line!(), x.map(|v| (v, v)).map(|(a, b)| a * b));
    for derivative in [grad(&opaque, &x), jvp(|x| x.map(f64::sin), &x, &x).1] {
        assert!(failure(&derivative).contains("Rust closure"));
    }
    assert!(failure(&grad(&opaque, &x)).contains(&format!("{}:{line}:", file!())));
    let masked = select(x.map(|v| v > 0.0), &x, 0.0) * lazy(vec![2.0, 3.0]).map(f64::abs);
    assert_eq!(elements(&grad(&masked, &x)), [2.0, 0.0]);
}
