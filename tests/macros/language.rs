//! The scalar language of `lazy_kernel!`: types, literals, captures, calls and hygiene.

use petal::prelude::*;

use crate::support::{check, elements, refused};

#[test]
fn element_wise_kernels_broadcast_and_borrow() {
    let (a, x, y) = (2.0, lazy([[1.0, 2.0], [3.0, 4.0]]), lazy([100.0, 400.0]));
    check(lazy_kernel!(a * x + y.sqrt()), shape!(~ 2 ~ 2), &[12.0, 14.0, 26.0, 28.0]);
    let (x, a) = (&&x, &a);
    check(lazy_kernel!(-x * *a - a), shape!(~ 2 ~ 2), &[-4.0, -6.0, -8.0, -10.0]);
    let longer = lazy([1.0, 2.0, 3.0]);
    refused(lazy_kernel!(y + longer), &["~ 2", "~ 3", file!()]);
}

#[test]
fn blocks_tuples_and_branches() {
    struct Params {
        dt: f64,
        re: f64,
    }
    let params = Params { dt: 0.5, re: 1.0 };
    let (u, v, interior) = (lazy([[1.0, -1.0, 9.0]]), lazy([[2.0, 3.0, 9.0]]), shape!(~ 1 ~ 2));
    let (u, v) = lazy_kernel!(i j in interior => {
        let r = u[i, j] * v[i, j].powi(2) * params.re;
        (u[i, j] - params.dt * r, if r > 0.0 { v[i, j] + r.sqrt() } else { 0.0 })
    });
    assert_eq!((elements(&u), elements(&v)), (vec![-1.0, 3.5], vec![4.0, 0.0]));
    let (gap, (low, is_low)) = lazy_kernel!({
        let (low, high) = if u < v { (u, v) } else { (v, u) };
        let pair: (f32, bool) = ((high - low) as f32, !(low > -1.0 || false));
        (pair.0, (low, pair.1))
    });
    assert_eq!(elements(&gap), [5.0f32, 3.5]);
    assert_eq!((elements(&low), elements(&is_low)), (vec![-1.0, 0.0], vec![true, false]));
}

#[test]
fn literals_take_their_types_as_in_rust() {
    let (flag, single) = (lazy([true, false]), lazy([1.0f32, 3.0]));
    let default = lazy_kernel!(if flag { 1.0 } else { 0.1 });
    assert_eq!(std::any::type_name_of_val(&default), std::any::type_name::<LazyArray<f64>>());
    let count = lazy_kernel!(if flag { 1 } else { -2 });
    assert_eq!(std::any::type_name_of_val(&count), std::any::type_name::<LazyArray<i32>>());
    let wanted: LazyArray<u8> = lazy_kernel!(if flag { 255 } else { 1 << 2 });
    assert_eq!(elements(&wanted), [255, 4]);
    assert_eq!(elements(&lazy_kernel!((1.0 / 3.0) * single)), [1.0f32 / 3.0, 1.0]);
    assert_eq!(elements(&lazy_kernel!(single * 1e-3 + 2f32)), [2.001, 2.003]);
    refused(lazy_kernel!(wanted + 300), &["300 does not fit the type `u8`"]);
}

#[test]
fn generic_kernels_have_literals() {
    fn scaled<T: Float>(x: &LazyArray<T>, factor: T) -> LazyArray<T> {
        lazy_kernel!(factor * x)
    }
    fn smooth<T: Float>(u: &LazyArray<T>, dt: T) -> LazyArray<T> {
        lazy_kernel!(i => {
            let half = 0.5;
            let sign = if u[i] > 0.0 { 1.0 } else { -1.0 };
            sign * half * dt.powf(2.0) * scaled(u[i - 1] + u[i + 1], 0.25).max(T::of(0.5)) + i as T
        })
    }
    assert_eq!(elements(&smooth(&lazy([1.0f32, 2.0, 3.0]), 2.0)), [3.0]);
    assert_eq!(elements(&smooth(&lazy([0.0f64, -2.0, 0.0]), 2.0)), [0.0]);
}

