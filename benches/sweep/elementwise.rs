//! Each element-wise operation on each type, and the ways to make an array.
//!
//! On contiguous inputs ndarray's `Zip` is a loop over slices, so the peers are just that.

use petal::prelude::*;

use crate::{
    duel::{Measured, chunked, mix, normal_pair},
    scene::{GRAIN, Sample, Scene, Setting},
};

#[inline(never)]
fn case<T: Sample, U: Measured>(
    scene: &Scene<T>,
    name: &str,
    tolerance: f64,
    petal: fn(&LazyArray<T>, &LazyArray<T>) -> LazyArray<U>,
    peer: fn(&mut [U], &[T], &[T]),
) {
    scene.case(&format!("elementwise {name}"), tolerance, &petal, &|a, b| {
        let (a, b) = (a.as_slice().unwrap(), b.as_slice().unwrap());
        chunked(a.len(), GRAIN, &|at, chunk| peer(chunk, &a[at * GRAIN..], &b[at * GRAIN..]))
    });
}

/// Each line is `name(x, y): petal => peer;`, or only `name(x, y): both;`.
macro_rules! cases {
    ($scene:ident, $tolerance:expr; $($name:ident($x:pat, $y:pat): $petal:expr $(=> $peer:expr)?;)*) => {$(
        case(&$scene, stringify!($name), $tolerance, |$x, $y| $petal, |results, a, b| {
            for (result, (&$x, &$y)) in results.iter_mut().zip(a.iter().zip(b)) {
                *result = cases!(@last $petal $(, $peer)?);
            }
        });
    )*};
    (@last $both:expr) => { $both };
    (@last $petal:expr, $peer:expr) => { $peer };
}

/// Methods that are spelled alike on both sides.
macro_rules! methods {
    ($scene:ident, $tolerance:expr; $($unary:ident)*; $($binary:ident)*) => {
        cases! { $scene, $tolerance;
            $($unary(x, _): x.$unary();)*
            $($binary(x, y): x.$binary(y);)*
        }
    };
}

macro_rules! real {
    ($scene:ident, $($scale:tt)*) => {
        cases! { $scene, 0.0;
            eq(x, y): x.eq(y) => x == y;
            ne(x, y): x.ne(y) => x != y;
            lt(x, y): x.lt(y) => x < y;
            le(x, y): x.le(y) => x <= y;
            gt(x, y): x.gt(y) => x > y;
            ge(x, y): x.ge(y) => x >= y;
            maximum(x, y): x.maximum(y) => x.max(y);
            minimum(x, y): x.minimum(y) => x.min(y);
            select(x, y): select(x.lt(y + y), x, y) => if x < y + y { x } else { y };
        }
        casts!($scene, [$($scale)*]; to_i8 i8, to_u8 u8, to_i16 i16, to_u16 u16, to_i32 i32);
        casts!($scene, [$($scale)*]; to_u32 u32, to_i64 i64, to_u64 u64, to_f32 f32, to_f64 f64);
    };
}

/// Floats are scaled first, or they would all become 0.
macro_rules! casts {
    ($scene:ident, []; $($name:ident $type:ty),*) => {
        cases! { $scene, 0.0; $($name(x, _): x.cast::<$type>() => x as $type;)* }
    };
    ($scene:ident, [$scale:expr]; $($name:ident $type:ty),*) => {
        cases! { $scene, 0.0; $($name(x, _): (x * $scale).cast::<$type>() => (x * $scale) as $type;)* }
    };
}

macro_rules! floats {
    ($setting:ident, $type:ty, $erf:path) => {
        let (scene, tolerance) = ($setting.scene::<$type>(), 8.0 * f64::from(<$type>::EPSILON));
        real!(scene, 100.0);
        methods!(scene, 0.0; abs signum sqrt recip floor ceil trunc round round_ties_even fract;
            copysign div_euclid rem_euclid);
        methods!(scene, 0.0; is_nan is_infinite is_finite is_normal is_subnormal is_sign_negative;);
        methods!(scene, tolerance; exp exp2 exp_m1 ln ln_1p log2 log10 cbrt to_degrees to_radians;
            powf log hypot atan2);
        methods!(scene, tolerance; sin cos tan asin acos atan sinh cosh tanh asinh atanh;);
        cases! { scene, tolerance;
            add(x, y): x + y;
            sub(x, y): x - y;
            mul(x, y): x * y;
            div(x, y): x / y;
            rem(x, y): x % y;
            neg(x, _): -x;
            scale(x, _): x * 2.5;
            powi(x, _): x.powi(3);
            mul_add(x, y): x.mul_add(y, 1.0);
            clamp(x, _): x.clamp(0.25, 0.75);
            acosh(x, _): (x + 1.0).acosh();
            erf(x, _): x.erf() => $erf(x);
            sigmoid(x, _): x.sigmoid() => 1.0 / (1.0 + (-x).exp());
            complex(x, y): x.complex(y) => Complex::new(x, y);
        }
        let scene = $setting.scene::<Complex<$type>>();
        methods!(scene, tolerance; conj norm norm_sqr arg sqrt exp ln sin cos tan sinh cosh tanh;);
        cases! { scene, tolerance;
            add(x, y): x + y;
            mul(x, y): x * y;
            div(x, y): x / y;
            neg(x, _): -x;
            scale(x, _): x * 2.5;
            powi(x, _): x.powi(3);
            powf(x, y): x.powf(y) => x.powc(y);
            recip(x, _): x.recip() => x.inv();
            eq(x, y): x.eq(y) => x == y;
            re(x, _): x.re() => x.re;
            im(x, _): x.im() => x.im;
        }
    };
}

