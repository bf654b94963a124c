"""Compares the strategies, and PyTorch DDP, on two test hosts with shaped links.

The hosts are network namespaces, with one core each. It measures
  bytes   what the links carry in a step of bench-mlp: a long run less a short one
  error   fashion-mlp's test error after each epoch; links do not change it, so this runs alone
  speed   the samples per second of bench-mlp on each link
  time    how long fashion-mlp takes to reach the target: its steps, at its speed on each link
"""

import argparse
import itertools
import json
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from compare import BENCH, PROGRAM, ROOT, Record, markdown, processor_name, two_cores

BENCH_MLP, FASHION_MLP = BENCH / "jobs" / "bench-mlp.yaml", ROOT / "examples" / "fashion-mlp.yaml"
TARGET_ERROR = 0.14

BLOCK = 16
STRATEGIES: dict[str, Record] = {
    "exact": {"strategy": "all_reduce"},
    **{f"bits-{bits}": {"strategy": "quantized", "bits": bits} for bits in (8, 4, 2, 1)},
    "block": {"strategy": "block_momentum", "block": BLOCK},
    "block-bits-4": {"strategy": "block_momentum", "block": BLOCK, "bits": 4},
}
PEERS = {"ddp": [], "ddp-powersgd": ["--power-sgd", "4"]}
LINKS = {"100mbit": 100e6 / 8, "1gbit": 1e9 / 8, "unshaped": math.inf}  # bytes a second
PARTS = ("bytes", "error", "speed", "time")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run strategies", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    sides = [*STRATEGIES, *PEERS]
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--sides", nargs="+", choices=sides, default=sides, help="default: all")
    add("--links", nargs="+", choices=LINKS, default=list(LINKS), help="default: all")
    add("--runs", type=int, default=3, help="of each timing, in turns (default: 3)")
    add("--seconds", type=float, default=3, help="of each timing, roughly (default: 3)")
    add(
        "--json",
        type=Path,
        default=ROOT / "runs" / "strategies.json",
        help="keeps the figures; those measured again are replaced (default: runs/strategies.json)",
    )
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more")
    return arguments