#[test]
fn integers_wrap_and_casts_are_rusts() {
    let (x, d, most) = (lazy([i32::MAX, -7]), lazy([3, 0]), i32::MAX);
    assert_eq!(elements(&lazy_kernel!(x + 1)), [i32::MIN, -6]);
    assert_eq!(elements(&lazy_kernel!(most + 1)), [i32::MIN]);
    assert_eq!(elements(&lazy_kernel!(if d != 0 { 12 / d } else { -1 })), [4, -1]);
    assert_eq!(elements(&lazy_kernel!(d != 0 && 12 % d == 0)), [true, false]);
    assert!(matches!(lazy_kernel!(12 / d).compute(), Err(Error::DivisionByZero { .. })));
    let (floats, amounts) = (lazy([-3.5f32, 2.9, 256.0, f32::NAN]), lazy([3u64, 256]));
    assert_eq!(elements(&lazy_kernel!(floats as u8)), [0, 2, 255, 0]);
    assert_eq!(elements(&lazy_kernel!(1u8 << amounts)), [8, 0]);
    assert_eq!(elements(&lazy_kernel!((d > 0) as u8 ^ 2)), [3, 2]);
}

#[test]
fn methods_have_rusts_scalar_meaning() {
    let (x, n) = (lazy([f64::NAN, 2.0]), 3);
    assert_eq!(elements(&lazy_kernel!(x.max(1.0))), [1.0, 2.0]);
    assert!(elements(&lazy_kernel!(x.maximum(1.0)))[0].is_nan());
    assert_eq!(elements(&lazy_kernel!(f64::min(x, 5.0).powi(n - 1))), [25.0, 4.0]);
    assert_eq!(elements(&lazy_kernel!(x.is_nan().cast::<i8>())), [1, 0]);
    let (y, list) = (lazy([1.0, 3.0]), [0; 4]);
    assert_eq!(
        elements(&lazy_kernel!((y - y.mean()) / y.max() * list.len() as f64)),
        [-4.0 / 3.0, 4.0 / 3.0]
    );
    check(
        lazy_kernel!(i => y.reshape(transform!(i => -i))[i] * f64::from(n)),
        shape!(~ -1 1),
        &[9.0, 3.0],
    );
}

#[test]
fn complex_numbers_mix_with_real_ones() {
    let (z, x) = (lazy([Complex::new(1.0, 2.0)]), lazy([3.0]));
    assert_eq!(elements(&lazy_kernel!(2.0 * z * x + z.conj())), [Complex::new(7.0, 10.0)]);
    assert_eq!(elements(&lazy_kernel!(i => z[i].re - z[i].im)), [-1.0]);
    assert_eq!(elements(&lazy_kernel!(Complex::new(z.im, x) / 2.0)), [Complex::new(1.0, 1.5)]);
    assert_eq!(elements(&lazy_kernel!(if x > 5.0 { z } else { 1.0 })), [Complex::new(1.0, 0.0)]);
    assert_eq!(elements(&lazy_kernel!(sum(i => z[i] * z[wrap(i + 1)]))), [Complex::new(-3.0, 4.0)]);
}

fn relu(x: &LazyArray<f64>) -> LazyArray<f64> {
    lazy_kernel!(x.max(0.0))
}

fn split(x: LazyArray<f64>, at: f64) -> (LazyArray<f64>, LazyArray<bool>) {
    lazy_kernel!((x - at, x > at))
}

#[test]
fn functions_on_lazy_arrays_take_whole_arrays() {
    let (x, dt, halve) = (lazy([-1.0, 2.0, 5.0]), 3.0, |value: f64| value / 2.0);
    assert_eq!(elements(&lazy_kernel!(relu(x) + relu(&x) + relu(2.0 * x - 5.0))), [0.0, 4.0, 15.0]);
    assert_eq!(elements(&lazy_kernel!(relu(split(x, halve(dt + 1.0)).0))), [0.0, 0.0, 3.0]);
    check(lazy_kernel!(i => relu(&x)[i + 1] - relu(-x)[i + 1]), shape!(~ -1 2), &[-1.0, 2.0, 5.0]);
    refused(lazy_kernel!(halve(x + 1.0)), &["takes a number"]);
}

