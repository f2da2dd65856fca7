"""Turn runs saved by `race.py --json` into a Markdown table, with floors, and one chart."""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from pathlib import Path

from floors import Limits, floor

HERE = Path(__file__).resolve().parent
NAMES = {"numpy": "NumPy", "jax": "JAX", "torch": "PyTorch"}
COLOURS = ("#1f6fb4", "#f0a030", "#3a9a5c", "#9a5cb4")

Run = dict[str, dict]  # from workloads to their records


def load(path: Path) -> Run:
    """The workloads that have a ratio. `tiny` times a dispatch, so it is left out."""
    records = json.loads(path.read_text())
    return {r["workload"]: r for r in records if r["ratio"] and r["workload"] != "tiny"}


def title(run: Run) -> str:
    record = next(iter(run.values()))
    return record["size"] + ("" if record["scale"] == 1 else f" × {record['scale']}")


def mean(run: Run) -> float:
    return statistics.geometric_mean(record["ratio"] for record in run.values())


def measure_limits() -> str:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "limits"
        build = ["cc", "-O2", "-march=native", "-fopenmp", HERE / "limits.c", "-o", program]
        subprocess.run(build, check=True)
        return subprocess.run([program], stdout=subprocess.PIPE, text=True, check=True).stdout


def parse_limits(text: str) -> Limits:
    lines = (line.split(": ") for line in text.splitlines())
    return {label: float(rate.split()[0]) * 1e9 for label, rate in lines}


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def table(run: Run, limits: Limits) -> str:
    rows = [[f"Workload, {title(run)}", "Petal", "Best peer", "Ratio", "Floor", "Floor / Petal"]]
    rows.append(["---"] * 6)
    for name, record in sorted(run.items(), key=lambda item: -item[1]["ratio"]):
        peer, petal = record["best_peer"], record["results"]["petal"]["median_s"]
        best = f"{NAMES.get(peer, peer.title())}, {duration(record['results'][peer]['median_s'])}"
        least = floor(name, record["size"], record["params"], limits)
        share = [f"{duration(least[0])}, {least[1]}", f"{least[0] / petal:.0%}"] if least else []
        rows.append([name, duration(petal), best, f"{record['ratio']:.2f}", *(share or ["", ""])])
    rows.append(["geometric mean", "", "", f"{mean(run):.2f}", "", ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(runs: list[Run]) -> str:
    """A bar for each workload and run, from 1 on a logarithmic axis, so that losses point left."""
    ratios = [{n: r["ratio"] for n, r in run.items()} for run in runs]
    names = sorted({n for run in runs for n in run}, key=lambda n: (-ratios[0].get(n, 0), n))
    for run, it in zip(runs, ratios, strict=True):
        it["geometric mean"] = mean(run)
    names.append("geometric mean")
    powers = [math.log2(ratio) for run in ratios for ratio in run.values()]
    least, most = math.floor(min(*powers, 0) - 0.2), math.ceil(max(*powers, 0) + 0.2)
    left, right, top, bar = 130, 690, 56, 11
    pitch = bar * len(runs) + 7
    bottom = top + pitch * len(names)

    def x(ratio: float) -> float:
        return round(left + (right - left) * (math.log2(ratio) - least) / (most - least), 1)

    def text(x: float, y: float, words: str, anchor: str, size: int = 12) -> str:
        return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" font-size="{size}">{words}</text>'

    def box(x: float, y: float, width: float, height: float, colour: str) -> str:
        return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'

    parts = [box(0, 0, 720, bottom + 26, "white")]
    parts.append(
        text(360, 20, "The best peer's time over Petal's: right of 1 is a win", "middle", 14)
    )
    for ratio in (2.0**power for power in range(least, most + 1)):
        parts.append(
            box(x(ratio) - 0.5, top - 4, 1, bottom - top + 4, "#ddd" if ratio != 1 else "#000")
        )
        parts.append(text(x(ratio), bottom + 16, f"{ratio:g}×", "middle"))
    for row, name in enumerate(names):
        parts.append(text(left - 10, top + pitch * row + bar * len(runs) / 2 + 4, name, "end"))
    for number, (run, it) in enumerate(zip(runs, ratios, strict=True)):
        colour, key = COLOURS[number % len(COLOURS)], left + 130 * number
        parts += [box(key, 32, 12, 10, colour), text(key + 17, 41, title(run), "start")]
        for name, ratio in it.items():
            y, (start, end) = (
                top + pitch * names.index(name) + bar * number,
                sorted((x(1), x(ratio))),
            )
            parts.append(box(start, y, end - start, bar - 1, colour))
            place, anchor = (end + 3, "start") if ratio >= 1 else (start - 3, "end")
            parts.append(text(place, y + bar - 2, f"{ratio:.2f}", anchor, 10))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {bottom + 26}" width="720"'
    return "\n".join([f'{head} font-family="sans-serif">', *parts, "</svg>\n"])


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("runs", type=Path, nargs="+", metavar="RUN.json")
    cli.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios here")
    cli.add_argument("--limits", type=Path, metavar="FILE", help="saved output of limits.c")
    args = cli.parse_args()

    runs = [load(path) for path in args.runs]
    for path, run in zip(args.runs, runs, strict=True):
        if not run:
            cli.error(f"{path} has no workload that both Petal and a peer finished")
    limits = args.limits.read_text() if args.limits else measure_limits()
    print(*(table(run, parse_limits(limits)) for run in runs), limits, sep="\n\n")
    if args.chart:
        args.chart.write_text(chart(runs))


if __name__ == "__main__":
    main()
