//! Sorts, running folds, keyed moves and products along each axis.

use std::cmp::Ordering;

use petal::{
    ndarray::{Array1, Array2, ArrayViewMut1, ArrayViewMut2, Axis, LinalgScalar, Zip, linalg},
    prelude::*,
};
use rayon::prelude::*;

use crate::{
    duel::fresh,
    scene::{GRAIN, Input, Layout, Sample, Scene, View, by_bands, of_bands, rows},
};

const AXES: [(&str, usize); 2] = [("columns", 0), ("rows", 1)];

/// A matrix like `a`, whose groups of whole lines along `axis` are filled in parallel.
fn by_lines<T: Sample, U: Copy + Send + Sync>(
    a: View<T>,
    axis: usize,
    fill: &(dyn Fn(View<T>, ArrayViewMut2<U>) + Sync),
) -> Vec<U> {
    if axis == 1 {
        return by_bands(a.dim(), &|band, result| fill(rows(a, band), result));
    }
    let width = a.ncols().div_ceil(rayon::current_num_threads()).max(GRAIN.div_ceil(a.nrows()));
    fresh(a.len(), |result| {
        let mut result = ArrayViewMut2::from_shape(a.dim(), result).unwrap();
        let strips = result.axis_chunks_iter_mut(Axis(1), width).into_par_iter();
        strips.zip(a.axis_chunks_iter(Axis(1), width)).for_each(|(result, a)| fill(a, result));
    })
}

fn order<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    if a < b {
        Ordering::Less
    } else if a == b {
        Ordering::Equal
    } else {
        Ordering::Greater
    }
}

/// Sorts what `item` makes of each element of a line, and stores what `kept` takes from that.
fn sorted<T: Sample, I: PartialOrd + Send, U: Copy + Send + Sync>(
    a: View<T>,
    axis: usize,
    item: impl Fn(T, usize) -> I + Sync,
    kept: impl Fn(&I) -> U + Sync,
) -> Vec<U> {
    by_lines(a, axis, &|a, mut result| {
        let mut items = Vec::new();
        for (line, result) in a.lanes(Axis(axis)).into_iter().zip(result.lanes_mut(Axis(axis))) {
            items.clear();
            line.iter().enumerate().for_each(|(at, &it)| items.push(item(it, at)));
            match items.len() < GRAIN {
                true => items.sort_unstable_by(order),
                false => items.par_sort_unstable_by(order),
            }
            Zip::from(result).and(&items[..]).for_each(|result, item| *result = kept(item));
        }
    })
}

fn running<T: Sample>(a: View<T>, axis: usize, first: T, op: impl Fn(T, T) -> T + Sync) -> Vec<T> {
    by_lines(a, axis, &|a, mut result| {
        if axis == 0 && a.ncols() >= 8 {
            result.assign(&a);
            return result.accumulate_axis_inplace(Axis(0), |&last, it| *it = op(last, *it));
        }
        Zip::from(result.lanes_mut(Axis(axis))).and(a.lanes(Axis(axis))).for_each(
            |result, line| {
                Zip::from(result).and(line).fold(first, |last, result, &it| {
                    *result = op(last, it);
                    *result
                });
            },
        );
    })
}

pub fn real<T: Sample + Real>(scene: &Scene<T>) {
    let sort = |a: View<T>, axis| sorted(a, axis, |it, _| it, |&it| it);
    scene.case("routines sort_by", 0.0, &|x, _| x.sort_by(|a, b| a < b), &|a, _| sort(a, 0));
    for (lines, axis) in AXES {
        let name = |operation| format!("routines {operation}_{lines}");
        scene.case(&name("sort"), 0.0, &|x, _| x.sort_axis(axis), &|a, _| sort(a, axis));
        scene.case(&name("argsort"), 0.0, &|x, _| x.argsort_axis(axis), &|a, _| {
            sorted(a, axis, |it, at| (it, at as u32), |it| i64::from(it.1))
        });
        scene.case(&name("cumsum"), 1e-2, &|x, _| x.cumsum_axis(axis), &|a, _| {
            running(a, axis, T::zero(), |a, b| a + b)
        });
        scene.case(&name("cumprod"), 1e-4, &|x, _| x.cumprod_axis(axis), &|a, _| {
            running(a, axis, T::one(), |a, b| a * b)
        });
    }
    keyed(scene);
}

/// A case, given its name and its keys in both forms.
type Keyed<'a> = &'a dyn Fn(&str, &LazyArray<u32>, View<u32>);

