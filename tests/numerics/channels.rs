//! Arrays with a short last axis, which are laid out and stored in ways of their own.

use petal::prelude::*;

use super::*;

#[test]
fn steps_on_coordinates_agree() {
    for (rows, len) in [(70, 2), (501, 3), (90, 4)] {
        let mut x = whole::<f64>(&[rows, len], 1);
        for _ in 0..3 {
            let y = &x - x.max_axis(1) * 0.5;
            x = lazy_kernel!(i c => y[clamp(i - 1), c] + y[i, c] * y[i, 0]).cumsum_axis(0) % 5.0;
        }
        assert_eq!(agreed(x).len(), rows * len);
    }
}

#[test]
fn stacked_channels_interleave() {
    let [red, green, blue] = [1, 2, 3].map(|seed| stored(&[23, 37], seed, |bits| bits as u8));
    let image = stack_new_axis(2, [&red + 1, green.clone(), &blue ^ &red]);
    let pixels = agreed(image.clone());
    assert!(pixels.iter().skip(1).step_by(3).eq(&elements(green)));
    let smoothed = lazy_kernel!(i j c => image[i, j, c] / 2 + image[i + 1, j + 1, c] / 2);
    assert_eq!(agreed(smoothed).len(), 22 * 36 * 3);
}

#[test]
fn narrow_and_complex_matrices_turn() {
    fn turns<T: Number>(x: LazyArray<T>) {
        for view in [x.clone(), x.reverse(1), x.crop(shape!(~ 67 ~ 0 75 2))] {
            assert_eq!(agreed(view.transpose()), view.compute().unwrap().transpose().to_vec());
        }
    }
    turns(stored(&[67, 75], 1, |bits| bits as u8));
    turns(stored(&[67, 75], 2, |bits| bits as i16));
    turns(stored(&[67, 75], 3, |bits| Complex::new(bits as i8 as f32, bits as u16 as f32)));
}
