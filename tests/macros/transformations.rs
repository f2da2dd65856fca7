//! Transformations and `transform!`: worked examples and edge rules.

use petal::{Rational, ShapeError, Transformation, shape, transform};

#[test]
fn transformations_print_the_macro_syntax() {
    let printed = [
        (transform!(i => i + 1), "a => (a + 1)"),
        (transform!(i => (i + 1) + 5), "a => (a + 6)"),
        (transform!(i j => j i), "a b => b a"),
        (transform!(1 2 -3 =>), "1 2 (-3) =>"),
        (transform!(=> 1 2 3), "=> 1 2 3"),
        (transform!(i j => (2 * i + 1) (j / 2)), "a b => (2 * a + 1) (b / 2)"),
        (transform!(i => -i), "a => (-a)"),
        (transform!(i => (i - 1) / 2 - i), "a => ((-a - 1) / 2)"),
    ];
    for (transformation, text) in printed {
        assert_eq!(transformation.to_string(), text);
    }
}

#[test]
fn items_are_separated_by_spaces_or_commas() {
    let (k, steps) = (3u8, [2usize]);
    assert_eq!(transform!(i j => i + k, j), transform!(i, j => (i + 3) j));
    assert_eq!(transform!(i j => j (i + 1)), transform!(i j => j, 1 + i,));
    assert_eq!(transform!(i j => i + 1 j - 1), transform!(i j => (i + 1) (j - 1)));
    assert_eq!(transform!(i => steps[0] * i - k.pow(2)), transform!(i => i * 2 - 9));
    assert_eq!(transform!(i => i + 7 / 2), transform!(i => i + 3), "no index: Rust's division");
    assert_eq!(transform!(i => i / 2 * 2), Transformation::identity(1), "an index divides exactly");
    assert_eq!(transform!(_ j => j), transform!(i j => j));
}

#[test]
fn constraints_may_be_known_only_at_run_time() {
    let (k, free) = (4, None::<i64>);
    assert_eq!(transform!((k) (k + 1) j => j), transform!(4 5 j => j));
    assert_eq!(transform!((i = Some(k)) (j = free) => (2 * i) j), transform!(4 j => 8 j));
}

#[test]
fn the_builder_fills_in_what_is_missing() {
    let make = Transformation::builder;
    assert_eq!(make().input_rank(2).build(), Ok(transform!(a b => a b)));
    assert_eq!(make().input_rank(2).output_rank(1).build(), Ok(transform!(a b => a)));
    assert_eq!(make().input_rank(1).output_rank(2).build(), Ok(transform!(a => a 0)));
    let masked = make().input_mask([Some(2), None, Some(3)]).build().unwrap();
    assert_eq!(masked, transform!(2 b 3 => 2 b 3));
    assert_eq!(masked.input_mask(), [Some(2), None, Some(3)]);
    assert_eq!(masked.output_mask(), [None, Some(1), None]);
    assert_eq!(masked.scalings(), [0, 1, 0].map(Rational::from));
    assert_eq!(masked.offsets(), [2, 0, 3].map(Rational::from));
    assert_eq!(
        make().output_mask([Some(1), Some(0), None]).build(),
        Ok(transform!(a b c => b a 0))
    );
    assert_eq!(
        make().offsets([1, 2, 3]).scalings([4, 5, 6]).build(),
        Ok(transform!(a b c => 4 * a + 1, 5 * b + 2, 6 * c + 3))
    );
    assert_eq!(make().scalings([0]).offsets([7]).build(), Ok(transform!(a => 7)));
    assert_eq!(make().scalings([Rational::new_raw(2, -4)]).build(), Ok(transform!(a => -a / 2)));
}

#[test]
fn the_builder_refuses_parts_that_disagree() {
    let make = Transformation::builder;
    assert_eq!(make().build(), Err(ShapeError::MissingRank));
    assert!(matches!(
        make().offsets([1]).scalings([1, 2]).build(),
        Err(ShapeError::ListLength { .. })
    ));
    assert!(matches!(make().output_mask([Some(1)]).build(), Err(ShapeError::NoSuchInput { .. })));
    let twice = make().input_rank(1).output_mask([Some(0), Some(0)]).build();
    assert_eq!(twice, Err(ShapeError::RepeatedInput { input: 0, first: 0, second: 1 }));
    assert!(matches!(make().input_rank(usize::MAX).build(), Err(ShapeError::RankLimit { .. })));
}

