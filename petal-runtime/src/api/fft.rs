//! Discrete Fourier transforms.

use num_complex::Complex;

use super::{Analytic, ComplexNumber, LazyArray};
use crate::{
    backend::routines::fourier,
    graph::{Transform, build},
    index::Dims,
};

/// `f32`, `f64` or a complex number: an element that has a Fourier transform.
#[diagnostic::on_unimplemented(
    message = "a Fourier transform needs `f32`, `f64` or complex numbers, not `{Self}`",
    note = "convert the array first, as in `x.cast::<f64>()`"
)]
pub trait Spectral: Analytic {
    /// The complex type of the same precision.
    type Complex: ComplexNumber;

    #[doc(hidden)]
    fn enable();
}

macro_rules! spectral {
    ($($type:ty => $part:ty),*) => {$(
        impl Spectral for $type {
            type Complex = Complex<$part>;

            #[inline]
            fn enable() {
                fourier::enable::<$part>();
            }
        }
    )*};
}

spectral!(f32 => f32, f64 => f64, Complex<f32> => f32, Complex<f64> => f64);

/// # Fourier transforms
///
/// The conventions are NumPy's: the first position holds frequency 0, the forward transform has a
/// negative exponent and is not scaled, and the inverse divides by the length. Any length will do,
/// and the shape is kept.
impl<T: Spectral> LazyArray<T> {
    /// The discrete Fourier transform over all axes.
    #[track_caller]
    pub fn fft(&self) -> LazyArray<T::Complex> {
        self.transformed(Transform::Forward, None)
    }

    /// The discrete Fourier transform of each line along `axis`.
    #[track_caller]
    pub fn fft_axis(&self, axis: usize) -> LazyArray<T::Complex> {
        self.transformed(Transform::Forward, Some(axis))
    }

    /// The inverse of [`Self::fft`].
    #[track_caller]
    pub fn ifft(&self) -> LazyArray<T::Complex> {
        self.transformed(Transform::Inverse, None)
    }

    /// The inverse of [`Self::fft_axis`].
    #[track_caller]
    pub fn ifft_axis(&self, axis: usize) -> LazyArray<T::Complex> {
        self.transformed(Transform::Inverse, Some(axis))
    }

    #[track_caller]
    fn transformed(&self, direction: Transform, axis: Option<usize>) -> LazyArray<T::Complex> {
        T::enable();
        self.then(|value, at| {
            let axes: Dims = axis.map_or((0..value.shape().rank()).collect(), |it| [it][..].into());
            build::fft(direction, value, &axes, at)
        })
    }
}
