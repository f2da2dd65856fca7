//! What moves between the host and the device, what is allocated, compiled and replayed, and when.

use petal::{ndarray::Array2, prelude::*};

use crate::{
    agrees, data,
    devices::{Counts, ROOMY, has_gpu, shared, watched},
};

type Grid = LazyArray<f64>;

fn step(u: &Grid, rate: f64) -> Grid {
    let u = u.overwrite(lazy_kernel!(i j => u[i, j] + rate * (u[i - 1, j] - u[i, j + 1])));
    &u / u.sum()
}

fn on_cpu<R>(work: impl FnOnce() -> R) -> R {
    with_backend(&Backend::native(), work)
}

#[test]
fn data_goes_up_once_and_comes_down_once() {
    let ((device, backend), x) = (watched(ROOMY), data::<f64>(&[9, 9], 1));
    with_backend(&backend, || {
        assert!((&x + 1.0).explain().to_string().contains("upload input 0: f64 [9, 9], 648 B"));
        let mut y = x.clone();
        let counts = device.during(|| (0..3).for_each(|_| y = (&y + &x).persist().unwrap()));
        assert_eq!((counts.uploads, counts.downloads, counts.launches), (1, 0, 3));
        assert!(!(&x + &y).explain().to_string().contains("upload"));
        let counts = device.during(|| {
            let (x, ours) = (x.compute().unwrap(), y.compute().unwrap());
            assert_eq!(ours[[2, 3]], x[[2, 3]] + x[[2, 3]] + x[[2, 3]] + x[[2, 3]]);
            assert_eq!(on_cpu(|| (&y * 1.0).compute().unwrap()), ours);
        });
        assert_eq!(counts, Counts { downloads: 1, ..Counts::default() });
        assert_eq!(device.during(|| _ = lazy(vec![1, 2]).persist().unwrap()).uploads, 1);
        // Another device fetches it too.
        agrees(&shared(None), (&y * 2.0).persist().unwrap() + 1.0);
    });
}

#[test]
fn a_repeated_plan_replays_without_allocating_or_compiling() {
    let ((device, backend), start) = (watched(ROOMY), data::<f64>(&[9, 11], 1));
    let turns =
        |u: &Grid, count| (0..count).fold(u.clone(), |u, _| step(&u, 0.1).persist().unwrap());
    with_backend(&backend, || {
        let mut u = turns(&start, 6);
        let mut more = || (0..10).for_each(|_| u = turns(&u.clone(), 1));
        more();
        assert_eq!(device.during(more), Counts { replays: 10, ..Counts::default() });
        let difference = (&u - on_cpu(|| turns(&start, 26))).abs().max();
        assert!(on_cpu(|| difference.item().unwrap()) < 1e-15);
        // A recording has its scalars built in, so others must not replay it. They compile nothing.
        let other = data::<f64>(&[13, 10], 2);
        let counts = device.during(|| {
            [(&u, 0.2), (&u, 0.3), (&other, 0.1)]
                .into_iter()
                .for_each(|(u, rate)| agrees(&backend, step(u, rate)))
        });
        assert_eq!((counts.kernels, counts.replays), (0, 0));
    });
}

#[test]
fn rust_code_runs_on_the_host_between_transfers() {
    let ((device, backend), x) = (watched(ROOMY), data::<f64>(&[5, 4], 1));
    let build = || {
        let words = (&x * 10.0).map(|it| format!("{it:.0}")).rearrange([20]);
        (words.map(|it| it.len() as f64) + 1.0, words)
    };
    let plan = with_backend(&backend, || explain(build()).to_string());
    let place = |text| plan.find(text).unwrap_or_else(|| panic!("no `{text}` in {plan}"));
    assert!(
        place("download f64 [5, 4]") < place("on the host")
            && place("on the host") < place("upload f64 [20]")
    );
    let wanted = on_cpu(|| compute(build()).unwrap());
    let counts =
        device.during(|| assert_eq!(with_backend(&backend, || compute(build()).unwrap()), wanted));
    assert_eq!((counts.uploads, counts.downloads), (2, 2));
}

#[test]
fn loops_stay_on_the_device() {
    let ((device, backend), x) = (watched(ROOMY), data::<f64>(&[6, 5], 1));
    let long = || iterate(200, &x, |u| &u * 0.5 + u.roll(1, 1).sum_axis(0).insert_axis(0) * 0.08);
    let counts = device.during(|| _ = with_backend(&backend, || long().persist().unwrap()));
    assert_eq!((counts.uploads, counts.downloads), (2, 0));
    let counted = iterate_collect(70, &x, |t, u| (u + t.cast::<f64>(), t * 2));
    let called = iterate_collect(3, &x, |_, u| (u.map(|it| it + 1.0), u.map(|it| it as i32)));
    agrees(&backend, (long(), counted, called));
}

#[test]
fn an_evaluator_reads_and_writes_the_callers_views() {
    let x = unknown::<f64>([2, 3]);
    let double = with_backend(&shared(None), || Evaluator::new(&x, &x * 2.0).unwrap());
    let (input, mut output) =
        (Array2::from_shape_fn((3, 2), |(i, j)| (2 * i + j) as f64), Array2::zeros((3, 2)));
    double.call_into(input.t(), output.view_mut().reversed_axes()).unwrap();
    assert_eq!(output, input * 2.0);
}

#[test]
fn running_out_of_memory_is_an_error_after_the_pool_is_emptied() {
    let (device, backend) = watched(100_000);
    let ramp = |len: usize| with_backend(&backend, || indices([len], 0).persist());
    drop(ramp(8000).unwrap());
    let kept = ramp(9000).unwrap();
    assert!(device.bytes_held() < 80_000);
    for len in [8000, 1 << 36] {
        let error = ramp(len).unwrap_err().to_string();
        assert!(error.starts_with("out of GPU memory"), "{error}");
    }
    assert!(matches!(ramp(1 << 60), Err(Error::Memory(_))));
    assert_eq!(kept.compute().unwrap()[[8999]], 8999);
    drop((kept, backend));
    assert_eq!(device.bytes_held(), 0);
}

#[test]
fn the_name_gives_a_gpu_or_says_what_is_missing() {
    match Backend::named("cuda") {
        Ok(backend) => agrees(&backend, lazy([1.5, 2.5]).sum()),
        Err(error) => {
            assert!(!has_gpu(), "{error}");
            assert!(
                ["needs NVIDIA's driver", "could not open a GPU"]
                    .iter()
                    .any(|it| error.to_string().contains(it))
            );
        }
    }
}
