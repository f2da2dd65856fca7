//! Under `ulimit -v`, work that does not fit is an error, the process lives, and nothing leaks.

use petal::{ndarray::Array2, pool, prelude::*};

use crate::process::{MIB, alone, with_disk, with_room};

/// An array of this many eight-byte numbers takes 4 MiB.
const N: usize = 1 << 19;

fn count(n: usize) -> LazyArray<f64> {
    indices([n], 0).cast()
}

fn grid() -> LazyArray<f64> {
    count(N).rearrange([512, 1024])
}

/// Computes all of an array, and gives the last element.
fn last<T: Element>(x: LazyArray<T>) -> Result<T> {
    Ok(x.compute()?.last().unwrap().clone())
}

/// Gives the work more and more room, until it fits.
fn squeeze(wanted: f64, work: impl Fn() -> Result<f64>) {
    assert_eq!(count(100_000).max().item().unwrap(), 99_999.0);
    let live = pool::stats().live_bytes;
    for room in (MIB..).step_by(2 * MIB) {
        pool::clear();
        match with_room(room, &work) {
            Err(error) => assert!(error.to_string().contains("out of memory"), "{error}"),
            Ok(got) => return assert!(got == wanted && room > MIB, "{got} in {room} bytes"),
        }
        assert_eq!(pool::stats().live_bytes, live);
    }
}

macro_rules! squeezed {
    ($($name:ident: $array:expr => $wanted:expr;)*) => {$(
        #[test]
        fn $name() {
            alone(|| squeeze($wanted, || last($array)));
        }
    )*};
}

const TOP: f64 = (N - 1) as f64;

squeezed! {
    results: count(N) + 1.0 => TOP + 1.0;
    temporaries: (0..3).fold(grid(), |x, _| &x / x.max() + x.reverse(0)).min().ge(0.0).cast() => 1.0;
    scratch: (0..6).fold(grid(), |x, _| x.roll(0, 1).maximum(x.roll(1, -1)).maximum(x)) => TOP;
    loops: iterate(70, count(N), |x| x.reverse(0)) => TOP;
    collected_steps: iterate_collect(4, count(N / 4), |_, x| (&x + 1.0, x)).1 => (N / 4 + 2) as f64;
    gradients: { let x = count(N); grad(&iterate(3, &x, |x| x.reverse(0) * 2.0).sum(), &x) } => 8.0;
    products: ones::<f64>([1024, 16]).matmul(ones::<f64>([16, 512])) => 16.0;
    closures: count(N).map(|it| (it, 1u8)).reverse(0).map(|it| it.0) => 0.0;
    reductions_by_closure: count(N).rearrange([2, N / 2]).reduce(f64::max) => TOP;
    gathers_of_any_type: lazy(vec![(0, 2.0)]).gather(0, zeros::<u8>([N])).map(|it| it.1) => 2.0;
    sorts: count(N).rearrange([2, N / 2]).sort() => TOP;
    sorts_by_closure: count(N).sort_by(|a, b| a < b) => TOP;
    running_sums: ones::<f64>([N]).cumsum_axis(0) => TOP + 1.0;
    scatters: count(N).scatter_add(0, vec![N - 1], 2.0) => TOP + 2.0;
    settled_faults: { let k = indices([N], 0); select(k.gt(0), (&k / &k).map(|it| it), 0).cast() } => 1.0;
}

#[cfg(feature = "fft")]
squeezed! {
    fourier_transforms: zeros::<f64>([N / 2]).fft().re() => 0.0;
    fourier_transforms_of_prime_length: zeros::<f64>([32_771]).fft().re() => 0.0;
}

#[test]
fn custom_results_in_another_order() {
    alone(|| {
        let made = Array::from(Array2::from_elem((512, 1024), 2.0)).transpose();
        let work = || {
            let made = made.clone();
            last(lazy(0).custom([1024, 512], move |_| made.clone()))
        };
        squeeze(2.0, work);
    });
}

#[test]
fn files() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let (single, archive) = (folder.path().join("x.npy"), folder.path().join("x.npz"));
        npy::save(&single, &count(N)).unwrap();
        npz::write(&archive, &[("x", &count(N).compute().unwrap())]).unwrap();
        squeeze(TOP, || last(npy::load(&single)?));
        squeeze(TOP, || last(lazy(npz::read(&archive, "x")?)));
        squeeze(0.0, || npy::save(&single, &count(N).reverse(0)).and(last(npy::load(&single)?)));
    });
}

#[test]
fn a_full_disk_leaves_the_old_file_whole() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let (path, new) = (folder.path().join("kept"), count(10_000).compute().unwrap());
        npy::write(&path, &vec![7]).unwrap();
        for bytes in [0, 100, 10_000] {
            with_disk(bytes, || {
                assert!(npy::write(&path, &new).is_err());
                assert!(npz::write(&path, &[("new", &new)]).is_err());
                assert!(npz::write_compressed(&path, &[("new", &new)]).is_err());
            });
        }
        assert_eq!(npy::read::<i32>(&path).unwrap().to_vec(), [7]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    });
}

#[test]
fn threads_that_cannot_start_are_an_error() {
    alone(|| {
        with_room(MIB, || {
            for outcome in [count(9).compute(), count(9).compute_async().wait()] {
                assert!(outcome.unwrap_err().to_string().contains("cannot start threads"));
            }
            assert!(count(9).explain().to_string().contains("cannot start threads"));
        });
    });
}
