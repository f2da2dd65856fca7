"""Race Petal against its peers on fixed workloads. README.md has the protocol."""

import os
import sys
from pathlib import Path

CACHE = Path(os.environ.get("RACE_CACHE", "~/.cache/petal-race")).expanduser().resolve()
sys.pycache_prefix = str(CACHE / "pycache")  # before the imports: the checkout stays clean

import argparse
import json
import math
import shlex
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np

from workload import Inputs, Workload, load_workloads

HERE = Path(__file__).resolve().parent
PEERS = ("numpy", "jax", "numba", "torch", "rust", "halide")
GPU_PEERS = ("jax", "torch")
NOT_IMPLEMENTED = 3

# Every contestant's malloc keeps freed memory and uses huge pages. Without this, large
# workloads time the kernel's page faults, and whoever pools buffers wins by that alone.
# The small-chunk caches go too at the large size: they stop aligned buffers being reused.
KEEP_MEMORY = ("hugetlb=1", "mmap_max=0", "arena_max=1", f"trim_threshold={2**36}")
MALLOC = {"small": KEEP_MEMORY, "large": (*KEEP_MEMORY, "tcache_count=0", "mxfast=0")}

# A child's peak RSS starts at its parent's, so a bare interpreter (about 8 MB) is the parent.
LAUNCHER = """import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))"""


@dataclass
class Result:
    status: str  # "ok", "wrong", "failed" or "not implemented"
    median_s: float | None = None
    first_s: float | None = None
    peak_rss_mb: float | None = None
    error: float | None = None
    detail: str = ""


