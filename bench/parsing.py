"""How fast csv and ctf files are read on one core, beside pandas and NumPy.

Usage: parsing.py [MEGABYTES] [RUNS]. Lockstep's time is the CPU time of a whole `lockstep read
--limit 1` with an empty cache: it starts, and finds, parses, checks and hashes every record.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas  # type: ignore[import-untyped,import-not-found,unused-ignore]

from compare import PROGRAM

BLOCK_VALUES = 400_000  # a file repeats so many, which is too many for a branch predictor to learn


def tables() -> dict[str, tuple[list[list[str]], str]]:
    """Cells, and the precision to read them in."""
    random = np.random.default_rng(0)
    reals = random.normal(size=BLOCK_VALUES) * 10.0 ** random.integers(-2, 3, BLOCK_VALUES)
    pixels = random.integers(256, size=BLOCK_VALUES)
    pixels *= np.repeat(random.random(BLOCK_VALUES // 8) < 0.2, 8)

    def cells(values: Any, spec: str, width: int) -> list[list[str]]:
        return [[format(x, spec) for x in row] for row in values.reshape(-1, width).tolist()]

    return {
        "100 columns of 6 digits": (cells(reals, ".6g", 100), "float32"),
        "10 columns of 6 digits": (cells(reals, ".6g", 10), "float32"),
        "100 columns of 17 digits": (cells(reals, ".17g", 100), "float64"),
        "800 pixels, mostly 0": (cells(pixels, "d", 800), "float32"),
    }


def write(folder: Path, kind: str, cells: list[list[str]], precision: str, size: float) -> Path:
    """Returns the job."""
    start, gap = ("", ",") if kind == "csv" else ("|x ", " ")
    block = "".join(start + gap.join(row) + "\n" for row in cells)
    (folder / "data").write_text(block * max(1, round(size / len(block))))
    source: dict[str, Any] = {"format": kind, "path": "data"}
    source |= {"columns": {"x": ".."}} if kind == "csv" else {}
    inputs = {"x": {"shape": [len(cells[0])]}}
    job = {"precision": precision, "inputs": inputs, "data": {"train": source}}
    (folder / "job.yaml").write_text(json.dumps(job))
    return folder / "job.yaml"


def read(job: Path, limit: int) -> bytes:
    with tempfile.TemporaryDirectory() as cache:
        command = [str(PROGRAM), "read", str(job), "--limit", str(limit)]
        environment = os.environ | {"LOCKSTEP_CACHE": cache}
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def check(job: Path, cells: list[list[str]], precision: str) -> None:
    got = [json.loads(line)["x"][0] for line in read(job, len(cells)).splitlines()]
    want = [list(map(float, row)) for row in cells]
    np.testing.assert_array_equal(np.array(got, precision), np.array(want, precision))


def cpu_seconds(work: Callable[[], object]) -> float:
    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    work()
    return now() - start


def main() -> None:
    size = float(sys.argv[1] if sys.argv[1:] else 200) * 1e6
    runs = int(sys.argv[2] if sys.argv[2:] else 3)
    print(f"MB/s, the best of {runs}; pandas {pandas.__version__}, NumPy {np.__version__}\n")
    print("| Table | `ctf` | `csv` | pandas | `loadtxt` |")
    print("|---|---|---|---|---|")
    for name, (cells, precision) in tables().items():
        with tempfile.TemporaryDirectory() as folder:
            data, speeds = Path(folder, "data"), []
            for kind in ("ctf", "csv"):
                job = write(Path(folder), kind, cells, precision, size)
                check(job, cells, precision)
                best = min(cpu_seconds(partial(read, job, 1)) for _ in range(runs))
                speeds.append(data.stat().st_size / best)
            write(Path(folder), "csv", cells, precision, size / 10)  # they keep it all in memory
            for peer in (
                partial(pandas.read_csv, data, header=None, dtype=precision),
                partial(np.loadtxt, data, precision, delimiter=","),
            ):
                speeds.append(data.stat().st_size / min(cpu_seconds(peer) for _ in range(runs)))
        print(f"| {name} |", *(f"{speed / 1e6:.0f} |" for speed in speeds), flush=True)


if __name__ == "__main__":
    main()
