use petal::{ndarray::array, prelude::*};

use super::*;

#[test]
fn the_axes_of_the_keys_replace_the_gathered_axis() {
    let table = lazy([[1, 2, 3], [4, 5, 6]]);
    assert_eq!(agreed(table.gather(0, [1u8, 1, 0])), [4, 5, 6, 4, 5, 6, 1, 2, 3]);
    let picked = table.gather(1, [[2i16, 0], [1, 1]]);
    assert_eq!(*picked.shape(), shape!(~ 2 ~ 2 ~ 2));
    assert_eq!(agreed(picked), [3, 1, 2, 2, 6, 4, 5, 5]);
    assert_eq!(agreed(table.gather(1, 2usize)), [3, 6]);
    assert_eq!(agreed(table.gather_along(1, [[2], [0]])), [3, 4]);
    assert_eq!(agreed(table.gather(0, Vec::<i32>::new())), []);
    let z = Complex::new(1.0, 2.0);
    assert_eq!(agreed(lazy(vec![z, -z]).gather(0, [1, 0])), [-z, z]);
}

#[test]
fn any_element_can_be_gathered() {
    let words = indices(shape!(~ 2 ~ (-3) 4 2), 1).map(|it| it.to_string());
    let picked = words.gather(1, [[3], [-1]]);
    assert_eq!(*picked.shape(), shape!(~ 2 ~ 2 ~ 1));
    assert_eq!(elements(picked), ["3", "-1", "3", "-1"]);
    assert_eq!(elements(lazy([['a', 'b'], ['c', 'd']]).transpose().gather(0, 1)), ['b', 'd']);
    assert!(elements(words.gather(0, Vec::<u8>::new())).is_empty());
    mentions(words.gather(1, [0]).compute(), &["index 0 ", "keyed.rs"]);
    mentions(words.gather(2, [0]).compute(), &["axis 2"]);
}

#[test]
fn keys_are_members_of_the_range() {
    let odd = || indices(shape!(~ (-3) 4 2), 0);
    assert_eq!(agreed(odd().gather(0, [3, -3, -1])), [3, -3, -1]);
    assert_eq!(agreed(odd().scatter_add(0, [3, -3, 3], [10, 20, 30])), [17, -1, 1, 43]);
    for key in [0i64, 5, -5, i64::MIN] {
        let words = [&format!("index {key} "), "keyed.rs"];
        mentions(odd().gather(0, [1, key]).compute(), &words);
        mentions(odd().scatter_add(0, [1, key], 1).compute(), &words);
    }
    mentions(odd().gather(0, [u64::MAX]).compute(), &["outside"]);
    mentions(odd().scatter_add(0, [u64::MAX], 1).compute(), &["outside"]);
}

#[test]
fn bad_keys_and_shapes_are_errors() {
    let x = lazy([5, 6]);
    for key in [2, -1] {
        assert!(matches!(x.gather(0, [key]).compute(), Err(Error::OutOfRange { .. })));
        assert!(matches!(x.scatter_add(0, [key], 1).compute(), Err(Error::OutOfRange { .. })));
    }
    let mut keys = vec![0; 200_000];
    (keys[70_000], keys[150_000]) = (7, 9);
    mentions(x.scatter_add(0, keys, 1).compute(), &["index 7 "]);
    mentions(x.gather(1, [0]).check(), &["no axis 1"]);
    mentions(x.gather_along(0, [[0]]).check(), &["must agree"]);
    mentions(x.scatter_add(0, [0, 1, 0], [1, 2]).check(), &["must broadcast"]);
    mentions(zeros::<i32>([0]).gather(0, [0]).check(), &["empty"]);
    mentions(zeros::<i32>([0]).scatter_add(0, [0], 1).compute(), &["outside"]);
}

#[test]
fn scatters_agree_with_the_reference_on_any_axis_and_layout() {
    let keys = stored(&[5, 3], 1, |bits| (bits % 4) as u16);
    let base = || whole::<f32>(&[4, 4, 4], 2);
    for (axis, dims) in [(0, [5, 3, 4, 4]), (1, [4, 5, 3, 4]), (2, [4, 4, 5, 3])] {
        let reversed: Vec<usize> = dims.into_iter().rev().collect();
        let transposed = lazy(whole::<f32>(&reversed, 3).compute().unwrap().transpose());
        for values in [whole(&dims, 3), whole(&dims[..2], 4), lazy(2.0), transposed] {
            assert_eq!(agreed(base().scatter_add(axis, &keys, values)).len(), 64);
        }
    }
    let columns = lazy(array![[1u8, 2], [3, 4]].reversed_axes());
    assert_eq!(agreed(columns.scatter_add(1, [0, 0], 200)), [145, 3, 146, 4]);
    let z = Complex::new(1.0f32, -2.0);
    assert_eq!(agreed(zeros([2]).scatter_add(0, [1, 1], z)), [z - z, z + z]);
}

#[test]
fn large_scatters_have_the_same_bits_on_any_threads() {
    for (bins, count, width) in
        [(7, 300_000, 1), (100_000, 200_000, 1), (300, 1000, 200), (5, 3000, 70)]
    {
        let keys = stored(&[count], 1, |bits| (bits % bins as u64) as u32);
        let values = fractions::<f32>(&[count, width], 2);
        let found = on_any_threads(|| zeros([bins, width]).scatter_add(0, &keys, &values));
        let mut expected = vec![0f64; bins * width];
        for (key, row) in elements(keys).into_iter().zip(elements(values).chunks(width)) {
            let sums = expected[key as usize * width..].iter_mut();
            sums.zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        assert!(found.iter().zip(expected).all(|(&a, b)| (f64::from(a) - b).abs() <= 1e-5 * b));
    }
}
