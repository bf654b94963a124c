"""Times jobs under Lockstep and under PyTorch DDP with gloo, in turns, and compares the medians.

On the CPU each side has two ranks, each pinned to one core; on a GPU, one rank. PyTorch's figure
is that of its fastest mode, after a warm-up. On the CPU, Lockstep's includes its first steps.
"""

import argparse
import contextlib
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
PROGRAM = os.environ.get("LOCKSTEP_PROGRAM", str(ROOT / "build" / "lockstep"))
DEFAULT_JOBS = sorted(path.stem for path in (BENCH / "jobs").glob("bench-*.yaml"))
DEFAULT_MODES = {"cpu": "eager,compiled", "gpu": "eager,compiled,graphed"}

Record = dict[str, Any]


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name, description=description)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help="a job file, or a name in bench/jobs")
    add("--runs", type=int, default=5, help="of each side (default: %(default)s)")
    add("--device", choices=DEFAULT_MODES, default="cpu")
    add("--modes", help="PyTorch's, from eager,compiled,graphed (default: all the device has)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="changes both sides' job")
    add("--json", type=Path, default=ROOT / "runs" / "bench.json", help="default: %(default)s")
    return parser


def parse_arguments(parser: argparse.ArgumentParser, default_jobs: list[str]) -> argparse.Namespace:
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more")
    arguments.modes = (arguments.modes or DEFAULT_MODES[arguments.device]).split(",")
    arguments.jobs = [
        Path(job) if Path(job).is_file() else BENCH / "jobs" / f"{job}.yaml"
        for job in arguments.jobs or default_jobs
    ]
    return arguments


def processor_name() -> str:
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", text, re.MULTILINE))
    if len(fields) < 3:
        return platform.machine()
    # A virtual machine's name alone may cover several generations.
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def two_cores() -> list[int]:
    """Two processors, on different physical cores if there are such."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        sys.exit("the benchmark needs two cores")

    def siblings(cpu: int) -> str:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return path.read_text() if path.exists() else str(cpu)

    apart = [cpu for cpu in allowed if siblings(cpu) != siblings(allowed[0])]
    return [allowed[0], apart[0] if apart else allowed[1]]


def pinned(core: int | None, command: Sequence[object]) -> list[str]:
    return [*([] if core is None else ["taskset", "-c", str(core)]), *map(str, command)]


def run_together(commands: list[list[str]], folder: Path, **environment: str) -> str:
    """Gives what they print. If one fails it ends the others, which would wait for it."""
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        processes = [
            subprocess.Popen(command, stdout=stdout, stderr=stderr, env=os.environ | environment)
            for command in commands
        ]
    try:
        while None in (statuses := [p.poll() for p in processes]) and not any(statuses):
            time.sleep(0.2)
    finally:
        for process in processes:
            process.terminate()
            process.wait()
    if any(statuses):
        sys.exit(f"{(folder / 'stderr').read_text()}failed: {' '.join(commands[0])}")
    return (folder / "stdout").read_text()


def launch(
    command: list[object], folder: Path, cores: Sequence[int | None], arguments: argparse.Namespace
) -> str:
    command = [PROGRAM, *command]
    for setting in (f"device={arguments.device}", *arguments.set):
        command += ["--set", setting]
    ranks = pinned(cores[0], command)
    if len(cores) > 1:
        ranks = [str(ROOT / "scripts" / "mpirun-local"), "1", *ranks]
        for core in cores[1:]:
            ranks += [":", "-np", "1", *pinned(core, command)]
    return run_together([ranks], folder)


def run_lockstep(
    job: Path, run: Path, cores: Sequence[int | None], arguments: argparse.Namespace
) -> Record:
    launch(["train", job, "--out", run], run.parent, cores, arguments)
    summary: Record = json.loads((run / "summary.json").read_text())
    return summary


def bench_lockstep(
    job: Path, folder: Path, cores: Sequence[int | None], arguments: argparse.Namespace
) -> Record:
    command = ["bench", job, "--json", "--repeats", 3, "--seconds", 0.3]
    if arguments.device == "cpu":  # only the FLOPs and the peak are wanted
        command += ["--warm-up", 1, "--steps", 1]
    report: Record = json.loads(launch(command, folder, cores, arguments))
    return report


def as_run(report: Record, run: Path) -> Record:
    """For a GPU, whose first steps load the libraries' kernels and can outlast all the others."""
    run.mkdir()
    (run / "job.yaml").write_text(report["job"])
    return report | {
        "samples_per_second": report["samples_per_second"]["median"],
        "steps": max(10, round(0.2 / report["step_seconds"]["median"])),
    }


@contextlib.contextmanager
def warm_peer(
    run: Path, steps: int, mode: str, cores: Sequence[int | None], arguments: argparse.Namespace
) -> Iterator[Callable[[], Record]]:
    """Gives a function that times it. It reads the job as Lockstep ran it, with the overrides."""
    command = [sys.executable, BENCH / "peer.py", run / "job.yaml", "--steps", steps]
    command += ["--mode", mode, "--device", arguments.device, "--on-request"]
    command += ["--ranks", len(cores), "--rendezvous", run.parent / f"rendezvous-{mode}"]
    if (run / "model.safetensors").exists():
        command += ["--model", run / "model.safetensors"]
    log = run.parent / f"stderr-{mode}"
    with log.open("w") as stderr:
        ranks = [
            subprocess.Popen(
                pinned(core, [*command, "--rank", rank]),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"},
            )
            for rank, core in enumerate(cores)
        ]

    def answer() -> Record:
        for line in ranks[0].stdout or ():
            if line.startswith("{"):
                return dict(json.loads(line))
        sys.exit(f"{log.read_text()}failed: PyTorch's {mode} mode")

    def timed() -> Record:
        for rank in ranks:
            print(file=rank.stdin, flush=True)
        return answer()

    try:
        answer()
        yield timed
    finally:
        for rank in ranks:
            rank.terminate()
            rank.communicate()


def measure(job: Path, cores: Sequence[int | None], arguments: argparse.Namespace) -> Record:
    speeds: dict[str, list[float]] = {side: [] for side in ("lockstep", *arguments.modes)}
    memory: dict[str, int] = {}
    peaks: list[float] = []  # of both sides and every turn, since the host's speed varies
    peers: dict[str, Callable[[], Record]] = {}
    with contextlib.ExitStack() as stack:
        for turn in range(1, arguments.runs + 1):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="lockstep-bench-"))
            run = Path(folder, "run")
            if arguments.device == "gpu":
                summary = as_run(bench_lockstep(job, run.parent, cores, arguments), run)
            else:
                summary = run_lockstep(job, run, cores, arguments)
                summary["flops"] = bench_lockstep(job, run.parent, cores, arguments)["flops"]
            peaks.append(summary["flops"]["peak"])
            speeds["lockstep"].append(summary["samples_per_second"])
            memory["lockstep"] = max(rank["peak_memory"] for rank in summary["by_rank"])
            for mode in arguments.modes:
                if mode not in peers:
                    started = warm_peer(run, summary["steps"], mode, cores, arguments)
                    peers[mode] = stack.enter_context(started)
                peer = peers[mode]()
                speeds[mode].append(peer["samples_per_second"])
                memory.setdefault(mode, peer["peak_memory"])  # later ones hold the large product
                peaks.append(peer.get("peak_flops", 0))
            latest = ", ".join(f"{side} {values[-1]:,.0f}" for side, values in speeds.items())
            print(f"{job.stem}, run {turn} of {arguments.runs}: {latest}", file=sys.stderr)
    medians = {side: statistics.median(values) for side, values in speeds.items()}
    best = max(arguments.modes, key=lambda mode: medians[mode])
    return {
        "job": job.stem,
        "steps": summary["steps"],
        "overrides": arguments.set,
        **{key: peer[key] for key in ("parameters", "torch", "gpu")},
        "samples_per_second": speeds,
        "medians": medians,
        "best_mode": best,
        "ratio": medians["lockstep"] / medians[best],
        "peak_flops": max(peaks),
        "share_of_limit": medians["lockstep"] * summary["flops"]["per_sample"] / max(peaks),
        "peak_memory": memory,
        "memory_share": memory["lockstep"] / min(memory[mode] for mode in arguments.modes),
    }


