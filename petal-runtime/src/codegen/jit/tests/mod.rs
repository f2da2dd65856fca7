//! Holds generated code to the portable engine, on every target that this machine runs.

mod case;
mod dice;
mod guarded;
mod promises;
mod random;

use proptest::{prelude::*, test_runner::RngSeed};

use self::{
    case::Case,
    random::{Maker, NUMBERS, closed_operations},
};
use crate::{
    array::Prim,
    codegen::{StoreMode, Target},
    graph::Op,
    lower::Step,
};

fn generating_targets() -> impl Iterator<Item = Target> {
    Target::ALL.into_iter().filter(|&target| target != Target::Portable && target.is_available())
}

fn assert_matches_portable(case: &Case) {
    let (is_faulty, expected) = case.run(Target::Portable, true);
    for (target, at_end) in
        generating_targets().flat_map(|target| [(target, true), (target, false)])
    {
        let actual = case.run(target, at_end);
        assert_eq!(actual.0, is_faulty, "{target:?}'s fault in {:?}", case.nest());
        for (buffer, (actual, expected)) in actual.1.iter().zip(&expected).enumerate() {
            if let Some(at) = (0..actual.len()).find(|&at| actual[at] != expected[at]) {
                let (actual, expected, bounds) = (actual[at], expected[at], &case.bounds);
                panic!(
                    "{target:?} gave {actual:#x} for {expected:#x} at {at} of buffer {buffer}, within {bounds:?} of {:?}",
                    case.nest()
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_nests_match_the_portable_engine(seed: u64) {
        assert_matches_portable(&random::case(seed));
    }

    #[test]
    fn subscripts_match_the_portable_engine_in_32_bits(seed: u64) {
        for (size, to) in [2, 2, 2, 4, 4, 4, 4, 8, 8, 16].into_iter().zip(NUMBERS) {
            let mut maker = Maker::row(seed.wrapping_add(to as u64), 77);
            maker.output(to, 1);
            let subscript = maker.subscript(size);
            let value = maker.apply(to, Op::Cast, &[subscript]);
            assert_matches_portable(&maker.finish(&[value], None, None, StoreMode::Cached));
        }
    }

    #[test]
    fn random_stencils_match_the_portable_engine(seed: u64) {
        assert_matches_portable(&random::stencil(seed));
    }
}

/// Checks an operation on loads, and with a constant as its last operand.
fn check_operation(op: Op, operands: &[Prim], result: Prim) {
    for seed in 0..if operands.len() == 2 { 4 } else { 1 } {
        let mut maker = Maker::row(seed, 701);
        maker.output(result, 1);
        let operands =
            operands.iter().enumerate().map(|(place, &prim)| match seed > 0 && place == 1 {
                true => maker.constant(prim),
                false => maker.load(prim),
            });
        let operands: Vec<_> = operands.collect();
        let value = maker.apply(result, op, &operands);
        assert_matches_portable(&maker.finish(&[value], None, None, StoreMode::Cached));
    }
}

#[test]
fn divisions_and_shifts_by_one_number_match_the_portable_engine() {
    for prim in NUMBERS.into_iter().filter(|prim| prim.is_integer()) {
        for (seed, op) in (0..240).zip([Op::Div, Op::Rem, Op::Shl, Op::Shr].into_iter().cycle()) {
            let mut maker = Maker::row(seed, if seed % 5 == 0 { 3 } else { 301 });
            maker.output(prim, 1);
            let by = if seed % 3 == 0 { Maker::constant } else { Maker::scalar };
            let operands = [maker.load(prim), by(&mut maker, prim)];
            let value = maker.apply(prim, op, &operands);
            assert_matches_portable(&maker.finish(&[value], None, None, StoreMode::Cached));
        }
    }
}

#[test]
fn every_operation_matches_the_portable_engine() {
    for prim in NUMBERS.into_iter().chain([Prim::Bool]) {
        for (op, operands) in closed_operations(prim) {
            check_operation(op, &vec![prim; operands], prim);
        }
        check_operation(Op::Select, &[Prim::Bool, prim, prim], prim);
        NUMBERS.into_iter().for_each(|to| check_operation(Op::Cast, &[prim], to));
    }
    for (prim, op) in
        NUMBERS.into_iter().flat_map(|prim| [Op::Eq, Op::Ne, Op::Lt, Op::Le].map(|op| (prim, op)))
    {
        check_operation(op, &[prim, prim], Prim::Bool);
    }
}

/// An instruction set's own minimum and maximum differ from a select for NaN and for zeros.
#[test]
fn clamps_to_constants_match_the_portable_engine() {
    let typed = |x: f64| [(Prim::F32, (x as f32).to_bits().into()), (Prim::F64, x.to_bits())];
    for (prim, bits) in [0.0, -0.0, 2.5, f64::NEG_INFINITY, f64::NAN].into_iter().flat_map(typed) {
        let mut maker = Maker::row(1, 701);
        let (x, bound) = (maker.load(prim), maker.push(prim, Step::Const(bits)));
        let mut results = Vec::new();
        for [a, b] in [[x, bound], [bound, x]] {
            let less = maker.apply(Prim::Bool, Op::Lt, &[a, b]);
            for operands in [[less, a, b], [less, b, a]] {
                maker.output(prim, 1);
                results.push(maker.apply(prim, Op::Select, &operands));
            }
        }
        assert_matches_portable(&maker.finish(&results, None, None, StoreMode::Cached));
    }
}
