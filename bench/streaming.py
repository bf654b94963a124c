"""One epoch over a table far larger than the memory allowed, beside one over a tenth of it.

Usage: streaming.py [GIGABYTES] [FOLDER]. It writes the tables into FOLDER, and removes them again.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import PROGRAM

CAP = 500 * 10**6
COLUMNS, BLOCK_ROWS = 100, 10_000

JOB = {
    "threads": 1,
    "device": "cpu",
    "inputs": {"x": {"shape": COLUMNS}, "label": {"classes": 2}},
    "data": {
        "train": {
            "format": "csv",
            "path": "table.csv",
            "columns": {"x": list(range(1, COLUMNS + 1)), "label": 0},
        }
    },
    "model": {"layers": [{"op": "dense", "units": 2, "name": "y"}]},
    "loss": {"op": "cross_entropy_with_softmax", "in": ["y", "label"]},
    "learner": {"type": "sgd", "rate": 0.1},
    "training": {"minibatch": 1024, "epochs": 1},
}


def write_table(path: Path, size: float) -> None:
    chance = random.Random(0)
    rows = [[chance.gauss(0, 1) for _ in range(COLUMNS)] for _ in range(BLOCK_ROWS)]
    block = "".join(f"{int(row[0] > 0)},{','.join(f'{x:.6f}' for x in row)}\n" for row in rows)
    with path.open("w") as file:
        for _ in range(round(size / len(block))):
            file.write(block)


def train(folder: Path) -> tuple[float, float, float]:
    """Its seconds on the processor and by the clock, and its peak memory in MB."""
    command = ["prlimit", f"--data={CAP}", PROGRAM, "train", "job.yaml"]
    start = time.monotonic()
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | {"LOCKSTEP_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("streaming.py: the training failed")
    peak = usage.ru_maxrss * 1024 / 1e6
    return usage.ru_utime + usage.ru_stime, time.monotonic() - start, peak


def main() -> None:
    gigabytes = float(sys.argv[1]) if sys.argv[1:] else 4
    seconds = []
    for size in gigabytes / 10, gigabytes:
        with tempfile.TemporaryDirectory(dir=sys.argv[2] if sys.argv[2:] else None) as name:
            folder = Path(name)
            write_table(folder / "table.csv", size * 1e9)
            (folder / "job.yaml").write_text(json.dumps(JOB))
            busy, elapsed, peak = train(folder)
        seconds.append(busy)
        print(f"{size:g} GB: {busy:.1f} s of the processor, in {elapsed:.1f} s; {peak:.0f} MB")
    print(f"ten times the data take {seconds[1] / seconds[0]:.1f} times the processor's time")


if __name__ == "__main__":
    main()