def run(command: Sequence[object], **environment: str) -> subprocess.CompletedProcess[str]:
    words = list(map(str, command))
    done = subprocess.run(
        words, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{done.stderr}failed: {' '.join(words)}")
    return done


def across_hosts(link: str, commands: list[list[object]]) -> subprocess.CompletedProcess[str]:
    """A command for each of two ranks."""
    first, second = (["taskset", "-c", c, *x] for c, x in zip(two_cores(), commands, strict=True))
    return run(
        [ROOT / "tests" / "rigs" / "across-hosts", 2, "bash", "-c", pick_by_rank(first, second)],
        ACROSS_HOSTS_RATE="" if link == "unshaped" else link,
    )


def pick_by_rank(first: list[object], second: list[object]) -> str:
    one, other = (shlex.join(map(str, command)) for command in (first, second))
    return f"((OMPI_COMM_WORLD_RANK)) && exec {other}; exec {one}"


def train_command(job: Path, folder: str, side: str, **training: int) -> list[object]:
    settings = {f"distributed.{key}": value for key, value in STRATEGIES[side].items()}
    settings |= {f"training.{key}": value for key, value in training.items()} | {"device": "cpu"}
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return [PROGRAM, "train", job, "--out", folder, *options]


def summary_in(folder: str) -> Record:
    summary: Record = json.loads(Path(folder, "summary.json").read_text())
    return summary


def train_across_hosts(job: Path, side: str, link: str, steps: int) -> Record:
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        done = across_hosts(link, 2 * [train_command(job, folder, side, steps=steps)])
        counters = re.findall(r"^host\d sent (\d+) bytes$", done.stderr, re.MULTILINE)
        return summary_in(folder) | {"on_links": sum(map(int, counters))}


def peer_across_hosts(side: str, link: str, steps: int) -> Record:
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        command: list[object] = ["env", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=wire"]
        command += [sys.executable, BENCH / "peer.py", BENCH_MLP, "--steps", steps, *PEERS[side]]
        command += ["--ranks", 2, "--rendezvous", Path(folder, "rendezvous")]
        done = across_hosts(link, [[*command, "--rank", rank] for rank in range(2)])
    result: Record = json.loads(re.findall(r"^\{.*", done.stdout, re.MULTILINE)[0])
    return result


def count_bytes(side: str) -> Record:
    short, long = (train_across_hosts(BENCH_MLP, side, "unshaped", n * BLOCK) for n in (1, 5))
    return {key: (long[key] - short[key]) / (4 * BLOCK) for key in ("on_links", "bytes_sent")}


def follow_error(side: str) -> Record:
    """Each epoch resumes the one before, and ends with the test."""
    errors, steps = [], None
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        for epoch in range(1, yaml.safe_load(FASHION_MLP.read_text())["training"]["epochs"] + 1):
            run(train_command(FASHION_MLP, folder, side, epochs=epoch))
            summary = summary_in(folder)
            errors.append(summary["test"]["metric"])
            if steps is None and errors[-1] <= TARGET_ERROR:
                steps = summary["steps"]
    return {"by_epoch": errors, "steps_to_target": steps}


def steps_to_time(job: Path, side: str, link: str, seconds: float) -> int:
    """Whole blocks, and fewer steps where a rough guess says that they are slow."""
    parameters, compute = (1.86e6, 0.025) if job == BENCH_MLP else (2.35e5, 0.004)
    options = STRATEGIES.get(side, {"bits": 1} if PEERS.get(side) else {})
    block = options.get("block", 1)
    wire = parameters * options.get("bits", 32) / 8 / block / LINKS[link]
    return int(max(4, block * math.ceil(seconds / (compute + wire) / block)))


def time_once(job: Path, side: str, link: str, seconds: float) -> float:
    steps = steps_to_time(job, side, link, seconds)
    if side in PEERS:
        return float(peer_across_hosts(side, link, steps)["samples_per_second"])
    return float(train_across_hosts(job, side, link, steps)["samples_per_second"])


def time_in_turns(job: Path, sides: list[str], arguments: argparse.Namespace) -> Record:
    speeds: dict[str, list[float]] = {}
    for link, _, side in itertools.product(arguments.links, range(arguments.runs), sides):
        speed = time_once(job, side, link, arguments.seconds)
        speeds.setdefault(f"{side} {link}", []).append(speed)
        print(f"{job.stem}, {side}, {link}: {speed:,.0f} samples/s", file=sys.stderr)
    return speeds


def measure(part: str, arguments: argparse.Namespace) -> Record:
    own = [side for side in arguments.sides if side in STRATEGIES]
    if part == "speed":
        return time_in_turns(BENCH_MLP, arguments.sides, arguments)
    if part == "time":
        return time_in_turns(FASHION_MLP, own, arguments)
    return {side: (count_bytes if part == "bytes" else follow_error)(side) for side in own}


def median(figures: Record, side: str, link: str) -> float:
    return float(statistics.median(figures.get(f"{side} {link}", [math.nan])))


def tables(report: Record) -> dict[str, list[list[str]]]:
    """What has not been measured shows as nan."""
    exact = report["bytes"].get("exact", {}).get("on_links", math.nan)
    traffic = [["Side", "On the links", "bytes_sent", "Saving"]]
    for side, count in report["bytes"].items():
        on_links, sent = count["on_links"], count["bytes_sent"]
        traffic.append([side, f"{on_links:,.0f}", f"{sent:,.0f}", f"{exact / on_links:.1f}"])
    speeds = [["Side", *LINKS]]
    for side in (*STRATEGIES, *PEERS):
        speeds.append([side, *(f"{median(report['speed'], side, link):,.0f}" for link in LINKS)])
    times = [["Side", "Final error", "Steps", *LINKS]]
    minibatch = yaml.safe_load(FASHION_MLP.read_text())["training"]["minibatch"]
    for side, error in report["error"].items():
        steps = error["steps_to_target"] or math.nan
        seconds = (steps * minibatch / median(report["time"], side, link) for link in LINKS)
        times.append(
            [side, f"{error['by_epoch'][-1]:.2%}", f"{steps:,}", *(f"{s:.1f}" for s in seconds)]
        )
    return {
        "bench-mlp: bytes a step, from both hosts": traffic,
        "bench-mlp: samples per second, medians": speeds,
        f"fashion-mlp: seconds to a test error of {TARGET_ERROR:.0%}": times,
    }


def main() -> None:
    arguments = parse_arguments()
    report: Record = {part: {} for part in PARTS}
    if arguments.json.exists():
        report |= json.loads(arguments.json.read_text())
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        report[part] |= measure(part, arguments)
        report["processor"] = processor_name()
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    print(report["processor"])
    for title, rows in tables(report).items():
        print(f"\n{title}\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
