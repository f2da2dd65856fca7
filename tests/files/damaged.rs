//! Damaged files give errors: no panic, no hang, no invalid value and no huge allocation.

use std::fs;

use petal::{npy, npz};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tempfile::NamedTempFile;

use crate::{assert_fails, fixture};

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn with_header(header: &str, data: &[u8]) -> NamedTempFile {
    let length = u32::try_from(header.len() + 1).unwrap().to_le_bytes();
    file_of(&[b"\x93NUMPY\x02\x00", &length[..], header.as_bytes(), b"\n", data].concat())
}

fn claiming(descriptor: &str, shape: &str, data: &[u8]) -> NamedTempFile {
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': {shape}}}");
    with_header(&header, data)
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let whole = fs::read(fixture("fortran.npy")).unwrap();
    for len in 0..whole.len() {
        assert_fails(npy::read::<f64>(file_of(&whole[..len])), &["truncated"]);
    }
}

#[test]
fn a_header_that_claims_too_much_is_refused_before_allocating() {
    let shapes = ["(134217728,)", "(2305843009213693952,)", "(4294967296, 4294967296)"];
    for shape in shapes {
        let file = claiming("<f8", shape, &[0; 16]);
        assert_fails(npy::read::<f64>(file), &["truncated", "only 16 bytes"]);
    }
    assert!(petal::pool::stats().peak_bytes < 1 << 30);

    let empty_but_vast = claiming("<f8", "(4294967296, 4294967296, 0)", &[]);
    assert_fails(npy::read::<f64>(empty_but_vast), &["too many elements"]);
    let endless_header = file_of(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{");
    assert_fails(npy::read::<f64>(endless_header), &["4294967295 bytes long"]);
}

#[test]
fn an_archive_that_claims_too_much_is_refused_before_allocating() {
    let mut bytes = fs::read(fixture("stored.npz")).unwrap();
    let find =
        |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).position(|w| w == part).unwrap();
    let shape = find(&bytes, b"(2, 3, 4), }      ");
    bytes[shape..][..18].copy_from_slice(b"(134217728,), }   ");
    // The directory agrees with the header, but the file is still tiny.
    let uncompressed_size = find(&bytes, b"PK\x01\x02") + 24;
    bytes[uncompressed_size..][..4].copy_from_slice(&(1u32 << 31).to_le_bytes());
    assert_fails(npz::read::<i64>(file_of(&bytes), "cube"), &["\"cube\"", "truncated"]);
    assert!(petal::pool::stats().peak_bytes < 1 << 30);
}

#[test]
fn a_changed_element_fails_the_checksum() {
    let mut bytes = fs::read(fixture("stored.npz")).unwrap();
    let element = bytes.windows(8).position(|w| w == 2.5f64.to_le_bytes()).unwrap();
    bytes[element] ^= 1;
    assert_fails(npz::read::<f64>(file_of(&bytes), "arr_0"), &["checksum"]);
}

#[test]
fn any_byte_but_zero_is_a_valid_true() {
    let flags = npy::read::<bool>(claiming("|b1", "(4,)", &[0, 1, 2, 255])).unwrap();
    assert_eq!(flags.iter().map(|&flag| u8::from(flag)).collect::<Vec<_>>(), [0, 1, 1, 1]);
}

#[test]
fn malformed_headers_are_named() {
    assert_fails(npy::read::<f64>(claiming("<f8", "(-1,)", &[])), &["header", "shape", "-1"]);
    assert_fails(npy::read::<f64>(with_header("[1, 2]", &[])), &["header is invalid"]);
    assert_fails(npy::read::<f64>(with_header(&"[".repeat(50_000), &[])), &["nests"]);
    assert_fails(npy::read::<f64>(file_of(b"\x93NUMPY\x09\x00")), &["format 9.0"]);
}

/// A damaged file gives a whole array, or an error that names the file.
fn check_outcome(result: petal::Result<petal::Array<i64>>, file: &NamedTempFile) {
    match result {
        Ok(array) => assert_eq!(array.to_vec().len(), array.len()),
        failed => assert_fails(failed, &[file.path().to_str().unwrap()]),
    }
}

fn mutated(name: &str, changes: &[(Index, u8)]) -> NamedTempFile {
    let mut bytes = fs::read(fixture(name)).unwrap();
    for (place, byte) in changes {
        *place.get_mut(&mut bytes) = *byte;
    }
    file_of(&bytes)
}

const PYTHON_TOKENS: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    "'",
    "\"",
    "\\",
    "\\N{x}",
    "\\U00110000",
    "\\777",
    "\\ud800",
    "b'",
    "-",
    "+",
    "0",
    "3",
    "1e999",
    "2j",
    "0x_f",
    "99999999999999999999",
    "True",
    "None",
    "é",
    " ",
];

// `PROPTEST_CASES` sets how long these run.
proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..Default::default() })]

    #[test]
    fn changed_bytes_never_panic(changes in vec(any::<(Index, u8)>(), 1..6)) {
        let file = mutated("format_3.npy", &changes);
        check_outcome(npy::read(&file), &file);
        for (archive, name) in [("stored.npz", "cube"), ("types.npz", "big_i8")] {
            let file = mutated(archive, &changes);
            check_outcome(npz::read(&file, name), &file);
        }
    }

    #[test]
    fn arbitrary_python_never_panics(tokens in vec(select(PYTHON_TOKENS), 0..8)) {
        let text = tokens.concat();
        for file in [claiming("<i8", &text, &[0; 64]), claiming(&text, "(3,)", &[0; 64])] {
            check_outcome(npy::read(&file), &file);
        }
    }
}