macro_rules! integers {
    ($setting:ident, $($type:ty)*; $signed:tt) => {$(
        let scene = $setting.scene::<$type>();
        real!(scene,);
        methods!(scene, 0.0;
            wrapping_neg count_ones count_zeros leading_zeros trailing_zeros swap_bytes reverse_bits;
            abs_diff saturating_add saturating_sub saturating_mul);
        cases! { scene, 0.0;
            add(x, y): x + y => x.wrapping_add(y);
            sub(x, y): x - y => x.wrapping_sub(y);
            mul(x, y): x * y => x.wrapping_mul(y);
            div(x, y): x / y => x.wrapping_div(y);
            rem(x, y): x % y => x.wrapping_rem(y);
            div_by_10(x, _): x / 10;
            rem_by_10(x, _): x % 10;
            div_euclid(x, y): x.div_euclid(y) => x.wrapping_div_euclid(y);
            rem_euclid(x, y): x.rem_euclid(y) => x.wrapping_rem_euclid(y);
            and(x, y): x & y;
            or(x, y): x | y;
            xor(x, y): x ^ y;
            not(x, _): !x;
            shl(x, y): x << (y & 7);
            shr(x, y): x >> (y & 7);
            shl_by_3(x, _): x << 3;
            shr_by_3(x, _): x >> 3;
            rotate_left(x, _): x.rotate_left(3);
            rotate_right(x, _): x.rotate_right(3);
            pow(x, _): x.pow(3) => x.wrapping_pow(3);
            clamp(x, _): x.clamp(10, 100);
        }
        integers!(@ scene $signed);
    )*};
    (@ $scene:ident signed) => {
        cases! { $scene, 0.0;
            abs(x, _): x.abs() => x.wrapping_abs();
            signum(x, _): x.signum();
        }
    };
    (@ $scene:ident unsigned) => {};
}

pub fn cases(setting: Setting) {
    floats!(setting, f32, libm::erff);
    floats!(setting, f64, libm::erf);
    integers!(setting, i8 i16 i32 i64; signed);
    integers!(setting, u8 u16 u32 u64; unsigned);
    let scene = setting.scene::<bool>();
    cases! { scene, 0.0;
        and(x, y): x & y;
        or(x, y): x | y;
        xor(x, y): x ^ y;
        not(x, _): !x;
        eq(x, y): x.eq(y) => x == y;
        to_u8(x, _): x.cast::<u8>() => u8::from(x);
        to_f32(x, _): x.cast::<f32>() => f32::from(x);
    }
    random_numbers(&setting.scene());
}

/// The peers draw other numbers, from a cheaper generator, so only the spread is compared.
fn random_numbers(scene: &Scene<f32>) {
    let drawn = |len: usize, pair: fn(&mut [[f32; 2]], usize)| {
        let mut all =
            chunked(len.div_ceil(2), GRAIN, &|at, chunk| pair(chunk, at * GRAIN)).into_flattened();
        all.truncate(len);
        all
    };
    scene.case("make uniform", 1.0, &|x, _| random::uniform(x.shape(), 1), &|a, _| {
        drawn(a.len(), |pairs, first| {
            for (at, pair) in (first as u64..).zip(pairs) {
                *pair =
                    [mix(at) >> 40, mix(at) & 0xff_ffff].map(|it| it as i32 as f32 / 16_777_216.0);
            }
        })
    });
    scene.case("make normal", 2.0, &|x, _| random::normal(x.shape(), 1), &|a, _| {
        drawn(a.len(), |pairs, first| {
            (first as u64..).zip(pairs).for_each(|(at, pair)| *pair = normal_pair(mix(at)));
        })
    });
}
