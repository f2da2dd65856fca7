//! Loops that are shaped by the length of their rows, or by the values in them.

use petal::{
    ndarray::{Axis, Ix3},
    prelude::*,
};

use super::*;

#[test]
fn short_and_long_rows_fold_along_any_axes() {
    for dims in
        [[1, 9001, 2], [3, 4099, 3], [2, 2050, 17], [1, 700, 48], [1, 1030, 131], [5, 43, 515]]
    {
        let x = whole::<f32>(&dims, 1);
        let plain = x.compute().unwrap().to_ndarray().into_dimensionality::<Ix3>().unwrap();
        let columns = plain.sum_axis(Axis(1));
        for x in [x.clone(), x.reverse(1)] {
            assert_eq!(elements(x.sum_axis(1)), columns.flatten().to_vec());
            assert_eq!(elements(x.sum()), [plain.sum()]);
            let all_rows = lazy_kernel!(k => sum(i j => x[i, j, k]));
            assert_eq!(elements(all_rows), columns.sum_axis(Axis(0)).to_vec());
        }
        let (row, shift) = (x.slice(0, 0), whole::<f32>(&dims[2..], 2));
        let mut distances = plain.index_axis(Axis(0), 0).to_owned();
        distances -= &shift.compute().unwrap().to_ndarray();
        let squares = lazy_kernel!(k => sum(j => (row[j, k] - shift[k]).powi(2)));
        assert_eq!(elements(squares), distances.powi(2).sum_axis(Axis(0)).to_vec());
        on_any_threads(|| fractions::<f32>(&dims, 3).var_axis(1, 0));
    }
}

#[test]
fn a_seam_may_leave_one_column_to_itself() {
    for rows in [64, 1001] {
        let x = whole::<f32>(&[rows, 1100], 1);
        assert_eq!(elements(x.roll(1, 1).sum_axis(0)), elements(x.sum_axis(0).roll(0, 1)));
    }
}

#[test]
fn a_long_column_is_summed_about_as_well_as_pairwise() {
    for columns in [3, 300] {
        let rows = 3_000_000 / columns;
        let tenths = full([rows, columns], 0.1f32).persist().unwrap();
        let exact = f64::from(0.1f32) * rows as f64;
        for sum in elements(tenths.sum_axis(0)) {
            assert!((f64::from(sum) / exact - 1.0).abs() < 5e-6, "{sum} is not {exact}");
        }
    }
}

/// Generated code takes a quicker way until it meets a rare value, and the portable engine never does.
#[test]
fn a_rare_argument_anywhere_in_a_row_changes_no_other_result() {
    fn check<T: Float>(limit: f64) {
        let rare = [0.0, -1.0, 1e-42, 1e-310, f64::INFINITY, f64::NAN, limit, -limit, 0.1 - limit];
        let element = |(row, column): (usize, usize)| match column == row * 7 % 150 {
            true => T::of(rare[row % rare.len()]),
            false => T::of(0.01 + ((row * 150 + column) * 37 % 1000) as f64 * limit / 1030.0),
        };
        let x = lazy(petal::ndarray::Array2::from_shape_fn([64, 150], element));
        let rows = x.slices(1, 0..149);
        agreed(rows.exp() + (-&rows).exp());
        agreed(rows.ln() * rows.log10() - rows.log2());
        agreed(rows.powf(rows.reverse(0) * T::of(0.2)));
        agreed(rows.ln().sum_axis(1));
        agreed((-&rows).exp().max_axis(1));
    }
    check::<f32>(88.0);
    check::<f64>(709.0);
}