def environment(size: str, stock_malloc: bool) -> dict[str, str]:
    tunables = ":".join(f"glibc.malloc.{setting}" for setting in MALLOC.get(size, ()))
    on_gpu = {"JAX_PLATFORMS": "cuda", "RACE_DEVICE": "cuda", "PETAL_BACKEND": "cuda"}
    on_gpu["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "")
    env = {
        "PYTHONPYCACHEPREFIX": str(CACHE / "pycache"),
        "NUMBA_CACHE_DIR": str(CACHE / "numba"),
        "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
        "JAX_PLATFORMS": "cpu",
        "XLA_FLAGS": "--xla_cpu_prefer_vector_width=512",
        **({} if stock_malloc or not tunables else {"GLIBC_TUNABLES": tunables}),
        **os.environ,
        **(on_gpu if size == "gpu" else {}),
    }
    return {k: v for k, v in env.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def peer_command(peer: str, workloads_dir: Path) -> list[str]:
    if peer != "rust":
        return [sys.executable, str(HERE / "peer.py"), peer, str(workloads_dir)]
    build = ["cargo", "build", "--release", "--locked", "--quiet", f"--target-dir={CACHE}/target"]
    env = {**os.environ, "RUSTFLAGS": "-C target-cpu=native"}
    subprocess.run(build, cwd=HERE / "handwritten", env=env, check=True)
    return [str(CACHE / "target/release/handwritten")]


def petal_command(size: str) -> list[str]:
    """Build Petal's entry, `examples/race`, as any user would: with no flag for this CPU."""
    build = ["cargo", "build", "--release", "--locked", "--example", "race"]
    build += ["--features=cuda"] if size == "gpu" else []
    build += ["--message-format=json-render-diagnostics"]
    done = subprocess.run(build, cwd=HERE.parents[1], stdout=subprocess.PIPE, check=True)
    messages = map(json.loads, done.stdout.splitlines())
    return [next(m["executable"] for m in messages if m.get("executable"))]


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    """Relative L2 error; for integers, the share of elements that differ."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise ValueError(f"got {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
    if want.dtype.kind != "f":
        return float(np.mean(got != want))
    if not np.isfinite(got).all():
        raise ValueError("NaN or infinity in an output")
    difference, size = (np.square(x, dtype=np.float64).sum() for x in (got - want, want))
    return math.sqrt(difference / (size or 1.0))


def run_contestant(
    command: list[str],
    workload: Workload,
    folder: Path,
    want: list[np.ndarray],
    env: dict[str, str],
) -> Result:
    paths = [folder / f"out_{name}.npy" for name in workload.outputs]
    for path in paths:
        path.unlink(missing_ok=True)
    launch = [sys.executable, "-ISc", LAUNCHER, *command, workload.name, str(folder)]
    done = subprocess.run(launch, env=env, capture_output=True, text=True, check=False)
    if done.returncode == NOT_IMPLEMENTED:
        return Result("not implemented")
    if done.returncode != 0:
        return Result(
            "failed", detail=f"exit code {done.returncode}: {done.stderr.strip()[-1500:]}"
        )
    try:
        *_, line, rss_kb = filter(str.strip, done.stdout.splitlines())
        median, first = (float(json.loads(line)[key]) for key in ("median_s", "first_s"))
        if not (0 < median < math.inf and 0 < first < math.inf):
            raise ValueError("times must be positive")
    except (ValueError, KeyError, TypeError) as problem:
        return Result("failed", detail=f"no valid JSON line: {problem!r}")
    try:
        error = max(relative_error(np.load(p), y) for p, y in zip(paths, want, strict=True))
    except (OSError, EOFError, ValueError) as problem:
        return Result("wrong", detail=str(problem))
    if error > workload.tolerance:
        return Result("wrong", error=error, detail=f"error {error:.1e} > {workload.tolerance:.0e}")
    return Result("ok", median, first, int(rss_kb) / 1024, error)


def pose(workload: Workload, seed: int) -> tuple[Inputs, list[np.ndarray]]:
    """The inputs, and the expected outputs."""
    inputs = workload.inputs(np.random.default_rng(seed))
    return inputs, workload.reference(inputs)


def copy_bandwidth() -> float:
    """The bytes that a copy within the GPU reads and writes in a second."""
    return float(subprocess.check_output([sys.executable, str(HERE / "bandwidth.py")]))


def race(
    workload: Workload,
    problem: tuple[Inputs, list[np.ndarray]],
    commands: dict[str, list[str]],
    rounds: int,
    env: dict[str, str],
) -> dict[str, Result]:
    with tempfile.TemporaryDirectory(prefix="race-") as directory:
        folder = Path(directory)
        (folder / "params.json").write_text(json.dumps(asdict(workload)))
        inputs, want = problem
        for name, array in inputs.items():
            np.save(folder / f"in_{name}.npy", np.ascontiguousarray(array))
        runs: dict[str, list[Result]] = {
            name: [] for name in commands if name == "petal" or name in workload.peers
        }
        for _ in range(rounds):
            for name, results in runs.items():
                results.append(run_contestant(commands[name], workload, folder, want, env))
    # Each contestant's fastest round, unless one failed.
    return {name: min(results, key=lambda r: r.median_s or 0) for name, results in runs.items()}


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def show(
    workload: Workload, results: dict[str, Result], best: str | None, ratio: float | None
) -> None:
    print(workload.name, *(f"{k}={v}" for k, v in asdict(workload).items()))
    for name, r in results.items():
        if r.median_s is None or r.first_s is None:
            print(f"  {name:<8}{r.status.upper()} {r.detail}")
            continue
        note = "best peer" if name == best else f"{ratio:.2f}x" if name == "petal" and ratio else ""
        times = f"{duration(r.median_s):>11}{duration(r.first_s):>12}"
        print(f"  {name:<8}{times}{r.peak_rss_mb:>7.0f} MB{r.error:>9.0e}  {note}".rstrip())
    sys.stdout.flush()


def summary(ratios: dict[str, float], total: int) -> str:
    if not ratios:
        return f"best_peer/petal: 0 of {total} workloads"
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    counted = f"{len(ratios)} of {total} workloads"
    return f"best_peer/petal: {counted}, geomean {mean:.2f}x, worst {ratios[worst]:.2f}x ({worst})"


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--only", metavar="A,B", help="workloads to run (default: all)")
    cli.add_argument("--peers", help=f"default: {','.join(PEERS)}, or those with a GPU")
    cli.add_argument("--size", choices=("small", "large", "gpu"), default="small")
    cli.add_argument("--scale", type=float, default=1.0, help="multiplies the extents")
    cli.add_argument("--seed", type=int, default=0)
    cli.add_argument("--rounds", type=int, default=1, help="take turns; the fastest round counts")
    cli.add_argument("--petal", metavar="COMMAND", help="default: build and run examples/race")
    cli.add_argument("--workloads-dir", type=Path, default=HERE / "workloads", metavar="DIR")
    cli.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    cli.add_argument("--stock-malloc", action="store_true", help="leave glibc's malloc untuned")
    args = cli.parse_args()

    if args.rounds < 1 or args.scale <= 0:
        cli.error("--rounds and --scale must be positive")
    kinds = load_workloads(args.workloads_dir)
    if not kinds:
        cli.error(f"no workloads in {args.workloads_dir}")
    names = args.only.split(",") if args.only else list(kinds)
    entered = GPU_PEERS if args.size == "gpu" else PEERS
    peers = entered if args.peers is None else [peer for peer in args.peers.split(",") if peer]
    for asked, known in ((names, kinds), (peers, entered)):
        if unknown := set(asked) - set(known):
            cli.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    needed = [peer for peer in peers if any(peer in kinds[name].peers for name in names)]
    commands = {peer: peer_command(peer, args.workloads_dir) for peer in needed}
    commands["petal"] = shlex.split(args.petal) if args.petal else petal_command(args.size)
    workloads = [kinds[name].sized(args.size, args.scale) for name in names]
    problems = (pose(workload, args.seed) for workload in workloads)
    if args.size == "gpu":
        commands["petal"].append("--resident")
        commands = {name: ["timeout", "120", *command] for name, command in commands.items()}
        bandwidth = copy_bandwidth()
        print(f"copy bandwidth: {bandwidth / 1e9:.0f} GB/s", flush=True)
        # NumPy takes minutes over these, so it does them all at once, before anything is timed.
        with ThreadPoolExecutor() as pool:
            problems = pool.map(lambda workload: pose(workload, args.seed), workloads)

    print(f"{'':<10}{'median':>11}{'first call':>12}{'peak RSS':>10}{'error':>9}")
    settings = {
        key: getattr(args, key) for key in ("size", "scale", "seed", "rounds", "stock_malloc")
    }
    records, ratios, failed = [], {}, False
    for name, workload, problem in zip(names, workloads, problems, strict=True):
        results = race(
            workload, problem, commands, args.rounds, environment(args.size, args.stock_malloc)
        )
        failed |= any(r.status in ("wrong", "failed") for r in results.values())
        times = {who: r.median_s for who, r in results.items() if r.median_s}
        petal = times.pop("petal", None)
        best = min(times, key=times.__getitem__, default=None)
        if best and petal:
            ratios[name] = times[best] / petal
        show(workload, results, best, ratios.get(name))
        if args.size == "gpu" and name == "triad" and petal:
            moved = 3 * problem[1][0].nbytes
            print(f"  petal reaches {moved / petal / bandwidth:.0%} of the copy bandwidth")
        record = {"workload": name, **settings, "params": asdict(workload), "best_peer": best}
        measured = {who: asdict(r) for who, r in results.items()}
        records.append({**record, "ratio": ratios.get(name), "results": measured})
        if args.json:
            args.json.write_text(json.dumps(records, indent=1) + "\n")
    print(summary(ratios, len(names)))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
