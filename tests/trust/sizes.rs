//! Ranks, sizes and indices at their limits give the right value or an error, at once.

use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;
use petal::{MAX_INDEX, MAX_RANK, ndarray::ArrayD, prelude::*};

use crate::{
    operations::{Numbers, OPERATIONS, Operation, ramp},
    process::{MIB, alone, with_room},
    setting,
};

#[track_caller]
fn refused<T: Element>(x: LazyArray<T>, words: &str) {
    let message = x.compute().err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn the_stated_limits_are_reached_and_not_passed() {
    let widest = lazy(ArrayD::from_elem(vec![1; MAX_RANK], 5));
    assert_eq!((&widest + widest.transpose()).sum().item().unwrap(), 10);
    refused(widest.insert_axis(0), "rank 33");
    refused(stack_new_axis(0, [&widest, &widest]), "rank 33");
    refused(lazy(ArrayD::from_elem(vec![1; MAX_RANK + 1], 5)), "rank 33");
    refused(zeros::<u8>(vec![1; 1_000_000]), "limit of 32");

    let last = indices(shape!(~ (MAX_INDEX - 1)(MAX_INDEX + 1)), 0);
    assert_eq!(last.argmax_axis(0).item().unwrap(), MAX_INDEX);
    refused(last.pad(0, 0, 1, 0), "beyond the limit");
    refused(last.reshape(transform!(i => i + 1)), "beyond the limit");

    let (longest, too_long) = (shape!(~ -1, MAX_INDEX), shape!(~ -2, MAX_INDEX));
    assert_eq!(indices(&longest, 0).reverse(0).slice(0, -1).item().unwrap(), MAX_INDEX - 1);
    refused(indices(&too_long, 0).slice(0, 0), "2^62 elements");
    refused(lazy_kernel!(i in &too_long => i).slice(0, 0), "2^62 elements");
    refused(lazy_kernel!(sum(i in &too_long => i)), "2^62 elements");

    refused(zeros::<u8>([(1 << 46) + 1]), "64 TiB");
    refused(zeros::<u8>([1 << 32, 1 << 32]), "overflow");
    refused(iterate_collect(usize::MAX, lazy(0), |t, x| (x, t)).1, "limit");
    refused(iterate_collect(1 << 60, lazy(0), |t, x| (x, t)).1, "64 TiB");
}

#[test]
fn keys_into_an_empty_axis_are_refused_on_every_back_end() {
    for backend in Backend::available() {
        with_backend(&backend, || refused(zeros::<i64>([0]).scatter_add(0, [0], 1), "empty"));
    }
}

fn extreme_shapes() -> Vec<Shape> {
    let (most, vast) = (MAX_INDEX, 1i64 << 60);
    vec![
        shape!(~ most - 4, most + 1),
        shape!(~ -most, 5 - most),
        shape!(~ -most, most + 1, most),
        shape!(~ -most, most + 1, 2 * most),
        shape!(~ -most, most + 1),
        shape!(~ -most, 2),
        shape!(~ -most, most + 1, 2),
        shape!(~ 0, 3 * vast, vast),
        shape!(~ vast),
        shape!(~ 1, vast, 3),
        shape!(~ 3 ~ vast),
        shape!(~ vast ~ 3),
        shape!(~ (1i64 << 31) ~ (1i64 << 31)),
        shape!(~ vast ~ vast),
        shape!(~ vast ~ 0 ~ vast),
        shape!(~ 0 ~ vast),
        shape!(~ most - 3, most ~ -most, most + 1, most),
        Shape::from_dimensions(&[2; MAX_RANK]),
        Shape::from_dimensions(&[1; MAX_RANK]),
    ]
}

fn is_small(x: &Numbers) -> bool {
    x.dimensions().iter().fold(1, |size: usize, &it| size.saturating_mul(it.max(1))) < 1000
}

/// The first or the last element, or all of an array that is small or empty.
fn corner(x: &Numbers, is_last: bool) -> Numbers {
    if is_small(x) || x.dimensions().contains(&0) {
        return x.clone();
    }
    let end = |range: &Range| range.member(if is_last { range.len() - 1 } else { 0 });
    x.shape().ranges().iter().fold(x.clone(), |x, range| x.slice(0, end(range)))
}

/// Plans the whole result, and compares its corners with the reference's where they are cheap.
fn try_out(shape: &Shape, chain: &[&Operation]) {
    let build = || {
        chain.iter().try_fold((ramp(shape), true), |(x, is_cheap), operation| {
            x.check().ok()?;
            let next = (operation.apply)(&x);
            next.check().ok()?;
            Some((next, is_cheap && (operation.is_local || is_small(&x))))
        })
    };
    let Some((x, is_cheap)) = build() else { return };
    assert!(!x.explain().to_string().is_empty());
    for is_last in [false, true].into_iter().filter(|_| is_cheap) {
        let run =
            |backend| with_backend(&backend, || corner(&build().unwrap().0, is_last).compute());
        match [Backend::reference(), Backend::native().debug(true)].map(run) {
            [Ok(wanted), Ok(got)] => assert_eq!(got, wanted),
            [Err(Error::Memory(_)), _] | [_, Err(Error::Memory(_))] => {}
            [Err(Error::OutOfRange { .. }), Err(Error::OutOfRange { .. })] => {}
            outcomes => panic!("{outcomes:?}"),
        }
    }
}

/// Names every case that panics, and the one that is running should the process die.
fn try_all<'a>(cases: impl Iterator<Item = (&'a Shape, Vec<&'a Operation>)>) {
    let fails = |(shape, chain): &(&Shape, Vec<&Operation>)| {
        eprintln!("{shape}: {:?}", chain.iter().map(|it| it.name).collect::<Vec<_>>());
        panic::catch_unwind(AssertUnwindSafe(|| try_out(shape, chain))).is_err()
    };
    assert_eq!(with_room(256 * MIB, || cases.filter(fails).count()), 0);
}

#[test]
fn every_operation_takes_extreme_shapes() {
    let shapes = extreme_shapes();
    let cases = |shape| OPERATIONS.iter().map(move |it| (shape, vec![it]));
    alone(|| try_all(shapes.iter().flat_map(cases)));
}

#[test]
fn vast_tiled_plans_neither_grow_nor_overflow() {
    let named = |start| OPERATIONS.iter().find(|it| it.name.starts_with(start)).unwrap();
    let sliding = ["x.update", "slope", "lazy_kernel!(i j => x[i - 1"].map(named);
    let wrapping = ["x.roll(0, 1)", "x.roll(0, i64::MIN)", "x.map"].map(named);
    let (grid, line) = (shape!(~ 1i64 << 31 ~ 1i64 << 31), shape!(~ 1i64 << 62));
    alone(|| try_all([(&grid, sliding.into()), (&line, wrapping.into())].into_iter()));
}

#[test]
fn chains_of_operations_take_extreme_shapes() {
    let shapes = extreme_shapes();
    let case = |seed| {
        let mut dice = Rng::with_seed(seed);
        let chain = (0..dice.usize(2..4)).map(|_| dice.choice(OPERATIONS).unwrap()).collect();
        (dice.choice(&shapes).unwrap(), chain)
    };
    alone(|| try_all((0..setting("PETAL_TRIALS", 500)).map(case)));
}