def table(results: list[Record], modes: list[str]) -> str:
    rows = [["Job", "Parameters", "Lockstep", *(f"PyTorch {mode}" for mode in modes), "Ratio"]]
    rows[0] += ["Of the limit", "Host memory"]
    for result in results:
        medians = [f"{median:,.0f}" for median in result["medians"].values()]
        rows.append(
            [result["job"], f"{result['parameters']:,}", *medians, f"{result['ratio']:.2f}"]
        )
        rows[-1] += [f"{result[key]:.0%}" for key in ("share_of_limit", "memory_share")]
    return markdown(rows)


def markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |"
        for row in rows
    )


def compare(arguments: argparse.Namespace, settings: Callable[[Path], list[str]]) -> list[Record]:
    """Prints and stores the results. A job's own `settings` come before the command line's."""
    cores: Sequence[int | None] = [None] if arguments.device == "gpu" else two_cores()
    results = []
    for job in arguments.jobs:
        own = vars(arguments) | {"set": settings(job) + arguments.set}
        results.append(measure(job, cores, argparse.Namespace(**own)))
    report = {
        "processor": processor_name(),
        "device": arguments.device,
        "ranks": len(cores),
        "runs": arguments.runs,
        "overrides": arguments.set,
        "results": results,
    }
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    place = f"one {results[0]['gpu']}" if results[0]["gpu"] else "two ranks of one core each"
    print(f"Samples per second, medians of {arguments.runs}, on {place}.")
    print(f"{report['processor']}; PyTorch {results[0]['torch']}.\n")
    print(table(results, arguments.modes))
    print(f"Every run's figure is in {arguments.json}.", file=sys.stderr)
    return results


if __name__ == "__main__":
    compare(parse_arguments(make_parser("bench/run", __doc__), DEFAULT_JOBS), lambda _: [])