#[test]
fn functions_on_lazy_arrays_take_elements_too() {
    let (x, a) = (lazy([-1.0, 2.0, 5.0, 1.0]), lazy([[1.0, -2.0], [-3.0, 4.0]]));
    check(lazy_kernel!(i => relu(x[i] - 1.0) + x[i + 1]), shape!(~ 3), &[2.0, 6.0, 5.0]);
    check(lazy_kernel!(i => sum(j => relu(&a[i, j]))), shape!(~ 2), &[1.0, 4.0]);
    let above = lazy_kernel!(i => { let (rest, is_above) = split(relu(x[i]), 1.0); if is_above { rest } else { 0.0 } });
    assert_eq!(elements(&above), [0.0, 1.0, 4.0, 0.0]);
    assert_eq!(elements(&lazy_kernel!(i => x[i].map(|v: f64| v as i32) + 1)), [0, 3, 6, 2]);
    assert_eq!(elements(&lazy_kernel!(relu(sum(i => relu(x[i])) - 10.0))), [0.0]);
    let shrink = |x: &LazyArray<f64>| x.reshape(peel(1));
    refused(lazy_kernel!(i => shrink(x[i])), &["`shrink`", "must keep the shape", "~ 1 3"]);
}

#[test]
fn kernels_borrow_fields_and_look_through_pointers() {
    struct Layer {
        weights: std::sync::Arc<LazyArray<f32>>,
        bias: Box<f32>,
    }
    impl Layer {
        fn gain(&self, times: u8) -> f32 {
            times.into()
        }

        fn apply(&self, x: &mut LazyArray<f32>) -> Result<LazyArray<f32>> {
            Ok(lazy_kernel!(i => {
                let (weights, offset) = (&self.weights, self.bias);
                self.gain(1 + 1) * weights[i] * x[i] + offset + x.sum().item()?
            }))
        }
    }
    let layers = [Layer { weights: lazy([1.0, 2.0]).into(), bias: 0.5.into() }];
    let y = layers[0].apply(&mut lazy([3.0, 4.0])).unwrap();
    assert_eq!(elements(&lazy_kernel!(i => y[i] - layers[0].weights[i])), [12.5, 21.5]);
}

#[test]
fn each_call_has_its_own_scalars() {
    let x = lazy([1.0, 2.0]);
    let times = |k: f64| lazy_kernel!(x * k + k);
    let (a, b) = compute((times(2.0), times(5.0))).unwrap();
    assert_eq!((a[[1]], b[[1]]), (6.0, 15.0));
    let shadowed = |k: f64, other: f64| {
        lazy_kernel!(
            k * x + {
                let k = other;
                k
            }
        )
    };
    assert_eq!(elements(&shadowed(1.0, 1.0)), [2.0, 3.0]);
    assert_eq!(elements(&shadowed(1.0, 7.0)), [8.0, 9.0]);
    let reciprocal = |c: f64| elements(&lazy_kernel!(1.0 / (x * c)))[0];
    assert_eq!((reciprocal(0.0), reciprocal(-0.0)), (f64::INFINITY, f64::NEG_INFINITY));
}

#[test]
fn kernels_can_be_written_by_other_macros() {
    macro_rules! difference {
        ($array:expr, $index:ident, $weight:expr) => {
            lazy_kernel!($index => { let r = $array[$index + 1] - $array[$index]; r * $weight })
        };
    }
    let (x, r) = (lazy([1, 4, 9]), 10);
    assert_eq!(elements(&difference!(x, k, r + 1)), [33, 55]);
}

/// No prelude, and names that the expansions might have wanted for themselves.
mod hostile {
    #![no_implicit_prelude]
    #![allow(non_upper_case_globals, non_camel_case_types)]

    struct Some;
    struct i64;
    const tracer: u8 = 1;
    const i: u8 = 2;
    mod petal {}
    mod core {}

    fn sum(x: &::petal::LazyArray<u8>) -> ::petal::LazyArray<u8> {
        x + i
    }

    #[test]
    fn the_macros_need_nothing_in_scope() {
        let _ = (Some, i64);
        let x = ::petal::full(::petal::shape!(~ 3), tracer)
            .reshape(::petal::transform!(i => i + tracer));
        let total = ::petal::lazy_kernel!(sum(i => sum(x[wrap(i + tracer)]) * 2));
        ::std::assert_eq!(total.item().unwrap(), 18);
    }
}