fn keyed<T: Sample + Real>(scene: &Scene<T>) {
    const BINS: usize = 256;
    let (m, n) = scene.dims;
    // Runs a case with keys of these dims and below this bound.
    let with_keys = |name: &str, dims, bound: usize, case: Keyed| {
        if scene.wanted(name).is_some() {
            let keys = Input::new(Layout::Contiguous, dims, &|bits| (bits % bound as u64) as u32);
            case(name, &keys.lazy, keys.view());
        }
    };
    with_keys("routines gather_rows", (m, 1), m, &|name, keys, stored| {
        let (keys, stored) = (keys.slice(1, 0), stored.as_slice().unwrap());
        scene.case(name, 0.0, &|x, _| x.gather(0, &keys), &|a, _| {
            by_bands((m, n), &|band, mut result| {
                let zip = Zip::from(result.rows_mut()).and(&stored[band]);
                zip.for_each(|mut row, &key| row.assign(&a.row(key as usize)));
            })
        });
    });
    with_keys("routines gather_columns", (n, 1), n, &|name, keys, stored| {
        let (keys, stored) = (keys.slice(1, 0), stored.as_slice().unwrap());
        scene.case(name, 0.0, &|x, _| x.gather(1, &keys), &|a, _| {
            by_bands((m, n), &|band, mut result| {
                Zip::from(result.rows_mut()).and(rows(a, band).rows()).for_each(|row, from| {
                    Zip::from(row).and(stored).for_each(|it, &key| *it = from[key as usize]);
                });
            })
        });
    });
    with_keys("routines gather_along", (m, n), n, &|name, keys, stored| {
        scene.case(name, 0.0, &|x, _| x.gather_along(1, keys), &|a, _| {
            by_bands((m, n), &|band, mut result| {
                let (a, keys) = (rows(a, band.clone()), rows(stored, band));
                Zip::from(result.rows_mut()).and(a.rows()).and(keys.rows()).for_each(
                    |row, from, keys| {
                        Zip::from(row).and(keys).for_each(|it, &key| *it = from[key as usize]);
                    },
                );
            })
        });
    });
    let total = |tables: Vec<Array2<T>>| {
        let add = |mut a: Array2<T>, b: Array2<T>| {
            a.zip_mut_with(&b, |a, &b| *a += b);
            a
        };
        tables.into_iter().reduce(add).unwrap().into_raw_vec_and_offset().0
    };
    with_keys("routines scatter_elements", (m, n), BINS, &|name, keys, stored| {
        scene.case(name, 1e-3, &|x, _| zeros([BINS]).scatter_add(0, keys, x), &|a, _| {
            total(of_bands(a, &|first, band| {
                let (mut table, keys) =
                    ([T::zero(); BINS], rows(stored, first..first + band.nrows()));
                Zip::from(band).and(keys).for_each(|&it, &key| table[key as usize] += it);
                Array1::from(table.to_vec()).insert_axis(Axis(1))
            }))
        });
    });
    with_keys("routines scatter_rows", (m, 1), m / 4, &|name, keys, stored| {
        let (keys, stored) = (keys.slice(1, 0), stored.as_slice().unwrap());
        scene.case(name, 1e-4, &|x, _| zeros([m / 4, n]).scatter_add(0, &keys, x), &|a, _| {
            let mut table = vec![T::zero(); m / 4 * n];
            let share = (m / 4).div_ceil(rayon::current_num_threads());
            table.par_chunks_mut(share * n).enumerate().for_each(|(at, part)| {
                for (&key, row) in stored.iter().zip(a.rows()) {
                    if let Some(sums) =
                        part.chunks_exact_mut(n).nth((key as usize).wrapping_sub(at * share))
                    {
                        ArrayViewMut1::from(sums).zip_mut_with(&row, |sum, &it| *sum += it);
                    }
                }
            });
            table
        });
    });
}

/// Skinny products. `benches/numerics.rs` has the square ones, beside a faster library.
pub fn float<T: Sample + Float + LinalgScalar>(scene: &Scene<T>) {
    let (m, n) = scene.dims;
    scene.case("routines matrix_vector", 1e-4, &|x, y| x.matmul(y.slice(0, 0)), &|a, b| {
        of_bands(a, &|_, band| band.dot(&b.row(0)).into_raw_vec_and_offset().0).concat()
    });
    let narrow = n.min(m).min(8);
    let right = |y: &LazyArray<T>| y.crop([narrow, n]).transpose();
    scene.case("routines matrix_few_vectors", 1e-4, &|x, y| x.matmul(right(y)), &|a, b| {
        by_bands((m, narrow), &|band, mut result| {
            linalg::general_mat_mul(
                T::one(),
                &rows(a, band),
                &rows(b, 0..narrow).t(),
                T::zero(),
                &mut result,
            );
        })
    });
    let decay = T::of(0.5);
    let smooth = |x: &LazyArray<T>, _: &LazyArray<T>| {
        scan(0, zeros::<T>([n]), x, |last, x| last * decay + x)
    };
    scene.case("routines scan", 1e-6, &smooth, &|a, _| {
        running(a, 0, T::zero(), |last, x| last * decay + x)
    });
}
