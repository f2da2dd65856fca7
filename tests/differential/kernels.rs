//! Steps of random programs that are written with `lazy_kernel!`.

use petal::prelude::*;

use crate::{numbers::Sample, programs::Builder};

impl<T: Sample> Builder<'_, T> {
    pub fn kernel(&mut self, x: &LazyArray<T>) -> Option<LazyArray<T>> {
        match x.dimensions()[..] {
            _ if x.size() == 0 => None,
            [n] => self.on_a_line(x, n),
            [m, n] => self.on_a_plane(x, m, n),
            [_, _, _] => Some(self.on_a_block(x)),
            _ => None,
        }
    }

    /// Weights round the origin, few or many, that fit within `dims`.
    fn weights(&mut self, x: &LazyArray<T>, dims: &[usize]) -> LazyArray<T> {
        let longest =
            if self.dice.below(3) == 0 && x.size() < 2000 { 90 / dims.len().pow(3) } else { 3 };
        let dims: Vec<_> = dims.iter().map(|&len| 1 + self.dice.below(len.min(longest))).collect();
        let centred = |&len: &usize| Range::from_parts(-(len as i64 / 2), 1, len).unwrap();
        let weights = self.input(&dims);
        self.summable(&weights).rearrange(dims.iter().map(centred).collect::<Shape>())
    }

    fn on_a_line(&mut self, x: &LazyArray<T>, n: usize) -> Option<LazyArray<T>> {
        let (s, w, y) = (self.summable(x), self.weights(x, &[n]), self.partner(x));
        let (by, zero) = (self.dice.below(9) as i64 - 4, T::default());
        Some(match self.dice.below(7) {
            0 => lazy_kernel!(i => sum(p => w[p] * s[i + p]) + zero),
            1 => lazy_kernel!(i => sum(p => w[p] * s[wrap(i - p)]) + zero),
            2 => lazy_kernel!(i => x[wrap(i + by)] - y[clamp(i - by)] * x[mirror(i + 2)]),
            3 => lazy_kernel!(i in shape!(~ (2 * n)) => x[i / 2] + y[clamp(i / 3 + by)]),
            4 => lazy_kernel!(i in x.shape() => if i > 0 { x[i - 1] } else { y[i] }),
            5 => lazy_kernel!(i in x.shape() => x[wrap(2 * i + by)] + y[n - 1 - i]),
            _ if n > 400 => return None,
            _ => lazy_kernel!(i => max(j => (x[i] - y[j]) * x[j])),
        })
    }

    fn on_a_plane(&mut self, x: &LazyArray<T>, m: usize, n: usize) -> Option<LazyArray<T>> {
        let (s, w, y) = (self.summable(x), self.weights(x, &[m, n]), self.partner(x));
        let (by, zero) = (self.dice.below(7) as i64 - 3, T::default());
        Some(match self.dice.below(12) {
            0 => lazy_kernel!(i j => sum(p q => w[p, q] * s[i + p, j + q]) + zero),
            1 => lazy_kernel!(i j => sum(p q => w[p, q] * s[wrap(i + p), mirror(j - q)]) + zero),
            2 => lazy_kernel!(i j => max(p q => w[p, q] + x[clamp(i + p), clamp(j + q)])),
            3 => {
                lazy_kernel!(i j => x[wrap(i - 1), j] + x[i, wrap(j + by)] - y[clamp(i + 1), mirror(j - 1)])
            }
            4 => {
                lazy_kernel!(i j => x[mirror(i + by), clamp(j + 1)] * x[mirror(i - 1), clamp(j - 2)])
            }
            5 => {
                let (a, b) = lazy_kernel!(i j => {
                    let r = x[i, j] * y[i, wrap(j + 1)];
                    (x[i, j] - r, if r > zero && x[i, j] != r { y[i, j] + r } else { zero })
                });
                self.combine(a, b.roll(0, by))
            }
            6 => {
                lazy_kernel!(i j in shape!(~ (2 * m - 1) ~ n) => x[i / 2, j] + y[(i + 1) / 2, j / 2])
            }
            7 if m > 1 && n > 1 => lazy_kernel!(i j => x[2 * i, 2 * j] - x[2 * i + 1, 2 * j + 1]),
            8 => {
                lazy_kernel!(i j in x.shape() => if j + 1 < n as i64 { x[i, j + 1] } else { y[i, 0] })
            }
            9 if x.size() * m < 20_000 => {
                let t = self.summable(&y);
                lazy_kernel!(i => argmin(c => sum(d => (s[i, d] - t[c, d]) * (s[i, d] - t[c, d]))))
                    .cast()
            }
            10 => lazy_kernel!(i in shape!(~ (m.min(n))) => x[i, i] - min(k => y[k, i])),
            11 => lazy_kernel!(i j => x[i, j] - max(k => y[i, k]) + sum(k => s[k, j])),
            _ => return None,
        })
    }

    fn on_a_block(&mut self, x: &LazyArray<T>) -> LazyArray<T> {
        let (s, w) = (self.summable(x), self.weights(x, &x.dimensions()[1..]));
        let zero = T::default();
        match self.dice.below(4) {
            0 => lazy_kernel!(c i j => sum(p q => w[p, q] * s[c, i + p, j + q]) + zero),
            1 => {
                lazy_kernel!(i j k => x[wrap(i + 1), j, k] + x[i, clamp(j - 1), k] - x[i, j, mirror(k + 1)])
            }
            2 => x.overwrite(lazy_kernel!(i j k => x[i - 1, j, k + 1] - x[i + 1, j - 1, k])),
            _ => {
                let dims = [1 + self.dice.below(9), x.dimensions()[0], 2, 1];
                let filters = self.input(&dims);
                let filters = self.summable(&filters);
                lazy_kernel!(o i j => sum(c p q => filters[o, c, p, q] * s[c, wrap(i + p), j + q]) + zero)
            }
        }
    }
}