#[test]
fn applying_demands_whole_numbers_and_met_constraints() {
    let half = transform!(i => i / 2);
    assert_eq!(half.apply_to_shape(&shape!(~ 2 9 2)), Ok(shape!(~ 1 5)));
    assert_eq!(half.apply_to_shape(&shape!(~ 0)), Ok(shape!(~ 0)));
    let message = "`a => (a / 2)` gives 1/2 as output 0, which is not a whole number";
    assert_eq!(half.apply_to_shape(&shape!(~ 4)).unwrap_err().to_string(), message);
    assert!(half.apply(&[3]).is_err() && half.apply(&[2, 2]).is_err());
    let t = transform!(1 j => (8 - 2 * j) 5);
    assert_eq!(t.apply_to_shape(&shape!(~ 1 2 ~ 5)), Ok(shape!(~ 0 9 2 ~ 5 6)));
    assert_eq!(t.apply(&[1, 3]).unwrap()[..], [2, 5]);
    assert!(t.apply(&[0, 3]).is_err() && t.apply_to_shape(&shape!(~ 1 3 ~ 5)).is_err());
}

#[test]
fn composition_applies_the_rightmost_first() -> Result<(), ShapeError> {
    let chain = transform!(i => i / 2).compose(&transform!(i => i + 2))?;
    assert_eq!(chain.compose(&transform!(i => 4 * i))?, transform!(a => 2 * a + 1));
    assert!(transform!(i => 2 * (i + 1)).compose(&transform!(i => i / 2 - 1))?.is_identity());
    assert_eq!(
        transform!(i j => i + 5, j + 7).compose(&transform!(i j => 2 * j, 3 * i))?,
        transform!(a b => 2 * b + 5, 3 * a + 7)
    );
    assert_eq!(transform!(6 =>).compose(&transform!(i => 2 * i))?, transform!(3 =>));
    assert!(transform!(5 =>).compose(&transform!(i => 2 * i)).is_err());
    assert!(transform!(5 =>).compose(&transform!(=> 4)).is_err());
    assert!(transform!(i => i).compose(&transform!(=>)).is_err());
    Ok(())
}

#[test]
fn inversion_is_judged_on_the_normal_form() -> Result<(), ShapeError> {
    assert!(!transform!(i j => j i).is_identity() && transform!(i j => i j).is_identity());
    assert!(transform!(i j => j i).is_invertible() && !transform!(i j => i).is_invertible());
    assert_eq!(transform!(1 j => (2 * j + 1) 5).invert()?, transform!(a 5 => 1 ((a - 1) / 2)));
    assert!(transform!(i j => i).compose(&transform!(i => i 0))?.is_invertible());
    assert!(transform!(i => 0 * i).invert().is_err());
    Ok(())
}

#[test]
fn collapsing_and_normalizing() {
    let s = shape!(~ 3 10 3 ~ 7 8 ~ -2 0);
    assert_eq!(Transformation::collapsing(&s).apply_to_shape(&s), Ok(shape!(~ 3 ~ 1 ~ 2)));
    assert_eq!(Transformation::normalizing(&s), transform!(a 7 c => a / 3 - 1, c + 2));
}

#[test]
fn bad_values_give_failed_transformations() {
    let (zero, big) = (0, 1i64 << 40);
    assert_eq!(transform!(i => i / zero).check(), Err(ShapeError::DivisionByZero));
    let failed = transform!(i => i * big * big);
    assert!(matches!(failed.check(), Err(ShapeError::CoefficientOverflow { .. })));
    assert_eq!(failed.invert().err(), failed.check().err());
    assert!(transform!(i => i + u128::MAX).check().is_err());
    assert!(transform!(i => i * big).apply_to_shape(&shape!(~ big)).is_err());
    assert!(transform!(i => i * big).compose(&transform!(i => i * big)).is_err());
}
