//! A process of its own for a test, and the limits that the test then puts on it.

use std::{env, fs, process::Command, thread};

pub const MIB: usize = 1 << 20;

/// Runs the calling test again in a child process, which does the work.
pub fn alone(work: impl FnOnce()) {
    const MARK: &str = "PETAL_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return work();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .envs([(MARK, "1"), ("RAYON_NUM_THREADS", "3"), ("RUST_BACKTRACE", "0")])
        // Otherwise glibc serves large requests from address space that it reserved earlier.
        .envs([("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "262144")])
        .env_remove("PETAL_BACKEND")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    print!("{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && report.contains(" 1 passed"), "{}", output.status);
}

/// A size in `/proc/self/status`, in bytes.
pub fn status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    1024 * line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
}

/// Works under `ulimit -v`, with this many bytes beyond what the process has mapped.
pub fn with_room<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    with_limit(libc::RLIMIT_AS as _, status("VmSize") + bytes, work)
}

/// Works as if the disk were full once a file has this many bytes.
pub fn with_disk<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    // SAFETY: ignoring a signal runs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    with_limit(libc::RLIMIT_FSIZE as _, bytes, work)
}

fn with_limit<R>(resource: u8, bytes: usize, work: impl FnOnce() -> R) -> R {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes one `rlimit`.
    assert_eq!(unsafe { libc::getrlimit(resource.into(), &mut old) }, 0);
    // SAFETY: it reads one `rlimit`.
    let set = |limit| assert_eq!(unsafe { libc::setrlimit(resource.into(), &limit) }, 0);
    set(libc::rlimit { rlim_cur: bytes as _, ..old });
    let result = work();
    set(old);
    result
}

/// The bytes of executable memory that no file backs.
pub fn generated_bytes() -> usize {
    let bytes = |line: &str| {
        let [span, "r-xp", _, _, _] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (start, end) = span.split_once('-')?;
        Some(usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?)
    };
    fs::read_to_string("/proc/self/maps").unwrap().lines().filter_map(bytes).sum()
}
