//! Deep and long graphs.

use petal::prelude::*;

use crate::repeat;

fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_long_chain_computes_prints_and_drops_on_a_small_stack() {
    const STEPS: usize = if cfg!(debug_assertions) { 50_000 } else { 1_000_000 };
    on_small_stack(|| {
        let chain = || repeat(STEPS, lazy(vec![0.0]), |x| x + 1.0);
        assert!(format!("{:?}", chain()).contains("f64"));
        assert_eq!(chain().compute().unwrap().to_vec(), [STEPS as f64]);
    });
}

#[test]
fn a_chain_that_is_being_differentiated_drops_on_a_small_stack() {
    on_small_stack(|| {
        let loss = |x: LazyArray<f64>| {
            drop(repeat(5000, x.clone(), |x| (x + 1.0).persist().unwrap()));
            x * 3.0
        };
        assert_eq!(value_and_grad(loss, lazy(2.0)).1.item().unwrap(), 3.0);
    });
}

#[test]
fn a_shared_node_is_computed_once() {
    let x = repeat(100, lazy(vec![1.0]), |x| x + x);
    assert_eq!(x.compute().unwrap().to_vec(), [2f64.powi(100)]);
}

#[test]
fn a_shrinking_stencil_does_not_multiply_its_reads() {
    let u = lazy((0..1001).map(|i| f64::from(i * i)).collect::<Vec<_>>());
    let u = repeat(200, u, |u| lazy_kernel!(i => (u[i - 1] + u[i + 1]) / 2.0));
    assert!(u.explain().kernels() <= 200);
    assert_eq!(u.shape(), &shape!(~ 200 801));
    let wanted: Vec<f64> = (200..801).map(|i| f64::from(i * i + 200)).collect();
    assert_eq!(u.compute().unwrap().to_vec(), wanted);
}

#[test]
fn thousands_of_pieces_and_of_patches_work() {
    let pieces: Vec<_> = (0..3000).map(|k| lazy(vec![k, -k])).collect();
    assert_eq!((stack(0, &pieces) + 1).sum().item().unwrap(), 6000);

    let column = |k: i64| full(shape!(~ 2 ~ k (k + 1)), k);
    let mut columns: Vec<_> = (0..20_000).map(|k| column(k * 7 % 20_000)).collect();
    assert_eq!(fuse(&columns).shape(), &shape!(~ 2 ~ 20_000));
    columns.push(column(777));
    assert!(fuse(&columns).check().unwrap_err().to_string().contains("both have the indices"));

    let mut x = zeros::<i32>(shape!(~ 1500));
    for k in 0..1500 {
        x = x.overwrite(full(shape!(~ (k * 7 % 1500) (k * 7 % 1500 + 1)), k));
    }
    let x = x.compute().unwrap();
    assert!((0..1500).all(|k| x[[k * 7 % 1500]] == k as i32));
}

#[test]
fn arrays_too_large_for_memory_are_errors() {
    let error = full(shape!(~ (1i64 << 61)), 1.0).compute().unwrap_err();
    assert!(matches!(error, Error::Memory(_)), "{error}");
    assert!(full(shape!(~ (1i64 << 32) ~ (1i64 << 32)), 1.0).compute().is_err());

    let hollow = zeros::<f32>([1 << 40, 0, 1 << 40]).custom([1], |view| vec![view.len()]);
    assert!(matches!(hollow.compute(), Err(Error::Memory(_))));

    let vast = indices(shape!(~ (1i64 << 30) ~ (1i64 << 30)), 1).cast::<f64>().exp();
    let error = (&vast + vast.transpose()).roll(0, 1).compute().unwrap_err();
    assert!(matches!(error, Error::Memory(_)), "{error}");
    assert_eq!(vast.crop(shape!(~ 5 6 ~ 1)).compute().unwrap().to_vec(), [1.0]);
}
