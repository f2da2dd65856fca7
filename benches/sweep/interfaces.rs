//! One formula through each way of stating it.

use petal::{
    ndarray::{ArrayViewD, Axis, Zip},
    prelude::*,
};

use crate::scene::{Formula, Peer, Scene, by_bands, rows};

pub fn cases(scene: &Scene<f64>) {
    let formula = |x: f64, y: f64| x * x / (1.0 + x) - y;
    let operators = |x: &LazyArray<f64>, y: &LazyArray<f64>| x * x / (1.0 + x) - y;
    let peer: Peer<f64, f64> = &|a, b| {
        by_bands(a.dim(), &|band, result| {
            let zip = Zip::from(result).and(rows(a, band.clone())).and(rows(b, band));
            zip.for_each(|result, &x, &y| *result = formula(x, y));
        })
    };
    let case = |name: &str, petal: Formula<f64, f64>| {
        scene.case(&format!("interfaces {name}"), 0.0, petal, peer);
    };
    case("operators", &operators);
    case("kernel", &|x, y| lazy_kernel!(x * x / (1.0 + x) - y));
    case(
        "indexed_kernel",
        &|x, y| lazy_kernel!(i j => x[i, j] * x[i, j] / (1.0 + x[i, j]) - y[i, j]),
    );
    case("zip", &|x, y| zip((x, y)).map(move |(x, y)| formula(x, y)));
    case("map", &|x, y| x.map(|x| x * x / (1.0 + x)) - y);
    case("iterate", &|x, y| iterate(1, x, |x| operators(&x, y)));
    if let Some(name) = scene.wanted("interfaces evaluator") {
        let [a, b] = scene.inputs().each_ref().map(|it| it.view());
        let [x, y] = [(); 2].map(|()| unknown::<f64>([a.nrows(), a.ncols()]));
        let evaluator = Evaluator::new((&x, &y), operators(&x, &y)).unwrap();
        scene.setting.duel.run(&name, 0.0, &|| evaluator.call((a, b)).unwrap(), &|| peer(a, b));
    }
    let sums = |a: ArrayViewD<f64>| a.sum_axis(Axis(0));
    let width = [scene.dims.1];
    scene.case("interfaces custom", 1e-12, &|x, _| x.custom(width, sums), &|a, _| {
        sums(a.into_dyn()).into_raw_vec_and_offset().0
    });
}
