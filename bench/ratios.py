"""Times Lockstep against itself: each setting in turns with the one that it is measured by.

A ratio is of samples per second, and the median over the turns. The exit status is 1 if a target is
missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import compare
from compare import Record

# About a second and a half of two cores.
STEPS = {"bench-mlp": 100, "bench-convnet": 24, "bench-resnet20": 16, "bench-lstm": 24}


@dataclass
class Contest:
    title: str
    ranks: int
    tried: str
    usual: str
    targets: dict[str, float]


CONTESTS = {
    "ordered": Contest(
        "`ordered` against `native`",
        2,
        "distributed.summation=ordered",
        "distributed.summation=native",
        {"bench-mlp": 1, "bench-convnet": 1},
    ),
    "workers": Contest(
        "8 workers against 2",
        2,
        "distributed.workers=8",
        "distributed.workers=2",
        {"bench-mlp": 1 / 1.3, "bench-convnet": 1 / 1.1},
    ),
    "threads": Contest(
        "Two threads against one", 1, "threads=2", "threads=1", dict.fromkeys(STEPS, 1.6)
    ),
    "bfloat16": Contest(
        "`bfloat16` against `float32`",
        2,
        "precision=bfloat16",
        "precision=float32",
        {"bench-mlp": 1.4, "bench-convnet": 1.4},
    ),
}


def train(job: str, ranks: int, *settings: str) -> tuple[Record, str]:
    """Gives the run's summary, and what it said."""
    arguments = argparse.Namespace(device="cpu", set=settings)
    cores: Sequence[int | None] = compare.two_cores() if ranks == 2 else [None]
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        path = compare.BENCH / "jobs" / f"{job}.yaml"
        summary = compare.run_lockstep(path, Path(folder, "run"), cores, arguments)
        return summary, Path(folder, "stderr").read_text()


def has_bfloat16() -> bool:
    _, said = train("bench-mlp", 1, "precision=bfloat16", "training.steps=0")
    return "bfloat16 is emulated" not in said


def measure(contest: Contest, job: str, runs: int, overrides: list[str]) -> Record:
    speeds: dict[str, list[float]] = {contest.tried: [], contest.usual: []}
    for turn in range(runs):
        for setting in reversed(speeds) if turn % 2 else speeds:
            steps = f"training.steps={STEPS[job]}"
            summary, _ = train(job, contest.ranks, steps, *overrides, setting)
            speeds[setting].append(summary["samples_per_second"])
    ratios = [tried / usual for tried, usual in zip(*speeds.values(), strict=True)]
    print(f"{contest.title}, {job}: {', '.join(f'{r:.2f}' for r in ratios)}", file=sys.stderr)
    return {
        "contest": contest.title,
        "job": job,
        "samples_per_second": speeds,
        "ratios": ratios,
        "ratio": statistics.median(ratios),
        "target": contest.targets[job],
    }


def row_of(result: Record) -> list[str]:
    medians = [f"{statistics.median(side):,.0f}" for side in result["samples_per_second"].values()]
    ratio = f"{result['ratio']:.2f} ({min(result['ratios']):.2f}-{max(result['ratios']):.2f})"
    verdict = "met" if result["ratio"] >= result["target"] else "missed"
    return [result["contest"], result["job"], *medians, ratio, f"{result['target']:.2f}", verdict]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run ratios", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS), help="default: all")
    add("--jobs", nargs="+", choices=STEPS, default=list(STEPS), help="default: all with a target")
    add("--runs", type=int, default=3, help="of each side (default: %(default)s)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="changes both sides' job")
    add("--json", type=Path, default=compare.ROOT / "runs" / "ratios.json", help="%(default)s")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    skipped = ["bfloat16"] if "bfloat16" in arguments.only and not has_bfloat16() else []
    results = [
        measure(CONTESTS[name], job, arguments.runs, arguments.set)
        for name in arguments.only
        for job in CONTESTS[name].targets
        if name not in skipped and job in arguments.jobs
    ]
    processor = compare.processor_name()
    report = {"processor": processor, "overrides": arguments.set, "skipped": skipped}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps(report | {"results": results}, indent=2) + "\n")
    rows = list(map(row_of, results))
    print(f"Samples per second, medians of {arguments.runs}, on {processor}.\n")
    print(compare.markdown([["", "Job", "First", "Second", "Ratio", "Target", "Verdict"], *rows]))
    if skipped:
        print("\nSkipped bfloat16 against float32: this processor has no bfloat16 instructions.")
    sys.exit(any(row[-1] == "missed" for row in rows))


if __name__ == "__main__":
    main()
