//! Inputs that array compilers get wrong, short and repeated, on every back end, on one thread
//! and on several.

use std::fmt::Debug;

use petal::{ndarray, prelude::*};

use crate::is;

const LONG: usize = 100_003;
const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

/// Repeats short lists to one length.
#[derive(Clone, Copy)]
struct Cycle(Option<usize>);

impl Cycle {
    fn of<T: Element>(self, items: &[T]) -> LazyArray<T> {
        lazy(items.iter().cycle().take(self.0.unwrap_or(items.len())).cloned().collect::<Vec<T>>())
    }

    /// The array with a new first axis, along which it repeats to about that length.
    fn rows<T: Element>(self, row: impl IntoLazy<Elem = T>) -> LazyArray<T> {
        let row = lazy(row);
        let rows = self.0.map_or(1, |len| len / row.size());
        row.insert_axis(0).broadcast_to(shape!(~ rows ~* row.shape())).persist().unwrap()
    }
}

/// Runs a case at both lengths. The reference is too slow for the long one.
fn everywhere(case: impl Fn(Cycle) + Sync) {
    for threads in [1, 3] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            for (place, backend) in Backend::available().iter().enumerate() {
                with_backend(backend, || case(Cycle(None)));
                if place > 0 {
                    with_backend(backend, || case(Cycle(Some(LONG))));
                }
            }
        });
    }
}

/// Tells the zeros apart, and takes all NaNs as one.
#[track_caller]
fn repeats<T: Element + PartialOrd + Debug>(x: LazyArray<T>, wanted: &[T]) {
    let got = x.compute().unwrap().to_vec();
    let (head, tail) = (0..got.len().min(40), got.len().saturating_sub(40)..got.len());
    for at in head.chain(tail).chain((0..got.len()).step_by(97)) {
        assert_eq!(format!("{:?}", got[at]), format!("{:?}", wanted[at % wanted.len()]), "{at}");
    }
    let is_nan = |it: &T| it.partial_cmp(it).is_none();
    assert!(got.iter().zip(wanted.iter().cycle()).all(|(a, b)| a == b || is_nan(a) && is_nan(b)));
}

