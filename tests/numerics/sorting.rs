use petal::prelude::*;

use super::*;

/// Checks `sort` and `argsort` against the standard library's stable sort.
#[track_caller]
fn sorts<T: Ordered>(numbers: Vec<T>) {
    let mut order: Vec<i64> = (0..numbers.len() as i64).collect();
    order.sort_by(|&a, &b| numbers[a as usize].partial_cmp(&numbers[b as usize]).unwrap());
    let sorted: Vec<T> = order.iter().map(|&at| numbers[at as usize]).collect();
    let (len, x) = (numbers.len(), lazy(numbers));
    assert!(elements(x.sort()) == sorted, "sorting {len} elements");
    assert!(elements(x.argsort()) == order, "ordering {len} elements");
}

#[test]
fn every_short_length_sorts() {
    for len in (0..300).chain([511, 512, 513, 1000]) {
        sorts(noise(len, 1).map(|bits| bits as i32).collect());
        sorts(noise(len, 2).collect());
    }
}

#[test]
fn every_type_sorts() {
    let bits = || noise(3000, 3).chain([0, u64::MAX, 1 << 63, u64::MAX >> 1, 1 << 31]);
    sorts(bits().map(|it| it & 1 == 0).collect());
    sorts(bits().map(|it| it as i8).collect());
    sorts(bits().map(|it| it as u16).collect());
    sorts(bits().map(|it| it as u32).collect());
    sorts(bits().map(|it| it as i64).collect());
    sorts(bits().map(|it| it as i32 as f32 / 7.0).collect());
    sorts(bits().map(|it| it as i64 as f64 / 7.0).collect());
}

#[test]
fn patterns_that_hurt_a_quicksort_sort() {
    let patterns: [fn(i64) -> i64; 7] = [
        |at| at,
        |at| -at,
        |_| i64::MAX,
        |at| at % 2,
        |at| at.min(20_000 - at),
        |at| if at % 100 == 0 { at } else { i64::MIN },
        // The high bits tie, and the low ones decide.
        |at| (at % 3) << 61 | (at * 7919 % 1000),
    ];
    for pattern in patterns {
        sorts((0..20_000).map(pattern).collect());
    }
}

#[test]
fn a_long_line_sorts_on_any_threads() {
    let mut numbers: Vec<u32> = noise(600_000, 4).map(|bits| (bits >> 40) as u32).collect();
    let x = lazy(numbers.clone());
    numbers.sort_unstable();
    assert!(on_any_threads(|| x.sort()) == numbers);
    assert!(elements(x.gather(0, x.argsort())) == numbers);
    let rows = on_any_threads(|| x.rearrange([20, 30_000]).sort_axis(1));
    assert!(rows.chunks(30_000).all(|row| row.is_sorted()));
}

#[test]
fn nans_come_last_and_tie() {
    let x = lazy([f64::NAN, 0.0, f64::INFINITY, -f64::NAN, -0.0, f64::NEG_INFINITY, f64::NAN]);
    for sorted in [agreed(x.sort()), agreed(x.cast::<f32>().sort().cast())] {
        assert_eq!(format!("{sorted:?}"), "[-inf, -0.0, 0.0, inf, NaN, NaN, NaN]");
    }
    assert_eq!(agreed(x.argsort()), [5, 4, 1, 2, 0, 3, 6]);
    assert_eq!(agreed(x.cast::<f32>().argsort()), [5, 4, 1, 2, 0, 3, 6]);
}

#[test]
fn any_axis_sorts_and_keeps_its_indices() {
    let x = whole::<f32>(&[3, 20, 5], 5).reshape(transform!(i j k => i (2 * j - 7) k));
    for axis in 0..3 {
        assert_eq!(x.sort_axis(axis).shape(), x.shape());
        assert_eq!(agreed(x.sort_axis(axis)), agreed(x.gather_along(axis, x.argsort_axis(axis))));
    }
    assert_eq!(agreed(zeros::<f32>([0, 3]).sort_axis(1)), []);
    mentions(x.argsort_axis(3).check(), &["no axis 3"]);
}

#[test]
fn many_short_lines_sort() {
    for len in [1, 2, 3, 9, 20, 21] {
        let special = [f32::NAN, -f32::NAN, 0.0, -0.0, f32::INFINITY];
        let number =
            |bits: u64| special.get(bits as usize % 16).copied().unwrap_or((bits % 7) as f32);
        let x = stored(&[37, len], 6, number);
        assert_eq!(agreed(x.sort_axis(1)).len(), agreed(x.argsort_axis(1)).len());
        let x = stored(&[37, len], 7, |bits| bits % 5 * (u64::MAX / 4));
        assert_eq!(agreed(x.sort_axis(1)), agreed(x.gather_along(1, x.argsort_axis(1))));
    }
}

#[test]
fn text_sorts_along_any_axis() {
    let letters = lazy([['b', 'é', 'a'], ['a', 'c', 'a']]);
    assert_eq!(elements(letters.sort()), ['a', 'c', 'a', 'b', 'é', 'a']);
    assert_eq!(elements(letters.sort_axis(1)), ['a', 'b', 'é', 'a', 'a', 'c']);
    assert_eq!(elements(letters.argsort_axis(1)), [2, 0, 1, 0, 2, 1]);
    let mut words: Vec<String> = noise(9000, 8).map(|bits| (bits % 999).to_string()).collect();
    let x = lazy(words.clone());
    words.sort();
    assert!(elements(x.sort()) == words && elements(x.gather(0, x.argsort())) == words);
    let rows = on_any_threads(|| x.rearrange([900, 10]).sort_axis(1));
    assert!(rows.chunks(10).all(|row| row.is_sorted()));
    mentions(x.sort_axis(1).check(), &["no axis 1"]);
}
