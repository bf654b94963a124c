"""scripts/check_includes.py objects to what the table of rooms forbids, and to nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "check_includes.py"
FOLDERS = ("base", "device", "graph", "comm", "learners", "readers", "train", "job", "tests")


def check(root, source, line):
    for folder in (*FOLDERS, "include/lockstep"):
        (root / folder).mkdir(parents=True)
        (root / folder / "any.h").touch()
    (root / source).parent.mkdir(parents=True, exist_ok=True)
    (root / source).write_text(f"/* A file. */\n{line}\n")
    return subprocess.run(
        [sys.executable, SCRIPT, root], capture_output=True, text=True, timeout=60, check=False
    )


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("graph/ops/a.c", '#include "base/any.h"'),
        ("job/a.c", '#include "comm/any.h"'),
        ("base/a.c", '#include "lockstep/any.h"'),
        ("launch/a.c", '#include "base/any.h"'),
        ("comm/a.c", "#include <mpi.h>"),
        ("comm/nccl/a.c", "#include <nccl.h>"),
        ("comm/nccl/a.c", "#include <cuda_runtime_api.h>"),
        ("device/cuda/a.cu", "#include <cudnn.h>"),
        ("readers/a.c", "#include <zlib.h>"),
        ("tests/a.c", '#include "job/any.h"'),
    ],
)
def test_allowed(tmp_path, source, line):
    result = check(tmp_path, source, line)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(
    ("source", "line", "says"),
    [
        ("base/a.c", '#include "device/any.h"', "base/ may not include device/"),
        ("base/a.h", "  #  include <device/any.h>", "base/ may not include device/"),
        ("device/cpu/a.c", '#include "../../graph/any.h"', "device/ may not include graph/"),
        ("learners/a.c", '#include "graph/any.h"', "learners/ may not include graph/"),
        ("distributed/a.c", '#include "readers/any.h"', "may not include readers/"),
        ("launch/a.c", '#include "job/any.h"', "launch/ may not include job/"),
        ("launch/a.c", '#include "device/any.h"', "launch/ may not include device/"),
        ("include/lockstep/a.h", '#include "base/any.h"', "include/ may not include base/"),
        ("job/a.c", '#include "tests/any.h"', "job/ may not include tests/"),
        ("distributed/a.c", "#include <mpi.h>", "MPI"),
        ("device/cuda/a.c", "#include <nccl.h>", "NCCL"),
        ("graph/a.c", "#include <cblas.h>", "BLAS"),
        ("graph/a.c", "#include <oneapi/dnnl/dnnl.h>", "oneDNN"),
        ("readers/a.c", "#include <omp.h>", "OpenMP"),
        ("comm/a.c", "#include <cuda_runtime.h>", "CUDA"),
        ("comm/nccl/a.c", "#include <cublasLt.h>", "CUDA"),
    ],
)
def test_forbidden(tmp_path, source, line, says):
    result = check(tmp_path, source, line)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{source}:2: ")
    assert says in result.stdout


def test_a_file_outside_the_rooms(tmp_path):
    result = check(tmp_path, "utilities/a.c", "")
    assert result.returncode == 1
    assert "no room" in result.stdout
