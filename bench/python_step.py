"""Times a step of bench-mlp that Python drives, beside one from C and one of the job.

Usage: PYTHONPATH=build/python [mpirun ...] .venv/bin/python bench/python_step.py [ROUNDS]

Python slices NumPy arrays for each step. C loops over values that were made before. The two take
turns on one trainer, and the job, which runs whole, takes its turn after every fifth round. A
ratio is the median over turns that were next to each other.
"""

import ctypes
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import yaml

import lockstep as lk
from lockstep._library import PACKAGE, check, pointers

JOB = Path(__file__).parent / "jobs" / "bench-mlp.yaml"
STEPS, ROUNDS_A_JOB = 8, 5

Seconds = dict[str, list[float]]


def build(graph: lk.Graph, layer: dict[str, object], before: list[lk.Var]) -> lk.Var:
    names = layer.pop("in", [])
    inputs = [graph[name] for name in (names if isinstance(names, list) else [str(names)])]
    return lk.apply(str(layer.pop("op")), *(inputs or before), **layer)


def show(title: str, seconds: Seconds) -> None:
    print(f"{title} of a step on rank 0 of {lk.world().size}: the median, the least and the most")
    for name, each in seconds.items():
        median, spread = statistics.median(each), f"{1e3 * min(each):.2f} to {1e3 * max(each):.2f}"
        every = len(seconds["Python"]) // len(each)
        pairs = zip(seconds["Python"][every - 1 :: every], each, strict=False)
        ratio = statistics.median(ours / theirs for ours, theirs in pairs)
        print(f"  {name:6} {1e3 * median:6.2f} ms ({spread}); Python takes {ratio:.3f} of it")


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 40
    job, graph = yaml.safe_load(JOB.read_text()), lk.Graph()
    inputs = [graph.input(name, **options) for name, options in job["inputs"].items()]
    last: list[lk.Var] = []
    for layer in job["model"]["layers"]:
        last = [build(graph, layer, last)]
    loss, metric = (build(graph, job[key], last) for key in ("loss", "metric"))
    trainer = lk.Trainer(loss, metric, learner=job["learner"], threads=1)

    size = job["training"]["minibatch"]
    parts = [slice(first, first + size) for first in range(0, STEPS * size, size)]
    values = lk.Data(inputs).add_source(**job["data"]["train"][0]).open().read(0, STEPS * size)
    images, labels = values[inputs[0]].numpy(), values[inputs[1]].numpy().argmax(1)
    ready = [values[var][part] for part in parts for var in inputs]
    step_loop = ctypes.CDLL(str(PACKAGE.parents[1] / "step_loop.so")).step_loop
    step_loop.argtypes = [ctypes.c_void_p] + [ctypes.c_void_p, ctypes.c_size_t] * 2
    arguments = trainer.pointer, pointers(inputs), len(inputs), pointers(ready), STEPS
    whole = lk.Job(JOB, {"training.steps": STEPS * ROUNDS_A_JOB, "threads": 1}, log=None).session()

    def from_python() -> None:
        for part in parts:
            trainer.step({"image": images[part], "label": labels[part]})

    sides: dict[str, Callable[[], None]] = {
        "C": lambda: check(step_loop(*arguments)),
        "Python": from_python,
    }
    from_python()
    elapsed: Seconds = defaultdict(list)
    used: Seconds = defaultdict(list)
    for number in range(1, rounds + 1):
        for name in sorted(sides, reverse=number % 2 == 0):
            start, used_before = time.perf_counter(), time.process_time()
            sides[name]()
            elapsed[name].append((time.perf_counter() - start) / STEPS)
            used[name].append((time.process_time() - used_before) / STEPS)
        if number % ROUNDS_A_JOB == 0:
            elapsed["job"].append(size / whole.run()["samples_per_second"])
    if lk.world().rank == 0:
        show("Elapsed time", elapsed)
        show("Processor time", used)


if __name__ == "__main__":
    main()
