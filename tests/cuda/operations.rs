//! Every primitive operation has the CPU's bits, on the values where C++ and Rust differ.

use petal::prelude::*;

use crate::{
    agrees,
    devices::{compiling, shared},
};

/// Every pair of the values.
fn pairs<T: Scalar>(values: &[T]) -> [LazyArray<T>; 2] {
    let repeated = values.iter().flat_map(|&it| values.iter().map(move |_| it));
    [lazy(repeated.collect::<Vec<T>>()), lazy(values.repeat(values.len()))]
}

fn integers<T: Integer>() -> Vec<LazyArray<i64>> {
    let values = [0, 1, -1, 2, -3, 7, 8, 15, 16, 31, 32, 63, 64, 127, -128, 0x7fff, -0x8000];
    let far = [i32::MAX.into(), i32::MIN.into(), i64::MAX, i64::MIN, 0x1234_5678_9abc_def1];
    let [a, b] = pairs(&[&values[..], &far].concat()).map(|it| it.cast::<T>());
    // The untaken branch divides by zero.
    let safely = |it: LazyArray<T>| select(b.eq(T::zero()), &a, it);
    let results = [
        &a + &b,
        &a - &b,
        &a * &b,
        safely(&a / &b),
        safely(&a % &b),
        -&a,
        !&a,
        &a & &b,
        &a | &b,
        &a ^ &b,
        &a << &b,
        &a >> &b,
        a.minimum(&b),
        a.maximum(&b),
        select(a.lt(&b), &a, !&b),
        a.le(&b).cast(),
        a.cast::<f32>().cast(),
        (a.cast::<f64>() * 1.5).cast(),
    ];
    results.iter().map(LazyArray::cast).collect()
}

#[test]
fn integers_wrap_and_shift_as_in_rust() {
    let signed = [integers::<i8>(), integers::<i32>(), integers::<i64>()];
    let unsigned = [integers::<u16>(), integers::<u64>()];
    let absolute = lazy([i8::MIN, -1, 5]).abs().cast::<i64>();
    agrees(&compiling(None), [signed.concat(), unsigned.concat(), vec![absolute]].concat());
}

fn floats<T: Float>() -> Vec<LazyArray<f64>> {
    let values = [
        0.0,
        0.5,
        1.5,
        2.5,
        0.1,
        3.0,
        255.9,
        256.0,
        3e9,
        1e19,
        1e-40,
        1e-310,
        1e300,
        f64::INFINITY,
    ];
    let values: Vec<f64> = values.into_iter().flat_map(|it| [it, -it]).chain([f64::NAN]).collect();
    let [a, b] = pairs(&values).map(|it| it.cast::<T>());
    let angle = select(a.is_finite(), &a % T::of(1e4), &a);
    let results = [
        &a + &b,
        &a - &b,
        &a * &b + &a,
        &a / &b,
        &a % &b,
        a.mul_add(&b, &a),
        -&a,
        a.abs(),
        a.sqrt(),
        a.floor(),
        a.ceil(),
        a.trunc(),
        a.round_ties_even(),
        a.minimum(&b),
        a.maximum(&b),
        a.cbrt(),
        a.exp(),
        a.ln(),
        angle.sin(),
        a.ne(&b).cast(),
        a.cast::<u8>().cast(),
        a.cast::<i32>().cast(),
        a.cast::<u64>().cast(),
        a.cast::<i64>().cast(),
    ];
    results.iter().map(LazyArray::cast).collect()
}

#[test]
fn floats_round_and_saturate_as_in_rust() {
    agrees(&compiling(None), [floats::<f32>(), floats::<f64>()].concat());
}

#[test]
fn cube_roots_and_huge_angles_have_the_cpus_bits() {
    let x = (random::normal::<f64>([50_000], 1) * 200.0).exp2();
    let x = with_backend(&Backend::native(), || x.persist().unwrap());
    agrees(&shared(None), (x.cbrt(), x.cast::<f32>().cbrt()));
    agrees(&shared(None), lazy([1.0, 1e22, -1e300]).sin());
}

#[test]
fn a_fault_is_an_error_only_if_it_reaches_a_result() {
    with_backend(&shared(None), || {
        let quotients = 12i32 / lazy([3i32, 0, 4]);
        assert!(matches!(quotients.sum().item(), Err(Error::DivisionByZero { .. })));
        let on_host = iterate(2, (lazy([3i32, 0]), lazy(['a'])), |(x, text)| (12i32 / x, text));
        assert!(matches!(on_host.0.compute(), Err(Error::DivisionByZero { .. })));
        let picked = quotients.gather(0, lazy([2, 0]));
        assert_eq!(picked.compute().unwrap().to_vec(), [3, 4]);
        let outside = lazy([1.0, 2.0]).gather(0, lazy([0, 2])).compute();
        assert!(matches!(outside, Err(Error::OutOfRange { index: 2, .. })));
        let outside = lazy([1.0, 2.0]).scatter_add(0, lazy([0, u64::MAX]), 1.0).compute();
        assert!(matches!(outside, Err(Error::OutOfRange { .. })));
    });
}
