//! Orders many short lines at once: their keys in, the place of each in its sorted line out.
//!
//! Each key counts those that go before it. That is quadratic, but it has no branches, and the
//! lanes of a vector do a line each.

use super::key::Key;
use crate::array::with_wide_vectors;

/// The longest line for which counting beats sorting.
pub(super) const SHORT_LINE: usize = 20;
const LANES: usize = 32;

/// For each element of some lines of `len`, writes `result` of its position in its line and its bits
/// to the place that its `key` earns. Ties keep their order.
pub(super) fn place<K: Key, U>(
    lines: &[K],
    len: usize,
    room: &mut [U],
    key: impl Fn(K) -> K,
    result: impl Fn(usize, K) -> U,
) {
    let mut keys = [[K::zero(); LANES]; SHORT_LINE];
    let mut places = keys;
    for (lines, room) in lines.chunks(LANES * len).zip(room.chunks_mut(LANES * len)) {
        for (lane, line) in lines.chunks_exact(len).enumerate().take(LANES) {
            keys.iter_mut().zip(line).for_each(|(keys, &bits)| keys[lane] = bits);
        }
        with_wide_vectors(
            #[inline(always)]
            || {
                keys[..len].as_flattened_mut().iter_mut().for_each(|it| *it = key(*it));
                count_before(&keys[..len], &mut places);
            },
        );
        let pairs = lines.chunks_exact(len).zip(room.chunks_exact_mut(len));
        for (lane, (line, room)) in pairs.enumerate().take(LANES) {
            for (at, (&bits, places)) in line.iter().zip(&places).enumerate() {
                room[Into::<i64>::into(places[lane]) as usize] = result(at, bits);
            }
        }
    }
}

/// Starts from the order as it is, and lets each pair that is out of order swap one place.
#[inline(always)]
fn count_before<K: Key>(keys: &[[K; LANES]], places: &mut [[K; LANES]]) {
    let mut position = K::zero();
    for (at, own) in keys.iter().enumerate() {
        let (earlier, later) = places.split_at_mut(at);
        let place = &mut later[0];
        *place = [position; LANES];
        for (other, other_place) in keys.iter().zip(earlier) {
            let lanes = own.iter().zip(other).zip(place.iter_mut().zip(other_place));
            for ((own, other), (place, other_place)) in lanes {
                let swap = if own < other { K::one() } else { K::zero() };
                (*place, *other_place) = (*place - swap, *other_place + swap);
            }
        }
        position = position + K::one();
    }
}
