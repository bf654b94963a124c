"""What a checkpoint costs, in steps: a job with frequent checkpoints beside one without.

Usage: checkpoint_stall.py [JOB] [RUNS]. It runs on two ranks of one core each.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

from compare import PROGRAM, ROOT

STEPS, EVERY = 160, 10


def run(job: str, every: int) -> tuple[float, float]:
    """The seconds of the whole run, and of its steps alone."""
    with tempfile.TemporaryDirectory() as folder:
        command = [ROOT / "scripts" / "mpirun-local", "2", "--bind-to", "core", PROGRAM]
        command += ["train", job, "--out", folder, "--set", f"checkpoint.every={every}"]
        command += ["--set", f"training={{minibatch: 256, steps: {STEPS}}}"]
        start = time.monotonic()
        output = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
        return time.monotonic() - start, STEPS * 256 / json.loads(output)["samples_per_second"]


def main() -> None:
    job = sys.argv[1] if sys.argv[1:] else str(ROOT / "bench" / "jobs" / "bench-mlp.yaml")
    extra = STEPS // EVERY - 1  # both write the last
    figures: dict[str, list[float]] = {"a step, in ms": [], "stall": [], "whole cost": []}
    for _ in range(int(sys.argv[2]) if sys.argv[2:] else 5):
        (plain, plain_steps), (saving, saving_steps) = run(job, STEPS), run(job, EVERY)
        step = plain_steps / STEPS
        figures["a step, in ms"].append(1000 * step)
        figures["stall"].append((saving - saving_steps - plain + plain_steps) / extra / step)
        figures["whole cost"].append((saving - plain) / extra / step)
    for name, values in figures.items():
        print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
