//! A [`Device`] without a GPU: it runs the generated source through the C++ compiler.

use std::{
    collections::HashMap,
    ffi::{CStr, c_char},
    fs,
    ops::{Add, Mul},
    process,
    sync::{Arc, LazyLock, Mutex},
};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use petal::Result;
use petal_runtime::{
    array::Prim,
    backend::cuda::{Address, Command, Device, Handle},
    codegen::cuda::{PRELUDE, Source},
    schedule::gpu::{Machine, Matrix, Product},
};

/// Behaviour that C++ leaves undefined traps, since NVRTC's optimiser could do anything with it.
const KERNEL_FLAGS: &[&str] = &[
    "-nostdlib",
    "-ffp-contract=off",
    "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow",
    "-fsanitize-undefined-trap-on-error",
];

type Entry = unsafe extern "C" fn(*const u64);

/// Its variables are global, so one kernel runs at a time.
static RUNNER: LazyLock<Mutex<Library>> = LazyLock::new(|| {
    let flags = ["-O1", "-fcf-protection=none"];
    Mutex::new(compile(include_str!("runner.cpp"), &flags, RTLD_GLOBAL))
});

fn compile(text: &str, flags: &[&str], visibility: i32) -> Library {
    let folder = tempfile::tempdir().unwrap();
    let [source, library] = ["kernels.cpp", "kernels.so"].map(|name| folder.path().join(name));
    fs::write(&source, text).unwrap();
    let mut compiler = process::Command::new("c++");
    compiler.args(["-std=c++17", "-w", "-pipe", "-shared", "-fPIC"]).args(flags);
    let done = compiler.arg(source).arg("-o").arg(&library).output().expect("a C++ compiler");
    assert!(done.status.success(), "{}\n{text}", String::from_utf8_lossy(&done.stderr));
    // SAFETY: it is the code above, whose initialisers do nothing of note.
    unsafe { Library::open(Some(library), RTLD_NOW | visibility) }.unwrap()
}

/// Calls a function of the runner, which has the type `F`.
unsafe fn with_runner<F: Copy, R>(name: &str, call: impl FnOnce(F) -> R) -> R {
    let runner = RUNNER.lock().unwrap();
    // SAFETY: the caller vouches for the type.
    call(*unsafe { runner.get::<F>(name) }.unwrap())
}

struct Kernel {
    _library: Arc<Library>,
    entry: Entry,
    source: Source,
}

#[derive(Default)]
pub struct Host {
    /// The size of each allocation.
    sizes: Mutex<HashMap<Address, usize>>,
}

/// # Safety
///
/// The matrices are valid, and hold `T`s.
unsafe fn multiply<T: Copy + Default + Add<Output = T> + Mul<Output = T>>(it: &Product<Address>) {
    let (Product { size: [m, n, k], matrices: [a, b, c], .. }, batches) =
        (*it, 0..i64::from(it.batch));
    let least_pitch = |it: Matrix<_>, rows, columns| if it.is_transposed { columns } else { rows };
    assert!(a.pitch >= least_pitch(a, m, k) && b.pitch >= least_pitch(b, k, n));
    assert!(c.pitch >= m && !c.is_transposed);
    for (batch, j, i) in batches.flat_map(|it| (0..m * n).map(move |at| (it, at / m, at % m))) {
        let at = |it: Matrix<Address>, row: i32, column: i32| {
            let offset =
                if it.is_transposed { column + row * it.pitch } else { row + column * it.pitch };
            (it.address as *mut T)
                .wrapping_offset((batch * it.batch_stride) as isize + offset as isize)
        };
        // SAFETY: each position lies in its matrix.
        unsafe {
            let start = if it.accumulate { *at(c, i, j) } else { T::default() };
            *at(c, i, j) = (0..k).fold(start, |sum, l| sum + *at(a, i, l) * *at(b, l, j));
        }
    }
}

// SAFETY: its addresses are this process's own, and each call is done when it returns.
unsafe impl Device for Host {
    /// So few processors that arrays of a modest size are worth a stream.
    fn machine(&self) -> Machine {
        Machine { processors: 1, shared_bytes: 227 << 10 }
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Address>> {
        let mut sizes = self.sizes.lock().unwrap();
        let at_end = sizes.len() % 3 != 1;
        // SAFETY: that is the function's type.
        let address = unsafe {
            with_runner("allocate", |it: extern "C" fn(usize, bool) -> Address| it(bytes, at_end))
        };
        sizes.insert(address, bytes);
        Ok(Some(address))
    }

    unsafe fn free(&self, address: Address) {
        let bytes = self.sizes.lock().unwrap().remove(&address).expect("it is freed once");
        // SAFETY: that is the function's type.
        unsafe { with_runner("release", |it: extern "C" fn(Address, usize)| it(address, bytes)) }
    }

    unsafe fn upload(&self, from: *const u8, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { from.copy_to_nonoverlapping(to as *mut u8, bytes) };
        Ok(())
    }

    unsafe fn download(&self, from: Address, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.upload(from as *const u8, to as Address, bytes) }
    }

    fn load(&self, sources: &[&Source]) -> Result<Vec<Handle>> {
        let mut text = [include_str!("shim.h"), PRELUDE].concat();
        for (number, source) in sources.iter().enumerate() {
            text += &source.definition(&format!("kernel{number}"));
            text += &format!(
                "extern \"C\" void entry{number}(const Frame<{}>* it) {{ kernel{number}(*it); }}\n",
                source.words
            );
        }
        LazyLock::force(&RUNNER);
        let library = Arc::new(compile(&text, KERNEL_FLAGS, RTLD_LOCAL));
        let kernel = |(number, &source): (usize, &&Source)| -> Handle {
            // SAFETY: that is the function's type.
            let entry = *unsafe { library.get::<Entry>(format!("entry{number}")) }.unwrap();
            Arc::new(Kernel { _library: library.clone(), entry, source: source.clone() })
        };
        Ok(sources.iter().enumerate().map(kernel).collect())
    }

    unsafe fn submit(&self, commands: &[Command]) -> Result<()> {
        type Launch = unsafe extern "C" fn(Entry, *const u64, u32, u32, u32) -> *const c_char;
        for command in commands {
            // SAFETY: the caller vouches for the arguments, and the runner's messages are literals.
            unsafe {
                match command {
                    Command::Launch { kernel, blocks, words } => {
                        let Kernel { entry, source, .. } = kernel.downcast_ref().unwrap();
                        assert_eq!(words.len(), source.words);
                        let problem = with_runner("launch", |launch: Launch| {
                            launch(
                                *entry,
                                words.as_ptr(),
                                *blocks,
                                source.threads,
                                source.shared_bytes,
                            )
                        });
                        assert!(problem.is_null(), "{:?}", CStr::from_ptr(problem));
                    }
                    Command::Product(it) if it.prim == Prim::F32 => multiply::<f32>(it),
                    Command::Product(it) => multiply::<f64>(it),
                }
            }
        }
        Ok(())
    }

    fn record(&self, commands: &[Command]) -> Result<Handle> {
        Ok(Arc::new(commands.to_vec()))
    }

    unsafe fn replay(&self, recording: &Handle) -> Result<()> {
        // SAFETY: the caller's promise is the one that this asks for.
        unsafe { self.submit(recording.downcast_ref::<Vec<Command>>().unwrap()) }
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
