//! Runs one test on several ranks of this machine, under a time limit.

use std::{
    env,
    path::PathBuf,
    process::{Command, Output},
};

/// Seconds after which a job counts as hung.
const LIMIT: &str = "200";
/// The status of `timeout` when it had to ask a job to end, and when it had to kill it.
const TIMED_OUT: [Option<i32>; 3] = [Some(124), Some(137), None];
const FOLDER: &str = "PETAL_TEST_FOLDER";

/// This process's rank, without starting MPI, unless it is the one that launches.
pub fn launched_as() -> Option<usize> {
    env::var("PMIX_RANK").ok().map(|rank| rank.parse().unwrap())
}

/// An empty folder that the ranks share.
pub fn folder() -> PathBuf {
    env::var_os(FOLDER).unwrap().into()
}

/// Whether every rank succeeded, and all that they printed.
pub fn launch(path: &str, ranks: usize) -> (bool, String) {
    let (test, folder) = (path.split_once("::").unwrap().1, tempfile::tempdir().unwrap());
    let Output { status, stdout, stderr } = Command::new("timeout")
        .args(["--kill-after=5", LIMIT, "mpirun", "--allow-run-as-root", "--oversubscribe"])
        .args(["--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"])
        // Shared memory between the ranks, and loopback to the launcher.
        .args([
            "--mca",
            "pml",
            "ob1",
            "--mca",
            "btl",
            "self,vader",
            "--mca",
            "oob_tcp_if_include",
            "lo",
        ])
        .args(["-n", &ranks.to_string()])
        .arg(env::current_exe().unwrap())
        .args(["--exact", test, "--nocapture"])
        .env("RAYON_NUM_THREADS", if ranks == 2 { "2" } else { "1" })
        .env(FOLDER, folder.path())
        // Two launchers that start at once would race to make one folder there.
        .env("TMPDIR", folder.path())
        .env("RUST_BACKTRACE", "0")
        .env_remove("PETAL_BACKEND")
        .output()
        .expect("`timeout` runs");
    let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert!(!TIMED_OUT.contains(&status.code()), "{test} hung on {ranks} ranks:\n{printed}");
    (status.success(), printed)
}

/// A test whose body must pass on every rank, for each of these numbers of ranks.
macro_rules! on_ranks {
    ($counts:expr, fn $name:ident() $body:block) => {
        #[test]
        fn $name() {
            if $crate::launch::launched_as().is_some() {
                return $body;
            }
            for ranks in $counts {
                let path = concat!(module_path!(), "::", stringify!($name));
                let (passed, printed) = $crate::launch::launch(path, ranks);
                assert!(passed, "on {ranks} ranks:\n{printed}");
                assert_eq!(printed.matches("1 passed").count(), ranks, "{printed}");
            }
        }
    };
}
pub(crate) use on_ranks;
