//! Making arrays, broadcasting, operators and element types.

use ndarray::{Array2, ShapeBuilder, array};
use petal::prelude::*;

use crate::{A, check, compared, fails};

#[test]
fn dense_arrays_and_scalars_are_indexed_from_zero() {
    assert_eq!(*lazy([[1, 2, 3], [4, 5, 6]]).shape(), shape!(~ 2 ~ 3));
    assert_eq!(*lazy([1, 2, 3]).shape(), shape!(~ 3));
    assert_eq!(*lazy(5).shape(), shape!());
    assert_eq!(*lazy(lazy(5)).shape(), shape!());
    let zeros: LazyArray<f64> = lazy(vec![0.0; 2]);
    assert_eq!((zeros.rank(), zeros.size(), zeros.range(0)), (1, 2, Range::upto(2)));
}

#[test]
fn owned_data_of_any_layout_enters_without_a_copy() {
    let vec = vec![1.0, 2.0];
    let address = vec.as_ptr();
    assert_eq!(lazy(vec).compute().unwrap().as_ptr(), address);

    let mut fortran = Array2::from_shape_vec((2, 2).f(), vec![3, 1, 4, 2]).unwrap();
    fortran.invert_axis(ndarray::Axis(0));
    let address = fortran.as_ptr().addr();
    let array = lazy(fortran);
    let seen = array.custom([], |view| ndarray::arr0(view.as_ptr().addr()));
    assert_eq!(seen.item().unwrap(), address);
    assert_eq!(array.compute().unwrap().as_slice(), Some(&[1, 2, 3, 4][..]));
}

#[test]
fn broadcasting_aligns_leading_axes() {
    for other in [lazy(5), lazy([5])] {
        let (a, b) = broadcast((lazy([1, 2, 3]), other));
        assert_eq!(*b.shape(), shape!(~ 3));
        check(a, [1, 2, 3]);
        check(b, [5, 5, 5]);
    }
    check(broadcast((lazy(A), lazy([7, 8]))).1, [[7, 7], [8, 8]]);
    check(lazy(2) + lazy(3), 5);
    check(lazy([1, 2]) + [3, 4], [4, 6]);
    check(2 + lazy([1i32, 2, 3, 4, 5]), [3, 4, 5, 6, 7]);
    check(lazy([2, 3]) * A, [[2, 4], [9, 12]]);
}

#[test]
fn ranges_must_be_the_same_unless_they_have_one_member() {
    let at = |shape: Shape| full(shape, 1);
    assert_eq!(*(at(shape!(~ 7 8)) + at(shape!(~ 2 3))).shape(), shape!(~ 7 8));
    assert_eq!(*(at(shape!(~ 7 8)) + at(shape!(~ 2 9 3))).shape(), shape!(~ 2 9 3));
    fails(at(shape!(~ 2)) + at(shape!(~ 1 3)), &["~ 2", "~ 1 3", "Equal sizes"]);
}

#[test]
fn empty_arrays_are_ordinary_values() {
    check(zeros::<i32>([3, 0]) + 1, [[0; 0]; 3]);
    check(zeros::<i32>([0]).reverse(0), Vec::new());
    check(zeros::<i32>([1]) + zeros::<i32>([0]), Vec::new());
}

#[test]
fn operators_take_arrays_and_scalars_on_either_side() {
    let x = lazy([1f32, 2.0]);
    check(1.0 - 2.0 * &x / 4.0 + x.clone(), [1.5, 2.0]);
    check(-&x % 2.0, [-1.0, -0.0]);
    check((0.5 * &x).sum() + (1.0 - x.clone()).min(), 0.5);
    check(stack(0, [1f32, 2.0].iter().map(|factor| &x * factor)), &[1.0, 2.0, 2.0, 4.0][..]);
    let mut y = x.clone();
    y *= &x;
    y -= 1.0;
    check(y, [0.0, 3.0]);
    check(x, [1.0, 2.0]);
    let bits = lazy([1u8, 6]);
    check((!&bits & 15 | 1 << &bits) ^ (&bits >> 1), [14, 74]);
    check(bits.gt(1) & !bits.eq(3) | false, [false, true]);
    check(lazy([i32::MAX]) + 1, [i32::MIN]);
}

#[test]
fn comparisons_select_and_cast() {
    let x = lazy([-1.5f64, 0.0, 300.0]);
    let tests = [x.lt(0.0), x.le(0.0), x.gt(0.0), x.ge(0.0), x.eq(0.0), x.ne(0.0)];
    let expected = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1], [0, 1, 0], [1, 0, 1]];
    check(stack_new_axis(0, tests).cast::<u8>(), expected);
    check(select(x.gt(0.0), &x, 7.0), [7.0, 7.0, 300.0]);
    check(x.cast::<u8>(), [0, 0, 255]);
    check(x.cast::<bool>(), [true, false, true]);
    check(x.clamp(-1.0, 1.0), [-1.0, 0.0, 1.0]);
    check(lazy([false, true]).lt(true), [true, false]);
    check(lazy([false, true]).maximum(false), [false, true]);
}

