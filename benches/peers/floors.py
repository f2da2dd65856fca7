"""The least that each workload must move and compute: its parameters in, a floor in seconds out.

Bytes are each input read once and each output written once, as if caches held all the rest.
Operations are lanes of vector instructions, with multiply-adds fused and sums shared where a
neighbour needs them too. So no program reaches the floor, and a stencil may stay far above it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

Limits = dict[str, float]  # from the labels of limits.c to units a second


@dataclass
class Work:
    bytes: float
    type: str
    adds: float = 0
    multiplies: float = 0  # or multiply-adds
    divisions: float = 0
    roots: float = 0

    def arithmetic(self, limits: Limits) -> float:
        def seconds(count: float, *labels: str) -> float:
            return count and count / max(limits.get(f"{self.type} {it}", 0) for it in labels)

        return max(
            seconds(self.multiplies, "multiply-add"),
            seconds(self.adds + self.multiplies, "multiply-add", "add", "mixed"),
            seconds(self.divisions, "divide") + seconds(self.roots, "root"),
        )

    def memory(self, limits: Limits, level: str) -> float:
        return self.bytes / max(rate for label, rate in limits.items() if label.startswith(level))


def mlp_grad(batch: int, features: int, hidden: int, classes: int) -> Work:
    weights = (features + classes) * hidden
    products = batch * hidden * (2 * features + 3 * classes)
    return Work(4 * (batch * (features + classes) + 2 * weights), "f32", multiplies=products)


def multigrid(n: int, sweeps: int) -> Work:
    points = n * n * 4 / 3
    # Each sweep, and then the residual, its restriction and the correction.
    return Work(24 * n * n, "f64", points * (8 * sweeps + 8), points * (2 * sweeps + 2))


WORK: dict[str, Callable[..., Work]] = {
    "triad": lambda n, **_: Work(24 * n, "f64", multiplies=n),
    # A logarithm and three exponentials of about ten steps each, and two short polynomials.
    "black_scholes": lambda n, **_: Work(20 * n, "f32", 20 * n, 50 * n, 4 * n, n),
    "transpose_add": lambda n: Work(12 * n * n, "f32", n * n),
    "softmax": lambda rows, cols: Work(8 * rows * cols, "f32", 5 * rows * cols, 9 * rows * cols),
    "column_stats": lambda rows, cols: Work(8 * rows * cols, "f64", 2 * rows * cols, rows * cols),
    "nbody": lambda n, **_: Work(28 * n, "f32", 3 * n * n, 7 * n * n, n * n, n * n),
    "kmeans": lambda n, d, k: Work(4 * n * (d + 1), "f32", n * k * d, n * k * d),
    "sort": lambda n: Work(8 * n, "f32", n * math.log2(n)),
    "jacobi2d": lambda n, steps: Work(16 * n * n, "f64", 4 * n * n * steps, n * n * steps),
    "heat3d": lambda n, steps: Work(16 * n**3, "f64", 5 * n**3 * steps, 2 * n**3 * steps),
    "fdtd2d": lambda n, steps: Work(48 * n * n, "f64", 5 * n * n * steps, 3 * n * n * steps),
    "hdiff": lambda levels, n: Work(
        24 * levels * n * n, "f64", 14 * levels * n * n, 4 * levels * n * n
    ),
    "life": lambda n, steps: Work(2 * n * n, "u8", 8 * n * n * steps),
    "multigrid": multigrid,
    # Sums over the whole grid end each step, so x, r and p are read and written in each.
    "cg": lambda n, steps: Work(48 * n * n * steps, "f64", 3 * n * n * steps, 6 * n * n * steps),
    "mlp_grad": mlp_grad,
    # Each step's field is written for the way back, and read there.
    "wave_grad": lambda n, steps: Work(
        8 * n * n * (4 + 2 * steps), "f64", 11 * n * n * steps, 7 * n * n * steps
    ),
}


def floor(name: str, size: str, parameters: dict, limits: Limits) -> tuple[float, str] | None:
    """The floor and what sets it, unless the workload has no count of its work."""
    if name not in WORK:
        return None
    work = WORK[name](**parameters)
    memory = work.memory(limits, "DRAM" if size == "large" else "L2")
    return max((memory, "memory"), (work.arithmetic(limits), "arithmetic"))
