"""Checks every #include against the table of rooms in docs/architecture.md.

Usage: check_includes.py [ROOT]. Prints one line for each violation, and exits with 1 if any.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "include"

# A room may include the public API, the rooms listed here, and whatever those may include.
ROOMS: dict[str, tuple[str, ...]] = {
    PUBLIC: (),
    "base": (),
    "device": ("base",),
    "graph": ("device",),
    "formats": ("graph",),
    "learners": ("device",),
    "comm": ("device",),
    "distributed": ("comm", "learners"),
    "readers": ("device",),
    "train": ("formats", "distributed", "readers"),
    "job": ("train",),
    "launch": ("base",),
    "bindings": (),
}

# Folders beside the rooms, whose code may include anything.
EXEMPT = ("tests", "bench", "examples", "docs", "scripts", "cmake", "runs")

# The first pattern that matches a header names its library, and the folders that may include it.
LIBRARIES: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    (r"(.*/)?mpi(-ext)?\.h", "MPI", ("comm",)),
    (r"nccl\w*\.h", "NCCL", ("comm",)),
    (r"(.*/)?(cblas|f77blas|openblas|lapack|mkl)[\w-]*\.h", "BLAS", ("device",)),
    (r"(.*/)?dnnl\w*\.h(pp)?", "oneDNN", ("device",)),
    (r"omp\.h", "OpenMP", ("device",)),
    (r"cuda_runtime(_api)?\.h", "the CUDA runtime", ("device", "comm/nccl")),
    (
        r"(cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|nvrtc|nvml|nvtx|cub/|thrust/).*",
        "CUDA",
        ("device",),
    ),
)

SOURCE_SUFFIXES = (".c", ".h", ".cu", ".cuh")
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def reachable_from(room: str) -> set[str]:
    return {room, PUBLIC}.union(*map(reachable_from, ROOMS[room]))


def room_of_header(root: Path, source: Path, header: str) -> str | None:
    """The top folder in which the compiler finds the header; None if it is not the project's."""
    for folder in (source.parent, Path(), Path(PUBLIC)):
        path = Path(os.path.normpath(folder / header))
        if (root / path).is_file():
            return path.parts[0]
    return None


def objection(root: Path, source: Path, header: str) -> str | None:
    room, target = source.parts[0], room_of_header(root, source, header)
    if target is not None:
        return None if target in reachable_from(room) else f"{room}/ may not include {target}/"
    for pattern, library, folders in LIBRARIES:
        if re.fullmatch(pattern, header):
            if any(source.is_relative_to(folder) for folder in folders):
                return None
            return f"only {' and '.join(f'{folder}/' for folder in folders)} may include {library}"
    return None


def sources(root: Path) -> Iterator[Path]:
    for top in sorted(root.iterdir()):
        is_build = (top / "CMakeCache.txt").exists()
        if top.name not in EXEMPT and not top.name.startswith(".") and not is_build:
            for path in sorted([top, *top.rglob("*")]):
                if path.suffix in SOURCE_SUFFIXES:
                    yield path.relative_to(root)


def violations(root: Path) -> Iterator[str]:
    for source in sources(root):
        if source.parts[0] not in ROOMS:
            yield f"{source}:1: this file is in no room"
            continue
        for number, line in enumerate((root / source).read_text("utf-8").splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (reason := objection(root, source, include[1])):
                yield f"{source}:{number}: {include[1]}: {reason}"


def main() -> int:
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent))
    for line in found:
        print(line)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