#[track_caller]
fn fails<T: Element>(x: LazyArray<T>, words: &[&str]) {
    let message = x.compute().err().expect("an error").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn floats_are_not_simplified() {
    everywhere(|c| {
        let x = c.of(&[NAN, INF, -3.0, 3.0]);
        repeats(&x * 0.0, &[NAN, NAN, -0.0, 0.0]);
        repeats(lazy_kernel!(x * 0.0), &[NAN, NAN, -0.0, 0.0]);
        let alongside = (lazy_kernel!(x * 0.0), lazy_kernel!(x * -0.0), &x * 2.0, x.sum());
        let (plus, minus, ..) = persist(alongside).unwrap();
        repeats(plus, &[NAN, NAN, -0.0, 0.0]);
        repeats(minus, &[NAN, NAN, 0.0, -0.0]);
        let x = c.of(&[-0.0, INF, 0.0]);
        repeats(lazy_kernel!(x + 0.0), &[0.0, INF, 0.0]);
        repeats(lazy_kernel!(0.0 - x), &[0.0, -INF, 0.0]);
        repeats(lazy_kernel!(x - 0.0), &[-0.0, INF, 0.0]);
        repeats(lazy_kernel!(-(x - x)), &[-0.0, NAN, -0.0]);
        repeats(&x - x.clone(), &[0.0, NAN, 0.0]);
        let y = c.of(&[1.0, 5.0, f64::MAX]);
        repeats(lazy_kernel!(y + 1e20 - 1e20), &[0.0, 0.0, f64::MAX]);
        repeats(lazy_kernel!(y * 2.0 / 2.0), &[1.0, 5.0, INF]);
        repeats(lazy_kernel!(y / 3.0), &[1.0 / 3.0, 5.0 / 3.0, f64::MAX / 3.0]);
        repeats(y.cast::<f32>().cast(), &[1.0, 5.0, INF]);
        repeats(c.of(&[f64::MIN_POSITIVE]) / 4.0, &[f64::MIN_POSITIVE / 4.0]);
        repeats(&x / x.clone(), &[NAN]);
        let [p, q, r, s] = [(); 4].map(|()| c.of(&[4097f32]));
        repeats(lazy_kernel!(p * q - r * s), &[0.0]);
        for (zero, wanted) in [(0.0, INF), (-0.0, -INF)] {
            repeats(1.0 / (c.of(&[1.0f64]) * zero), &[wanted]);
        }
    });
}

#[test]
fn functions_never_reach_the_padding() {
    everywhere(|c| {
        let padded = |x: LazyArray<f64>| x.insert_axis(1).pad(1, 1, 1, 0.0);
        repeats(padded(c.of(&[0.0]).exp()), &[0.0, 1.0, 0.0]);
        repeats(padded(1.0 / c.of(&[2.0, 4.0])), &[0.0, 0.5, 0.0, 0.0, 0.25, 0.0]);
        let ends = |x: LazyArray<i32>| {
            let all = x.pad(0, 1, 1, 0).compute().unwrap().to_vec();
            (all[0], all[1..all.len() - 1].iter().all(|&it| it == 4), all[all.len() - 1])
        };
        assert_eq!(ends(12 / c.of(&[3])), (0, true, 0));
        assert_eq!(ends(c.of(&[0.0]).exp().cast::<i32>() * 4), (0, true, 0));
    });
}

#[test]
fn extremes_prefer_nan_and_then_the_first() {
    everywhere(|c| {
        let x = c.of(&[2.0, NAN, 9.0, NAN]);
        repeats(x.max(), &[NAN]);
        repeats(x.min(), &[NAN]);
        is(stack_new_axis(0, [x.argmax_axis(0), x.argmin_axis(0)]), &[1, 1]);
        is(c.of(&[4, 9, 9]).argmax_axis(0), &[1]);
        is(c.of(&[-INF, -INF]).max(), &[-INF]);
        is(c.of(&[-INF, -INF]).argmax_axis(0), &[0]);
        let rows = c.rows([[2.0, NAN, 9.0, NAN], [4.0, 9.0, 9.0, 4.0], [-INF; 4]]);
        repeats(rows.max_axis(2), &[NAN, 9.0, -INF]);
        repeats(rows.min_axis(2), &[NAN, 4.0, -INF]);
        repeats(rows.argmax_axis(2), &[1, 1, 0]);
        repeats(rows.transpose().argmin_axis(0).transpose(), &[1, 0, 0]);
        is(c.of(&[i64::MIN]).argmax_axis(0), &[0]);
        is(c.of(&[1.0]).pad(0, 0, 1, NAN).argmax_axis(0), &[c.0.unwrap_or(1) as i64]);
    });
}

#[test]
fn integers_wrap_and_casts_saturate() {
    everywhere(|c| {
        let (a, b) = (c.of(&[-7, i32::MIN]), c.of(&[2, -1]));
        repeats(&a / &b, &[-3, i32::MIN]);
        repeats(&a % &b, &[-1, 0]);
        repeats(c.of(&[i32::MAX]) + 1, &[i32::MIN]);
        let (a, d) = (c.of(&[7, 8]), c.of(&[3, 0]));
        fails(&a / &d, &["zero", &format!("{}:{}", file!(), line!())]);
        fails(&a % &d, &["zero", &format!("{}:{}", file!(), line!())]);
        repeats(lazy_kernel!(if d != 0 { 12 / d } else { -1 }), &[4, -1]);
        fails(lazy([5, 6]).gather(0, c.of(&[1, 2])), &["2", "~ 2"]);
        fails(lazy([5, 6]).gather(0, c.of(&[-1])), &["-1", "~ 2"]);
        repeats(c.of(&[1u32; 3]) << c.of(&[31u32, 32, 40]), &[1 << 31, 0, 0]);
        repeats(c.of(&[-8; 3]) >> c.of(&[1, 32, 40]), &[-4, -1, -1]);
        let (one, minus) = (c.of(&[1u32]), c.of(&[-8]));
        repeats((&one << 32) | (&one << 40), &[0]);
        repeats(&minus >> 40, &[-1]);
        repeats(lazy_kernel!(one << 31), &[1 << 31]);
        repeats(lazy_kernel!((one << 32) | (one << 40)), &[0]);
        repeats(lazy_kernel!((minus >> 32) & (minus >> 40)), &[-1]);
        let a = c.of(&[-7, i32::MIN]);
        repeats(lazy_kernel!(a / 2), &[-3, i32::MIN / 2]);
        repeats(lazy_kernel!(a % 2), &[-1, 0]);
        repeats(lazy_kernel!(a / -1), &[7, i32::MIN]);
        repeats(a.abs(), &[7, i32::MIN]);
        repeats(c.of(&[-7, i64::MIN]) / c.of(&[2, -1]), &[-3, i64::MIN]);
        repeats(c.of(&[-7, i8::MIN]) / c.of(&[2, -1]), &[-3, i8::MIN]);
        let floats = c.of(&[-1e30, -0.9, 1e30, NAN]);
        repeats(floats.cast(), &[i32::MIN, 0, i32::MAX, 0]);
        repeats(floats.cast(), &[0, 0, u64::MAX, 0]);
        repeats(c.of(&[-3.5, 2.9, 256.0, 1e20, f32::NAN]).cast::<u8>(), &[0, 2, 255, 255, 0]);
    });
}

#[test]
fn sines_of_vast_angles_are_right() {
    everywhere(|c| {
        let got = c.of(&[3e9, 2f32.powi(40), 2f32.powi(100)]).sin();
        let error = (got - c.of(&[0.987_004_9, -0.405_705, -0.872_183_6])).abs();
        assert!(error.max().item().unwrap() < 2.0 * f32::EPSILON);
        let error = c.of(&[1e22, INF]).sin() + 0.852_200_849_767_188_8;
        repeats(error.abs().lt(2.0 * f64::EPSILON) | error.is_nan(), &[true]);
        repeats(error.is_nan(), &[false, true]);
    });
}

#[test]
fn strides_and_empty_arrays() {
    everywhere(|c| {
        let x = c.of(&[1, 2, 3, 4, 5]);
        let moved = x.reshape(transform!(i => 8 - 2 * i));
        is(moved.crop(shape!(~ 0 9 2)), &[5, 4, 3, 2, 1]);
        is(x.slices(0, 0..0).reverse(0), &[]);
        repeats(x.overwrite(x.slices(0, 0..0)), &[1, 2, 3, 4, 5]);
        let empty = lazy(ndarray::Array2::<i32>::zeros((0, 4)));
        assert_eq!((empty.transpose() + 1).compute().unwrap().shape(), [4, 0]);
        is(empty.sum_axis(1), &[]);
        is(empty.sum_axis(0), &[0; 4]);
        let empty = zeros::<i32>([x.size(), 0]);
        assert_eq!((&empty + 1).explain().kernels(), 0);
        repeats(empty.sum_axis(1), &[0]);
        repeats(empty.product_axis(1), &[1]);
        repeats(empty.gt(0).all_axis(1), &[true]);
        repeats(empty.gt(0).any_axis(1), &[false]);
        fails(empty.max_axis(1), &["no greatest"]);
        fails(empty.argmax_axis(1), &["no greatest"]);
        fails(empty.transpose().reduce(|a, b| a + b), &["empty"]);

        let (given, mut storage) = (unknown::<i32>(x.shape()), ndarray::Array1::zeros(x.size()));
        let evaluator = Evaluator::new(&given, 3 * given.reverse(0) + 1).unwrap();
        let reversed = storage.slice_mut(ndarray::s![..;-1]);
        evaluator.call_into(x.compute().unwrap().view(), reversed).unwrap();
        repeats(lazy(storage), &[4, 7, 10, 13, 16]);
    });
}

#[test]
fn a_result_may_take_the_storage_of_what_it_reads() {
    everywhere(|c| {
        let step = |a: LazyArray<i32>| a.overwrite(lazy_kernel!(i => a[i - 1] + a[i]));
        let wanted = [5, 3, 5, 7];
        let check = |next: LazyArray<i32>| {
            let next = next.compute().unwrap().to_vec();
            assert!(next[0] == 1 && (1..next.len()).all(|at| next[at] == wanted[at % 4]));
        };
        check(step(c.of(&[1, 2, 3, 4])));
        let old = c.of(&[1, 2, 3, 4]);
        check(step(old.clone()));
        repeats(old, &[1, 2, 3, 4]);
    });
}

#[test]
fn kernels_that_look_alike_stay_apart() {
    everywhere(|c| {
        let x = c.of(&[1, 2]);
        let scaled = |k: i32| lazy_kernel!(x * k);
        repeats(scaled(2), &[2, 4]);
        repeats(scaled(5), &[5, 10]);
        repeats(scaled(5) - scaled(2), &[3, 6]);
        let (up, down) = (lazy_kernel!(x + 1), lazy_kernel!(x - 1));
        repeats(up, &[2, 3]);
        repeats(down, &[0, 1]);
        let (twice, fivefold) = persist((scaled(2), scaled(5))).unwrap();
        repeats(twice, &[2, 4]);
        repeats(fivefold, &[5, 10]);
    });
}

#[test]
fn gradients_take_one_branch() {
    everywhere(|c| {
        let slope = |y: LazyArray<f64>, x: &LazyArray<f64>| grad(&y.sum(), x);
        let x = c.of(&[-1.0, 0.0, 4.0]);
        repeats(slope(select(x.gt(0.0), x.sqrt(), 0.0), &x), &[0.0, 0.0, 0.25]);
        repeats(slope(x.abs(), &x), &[-1.0, 0.0, 1.0]);
        repeats(slope(x.maximum(&x), &x), &[1.0]);
        let x = c.of(&[0.0]);
        repeats(slope((&x * &x + &x * &x).sqrt().maximum(0.001), &x), &[0.0]);
        repeats(slope(x.sqrt(), &x), &[INF]);
        repeats(slope(x.powf(c.of(&[0.0])), &x), &[0.0]);
        let (x, y) = (c.of(&[0.0; 4]), c.of(&[2.0, 0.5, 1.0, 3.0]));
        repeats(slope(x.powf(c.of(&[0.0, 1.0, 2.0, 3.0])), &x), &[0.0, 1.0, 0.0, 0.0]);
        repeats(slope(x.powf(&y), &y), &[0.0]);
        let x = c.of(&[-3.0]);
        repeats(slope(x.powf(2.0), &x), &[-6.0]);
    });
}

#[test]
fn gradients_share_ties_and_sum_repeats() {
    everywhere(|c| {
        let x = c.rows([3.0, 3.0, 1.0]);
        repeats(grad(&x.max_axis(1).sum(), &x), &[0.5, 0.5, 0.0]);
        let picked = x.gather(1, vec![2, 0, 2, 2]) * lazy([[1.0, 2.0, 4.0, 8.0]]);
        repeats(grad(&picked.sum(), &x), &[2.0, 0.0, 13.0]);
        let (a, b) = (c.rows([[1.0], [2.0]]), lazy([[[10.0, 20.0, 30.0]]]));
        let (by_a, by_b) = grad(&(&a * &b).sum(), (&a, &b));
        assert_eq!((by_a.shape(), by_b.shape()), (a.shape(), b.shape()));
        repeats(by_a, &[60.0]);
        repeats(by_b, &[1.5 * a.size() as f64]);
    });
}

#[test]
fn ranges_that_disagree_are_never_cut() {
    let (u, f) = (zeros::<f64>([9]), zeros::<f64>([5]));
    fails(lazy_kernel!(i => f[i] + u[i - 1] + u[i + 1]), &["~ 5", "~ 1 8"]);
}
