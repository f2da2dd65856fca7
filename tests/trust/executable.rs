//! Where the system refuses executable memory, the portable engine runs and `explain` says so.

use fastrand::Rng;
use petal::prelude::*;

use crate::{
    operations::{outcome, program},
    process::{alone, generated_bytes},
};

const NOTICE: &str = "refuses executable memory";

/// Has `mprotect` refuse `PROT_EXEC` to this process from now on, as a hardened service's does.
fn forbid_new_code() {
    use libc::*;
    const NUMBER: u32 = 0;
    const THIRD_ARGUMENT: u32 = 32;
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, NUMBER, 0),
        step(BPF_JMP | BPF_JEQ, SYS_mprotect as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, THIRD_ARGUMENT, 0),
        step(BPF_JMP | BPF_JSET, PROT_EXEC as u32, 1),
        step(BPF_RET, SECCOMP_RET_ERRNO | EACCES as u32, 0),
        step(BPF_RET, SECCOMP_RET_ALLOW, 0),
    ];
    let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the calls read only the filter, which outlives them.
    unsafe {
        assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        let all_threads = SECCOMP_FILTER_FLAG_TSYNC;
        assert_eq!(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, all_threads, &filter), 0);
    }
}

fn says_so(x: &LazyArray<f64>) -> bool {
    x.explain().to_string().contains(NOTICE) || Backend::native().name() == "portable"
}

#[test]
fn programs_keep_their_values_without_generated_code() {
    alone(|| {
        forbid_new_code();
        let x = lazy(vec![1.0, 4.0]).sqrt() + 1.0;
        assert!(says_so(&x));
        assert!(says_so(&iterate(100, lazy(vec![1.0]), |x| x * 2.0)));
        assert!(!with_backend(&Backend::portable(), || x.explain().to_string()).contains(NOTICE));
        assert_eq!(x.compute().unwrap().to_vec(), [2.0, 3.0]);
        for seed in 0..60 {
            let run = || outcome(&program(&mut Rng::with_seed(seed), 100));
            assert_eq!(run(), with_backend(&Backend::reference(), run), "{seed}");
        }
        assert_eq!(indices([1 << 20], 0).sum().item().unwrap(), (1 << 39) - (1 << 19));
        assert_eq!(generated_bytes(), 0);
    });
}

#[test]
fn code_from_before_the_refusal_runs_beside_the_portable_engine() {
    alone(|| {
        let sum = || lazy(vec![1.0, 4.0]).sum();
        assert!(!sum().explain().to_string().contains(NOTICE));
        assert_eq!(sum().item().unwrap(), 5.0);
        forbid_new_code();
        let shares = lazy(vec![10.0, 15.0, 20.0]) / sum();
        assert!(says_so(&shares));
        assert_eq!(shares.compute().unwrap().to_vec(), [2.0, 3.0, 4.0]);
    });
}
