//! Reads and writes NumPy's `.npz` archives, which hold several named arrays.
//!
//! Each array is stored as in a [`.npy`](super::npy) file, and may have a type of its own:
//! `npz::write("data.npz", &[("images", &images), ("labels", &labels)])`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::decode::decode;
use super::encode::Writable;
use super::problem::Problem;
use super::replace::replace;
use crate::array::{Array, DType, Element, Strided};
use crate::error::Result;

const SUFFIX: &str = ".npy";
/// Deflate spends at least two bits on a run of 258 bytes.
const MAX_INFLATION: u64 = 1032;

/// Reads the array called `name` from what `numpy.savez` or `numpy.savez_compressed` wrote.
///
/// NumPy calls arrays that were given no name `arr_0`, `arr_1` and so on.
///
/// # Errors
///
/// As for [`npy::read`](super::npy::read), and if there is no such array or its checksum is wrong.
pub fn read<T: Element>(path: impl AsRef<Path>, name: &str) -> Result<Array<T>> {
    let path = path.as_ref();
    let data = Archive::open(path).and_then(|mut archive| archive.read(name, DType::of::<T>()));
    Ok(Array::from_strided(data.map_err(|problem| problem.in_file(path))?))
}

/// The names of the arrays in an archive, in the order they were written.
pub fn names(path: impl AsRef<Path>) -> Result<Vec<String>> {
    let path = path.as_ref();
    Archive::open(path).and_then(|archive| archive.names()).map_err(|problem| problem.in_file(path))
}

/// Writes named arrays to `path`, as `numpy.savez` does.
///
/// # Errors
///
/// As for [`npy::write`](super::npy::write), and if a name is used twice.
pub fn write(path: impl AsRef<Path>, arrays: &[(&str, &dyn Writable)]) -> Result<()> {
    write_with(path.as_ref(), arrays, CompressionMethod::Stored)
}

/// Like [`write()`], but compresses the arrays, as `numpy.savez_compressed` does.
pub fn write_compressed(path: impl AsRef<Path>, arrays: &[(&str, &dyn Writable)]) -> Result<()> {
    write_with(path.as_ref(), arrays, CompressionMethod::Deflated)
}

fn write_with(
    path: &Path,
    arrays: &[(&str, &dyn Writable)],
    method: CompressionMethod,
) -> Result<()> {
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    let write_archive = |file: &mut File| {
        let mut zip = ZipWriter::new(file);
        let mut used = HashSet::new();
        for &(name, array) in arrays {
            if !used.insert(name) {
                return Err(Problem::RepeatedName(name.to_owned()));
            }
            zip.start_file(format!("{name}{SUFFIX}"), options)?;
            array.elements().encode(&mut zip).map_err(|problem| problem.in_array(name))?;
        }
        zip.finish()?;
        Ok(())
    };
    replace(path, |file, _| write_archive(file)).map_err(|problem| problem.in_file(path))
}

struct Archive {
    zip: ZipArchive<BufReader<File>>,
    file_bytes: u64,
}

impl Archive {
    fn open(path: &Path) -> Result<Self, Problem> {
        let file = File::open(path)?;
        let file_bytes = file.metadata()?.len();
        Ok(Self { zip: ZipArchive::new(BufReader::new(file))?, file_bytes })
    }

    fn names(&self) -> Result<Vec<String>, Problem> {
        let array_name = |entry: &str| entry.strip_suffix(SUFFIX).unwrap_or(entry).to_owned();
        self.zip.file_names().map(|entry| Ok(array_name(&entry?))).collect()
    }

    fn read(&mut self, name: &str, wanted: DType) -> Result<Strided, Problem> {
        let with_suffix = self.zip.index_for_name(&format!("{name}{SUFFIX}"));
        let Some(index) = with_suffix.or_else(|| self.zip.index_for_name(name)) else {
            return Err(Problem::NoSuchArray { name: name.to_owned(), names: self.names()? });
        };
        self.read_entry(index, wanted).map_err(|problem| problem.in_array(name))
    }

    fn read_entry(&mut self, index: usize, wanted: DType) -> Result<Strided, Problem> {
        let mut entry = self.zip.by_index(index)?;
        // The archive's own sizes are claims too; only the length of the file is known.
        let inflation =
            if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_INFLATION };
        let at_most = entry.compressed_size().min(self.file_bytes).saturating_mul(inflation);
        let bytes = entry.size().min(at_most);
        let array = decode(&mut entry, bytes, wanted)?;
        // The checksum is verified on reaching the end.
        io::copy(&mut entry, &mut io::sink())?;
        Ok(array)
    }
}
