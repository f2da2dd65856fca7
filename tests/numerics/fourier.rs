use petal::prelude::*;

use super::*;

#[track_caller]
fn assert_close(found: Vec<Complex<f64>>, expected: Vec<Complex<f64>>) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).norm() < 1e-10), "{found:?}");
}

#[test]
fn the_conventions_are_those_of_numpy() {
    let expected = [(10.0, 0.0), (-2.0, 2.0), (-2.0, 0.0), (-2.0, -2.0)];
    let expected = expected.map(|(re, im)| Complex::new(re, im)).to_vec();
    assert_close(agreed(lazy([1.0, 2.0, 3.0, 4.0]).fft()), expected.clone());
    assert_close(elements(lazy([1f32, 2.0, 3.0, 4.0]).fft().cast()), expected);
    assert_eq!(agreed(zeros::<f32>([3, 0]).ifft()), []);
    mentions(lazy([1.0]).fft_axis(1).check(), &["no axis 1"]);
}

#[test]
fn any_axis_and_length_matches_the_definition() {
    let x = fractions::<f64>(&[6, 17, 8], 1);
    let by_definition = |array| with_backend(&Backend::reference(), || elements(array));
    for axis in 0..3 {
        assert_close(elements(x.fft_axis(axis)), by_definition(x.fft_axis(axis)));
        assert_close(elements(x.ifft_axis(axis)), by_definition(x.ifft_axis(axis)));
    }
    assert_close(elements(x.fft()), elements(x.fft_axis(0).fft_axis(1).fft_axis(2)));
}

#[test]
fn the_inverse_undoes_it_for_more_lengths_than_plans_are_kept() {
    for len in 1..40 {
        let x = fractions::<f64>(&[len], 2);
        assert_close(elements(x.fft().ifft()), elements(x.cast()));
    }
    let batch = fractions::<f64>(&[300, 100], 3);
    assert_close(on_any_threads(|| batch.fft_axis(1).ifft_axis(1)), elements(batch.cast()));
}