#[test]
fn a_new_scalar_is_not_confused_with_an_old_one() {
    let x = lazy([1.0f64]);
    check((&x * 0.0).recip(), [f64::INFINITY]);
    check((&x * -0.0).recip(), [f64::NEG_INFINITY]);
}

#[test]
fn code_can_be_generic_over_floats() {
    fn blend<T: Float>(x: &LazyArray<T>, weight: T) -> LazyArray<T> {
        T::of(0.5) * x.sqrt() + x * (weight * weight) + indices(x, 0).cast::<T>()
    }
    check(blend(&lazy([4f32, 16.0]), 2.0), [17.0, 67.0]);
    check(blend(&lazy([4f64, 16.0]), 2.0), [17.0, 67.0]);
}

#[test]
fn composite_methods_round_as_rusts_do() {
    let x = [0.3f32, -7.1, 1e10];
    check(lazy(x).to_degrees(), x.map(f32::to_degrees));
    check(lazy(x).to_radians(), x.map(f32::to_radians));
    check(lazy(x).recip(), x.map(f32::recip));
    check(lazy(x).mul_add(x, 0.1), x.map(|x| x.mul_add(x, 0.1)));
    check((lazy([81.0f64]).log(3.0) - 4.0).abs().lt(1e-14), [true]);
}

const POINTS: [Complex<f64>; 4] = [
    Complex::new(0.3, 1.7),
    Complex::new(-2.5, 0.1),
    Complex::new(-0.4, -0.9),
    Complex::new(1.25, -3.0),
];

#[test]
fn complex_arithmetic_has_the_bits_of_num_complex() {
    let (z, w) = (lazy(POINTS), Complex::new(0.7, -0.2));
    check((&z + w) * &z / w - &z, POINTS.map(|z| (z + w) * z / w - z));
    check(2.0 * z.conj() / 3.0 - 1.0, POINTS.map(|z| 2.0 * z.conj() / 3.0 - 1.0));
    check(z.norm_sqr(), POINTS.map(|z| z.norm_sqr()));
    check(z.im().complex(z.re()), POINTS.map(|z| Complex::new(z.im, z.re)));
    check(select(z.eq(POINTS[1]), w, -&z), POINTS.map(|z| if z == POINTS[1] { w } else { -z }));
}

#[test]
fn complex_functions_agree_with_num_complex() {
    macro_rules! agree {
        ($($function:ident($($argument:expr)?))*) => {$(
            let found = compared(|| lazy(POINTS).$function($($argument)?).compute()).unwrap();
            for (found, z) in found.iter().zip(POINTS) {
                let expected = z.$function($($argument)?);
                assert!((found - expected).norm() < 1e-14 * expected.norm(), stringify!($function));
            }
        )*};
    }
    agree!(sqrt() exp() ln() sin() cos() tan() sinh() cosh() tanh() powi(5) powi(-2) powi(0));
    let z = lazy(POINTS);
    check((z.powf(Complex::new(-1.0, 0.0)) - z.recip()).norm().lt(1e-14).all(), true);
    check((z.arg() - POINTS.map(Complex::arg)).abs().lt(1e-14).all(), true);
    check(zeros::<Complex<f32>>([]).sqrt(), Complex::new(0.0, 0.0));
}

#[cfg(feature = "half")]
#[test]
fn sixteen_bit_floats_compute_in_f32() {
    let x = [0.1, 3.0, -700.0].map(f16::from_f32);
    check(lazy(x) * x + f16::ONE, x.map(|x| x * x + f16::ONE));
    check(ones::<bf16>([1024]).sum(), bf16::from_f32(1024.0));
    check(lazy(x).argmin_axis(0), 2);
}

#[test]
fn harmonizing_finds_a_common_type() {
    let (a, b): (LazyArray<f32>, _) = harmonize((5i32, 6f32));
    check(a, 5.0);
    check(b, 6.0);
    let (real, _) = harmonize((5f64, Complex::new(0f32, 1.0)));
    check(real, Complex::new(5f64, 0.0));
    let (_, small, _) = harmonize((array![-1i8], lazy([200u8, 3]), true));
    check(small, [200i16, 3]);
    let (five, six) = harmonize((5, 6.0));
    check(five + six, 11.0);
}

#[test]
fn indices_are_members_of_their_range() {
    check(indices(shape!(~ 9), 0), [0, 1, 2, 3, 4, 5, 6, 7, 8]);
    check(indices(shape!(~ 0 4 2 ~ 1 5 2), 0), [[0, 0], [2, 2]]);
    check(indices(shape!(~ 0 4 2 ~ 1 5 2), 1), [[1, 3], [1, 3]]);
    check(indices(lazy(A), 0), [[0, 0], [1, 1]]);
    check(indices(lazy(A), 1), [[0, 1], [0, 1]]);
    fails(indices([2], 1), &["no axis 1"]);
}
