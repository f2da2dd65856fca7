//! Stencils. Those that are stepped through time give one step.

use petal::prelude::*;

type Grid = LazyArray<f64>;

pub fn jacobi2d(u: &Grid) -> Grid {
    u.overwrite(lazy_kernel!(i j =>
        0.2 * (u[i, j] + (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]))))
}

pub fn jacobi2d_views(u: &Grid) -> Grid {
    let centre = u.reshape(peel(1));
    let at = |di: i64, dj: i64| u.reshape((transform!(i j => i - di, j - dj), centre.shape()));
    u.overwrite(0.2 * (&centre + (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1))))
}

pub fn heat3d(u: &Grid) -> Grid {
    u.overwrite(lazy_kernel!(i j k => 0.4 * u[i, j, k] + 0.1 * (
        u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
            + u[i, j, k - 1] + u[i, j, k + 1])))
}

pub fn fdtd2d([ex, ey, hz]: &[Grid; 3]) -> [Grid; 3] {
    let ex = ex.update(lazy_kernel!(i j => ex[i, j] - 0.5 * (hz[i, j] - hz[i, j - 1])));
    let ey = ey.update(lazy_kernel!(i j => ey[i, j] - 0.5 * (hz[i, j] - hz[i - 1, j])));
    let hz = hz.update(lazy_kernel!(i j =>
        hz[i, j] - 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])));
    [ex, ey, hz]
}

pub fn hdiff(u: &Grid, coefficient: &Grid) -> Grid {
    let lap = lazy_kernel!(k i j =>
        4.0 * u[k, i, j] - (u[k, i - 1, j] + u[k, i + 1, j] + u[k, i, j - 1] + u[k, i, j + 1]));
    let limited = |flux: Grid, slope: Grid| {
        let slope = slope.crop(flux.shape());
        lazy_kernel!(if flux * slope > 0.0 { 0.0 } else { flux })
    };
    let along_x = |f: &Grid| lazy_kernel!(k i j => f[k, i, j + 1] - f[k, i, j]);
    let along_y = |f: &Grid| lazy_kernel!(k i j => f[k, i + 1, j] - f[k, i, j]);
    let (fx, fy) = (limited(along_x(&lap), along_x(u)), limited(along_y(&lap), along_y(u)));
    let c = coefficient.reshape(transform!(k i j => k, i + 2, j + 2));
    lazy_kernel!(k i j in c.shape() => u[k, i, j]
        - c[k, i, j] * (fx[k, i, j] - fx[k, i, j - 1] + fy[k, i, j] - fy[k, i - 1, j]))
}

pub fn life(cells: &LazyArray<u8>) -> LazyArray<u8> {
    lazy_kernel!(i j => {
        let block = sum(p q in shape!(~ (-1) 2 ~ (-1) 2) => cells[wrap(i + p), wrap(j + q)]);
        (((block - cells[i, j]) | cells[i, j]) == 3) as u8
    })
}
