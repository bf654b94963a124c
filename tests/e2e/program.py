"""Runs the lockstep program, and reads what it leaves."""

import contextlib
import hashlib
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import safetensors.numpy

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("LOCKSTEP_PROGRAM", ROOT / "build" / "lockstep")).resolve()
SHARED = Path(os.environ.get("LOCKSTEP_SHARED", ROOT.parent / "shared"))
ERROR_PREFIX = "lockstep: error:"
TIMEOUT = 120  # seconds; it is there to end a hang, and measures nothing

ENVIRONMENT = {
    "ASAN_OPTIONS": "allocator_may_return_null=1",
    "LOCKSTEP_START_TIMEOUT": str(TIMEOUT),
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
MPI_ENVIRONMENT = {
    "LSAN_OPTIONS": "detect_leaks=0",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # else mpirun lingers for seconds after a failure
}
# A sanitized process looks for leaks whenever it runs alone. Under mpirun, telling ours from Open
# MPI's costs a second a rank, so there a test of each path asks for it with this environment.
FIND_LEAKS = {
    "LSAN_OPTIONS": f"suppressions={ROOT}/tests/rigs/open-mpi.supp:print_suppressions=0"
    ":fast_unwind_on_malloc=0:malloc_context_size=64"
}


def parse_json(text):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    def expect(self, status):
        assert self.status == status, self.stderr
        return self

    def error(self, status=2):
        """The one error message of a run that must have failed."""
        self.expect(status)
        assert self.stderr.count(ERROR_PREFIX) == 1, self.stderr
        (line,) = [line for line in self.stderr.splitlines() if line.startswith(ERROR_PREFIX)]
        return line


class Launch:
    """A running program. Leaving the `with` block ends whatever is left of it.

    Without `ranks` or `hosts` it starts without mpirun. `settings` become --set options.
    Each rank's command starts with `wrapper`.
    """

    def __init__(
        self, *arguments, ranks=None, hosts=None, settings=None, env=None, cwd=None, wrapper=()
    ):
        command = [*wrapper, PROGRAM, *arguments]
        for key, value in (settings or {}).items():
            command += ["--set", f"{key}={json.dumps(value)}"]
        if ranks:
            command = [ROOT / "scripts" / "mpirun-local", ranks, *command]
        if hosts:
            command = [ROOT / "tests" / "rigs" / "across-hosts", hosts, *command]
        environment = ENVIRONMENT | (MPI_ENVIRONMENT if ranks or hosts else {}) | (env or {})
        inherited = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
        self.streams = [os.memfd_create(name) for name in ("stdout", "stderr")]
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=self.streams[0],
            stderr=self.streams[1],
            env=inherited | environment,
            cwd=cwd,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            family = self.family()
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            assert not survivors(family)  # one that is still dying holds its folder's lock
        for stream in self.streams:
            os.close(stream)

    def family(self):
        first = psutil.Process(self.process.pid)
        return [first, *first.children(recursive=True)]

    def ranks(self):
        """Those that have started. Any other process of the family may end while it looks."""
        found = {}
        for process in self.family():
            with contextlib.suppress(psutil.Error):
                if process.exe() == str(PROGRAM):
                    found[int(process.environ().get("OMPI_COMM_WORLD_RANK", 0))] = process
        return found

    def rank(self, number):
        return self.ranks()[number]

    def output(self):
        return [Path(f"/proc/self/fd/{s}").read_text(errors="replace") for s in self.streams]

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert self.process.poll() is None, f"it ended early:\n{self.output()[1]}"
            assert time.monotonic() < deadline, f"it made no progress:\n{self.output()[1]}"
            time.sleep(0.005)

    def finish(self, timeout=TIMEOUT):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        result = Result(self.process.returncode, *self.output())
        assert result.status is not None, f"it hangs:\n{result.stderr}"
        # A sanitizer's status can hide behind the failure that a test expects.
        assert "Sanitizer:" not in result.stderr, result.stderr
        assert "runtime error:" not in result.stderr, result.stderr
        return result


def survivors(processes):
    """Those that never end. A launcher can exit while a process that it killed is still dying."""

    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + TIMEOUT
    while (alive := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return alive


class Run:
    """A run's folder."""

    def __init__(self, folder, result=None):
        self.folder = Path(folder)
        self.model = self.folder / "model.safetensors"
        self.result = result

    @property
    def digest(self):
        return hashlib.sha256(self.model.read_bytes()).hexdigest()

    @property
    def tensors(self):
        return safetensors.numpy.load_file(self.model)

    @property
    def summary(self):
        return parse_json((self.folder / "summary.json").read_text())

    @property
    def metrics(self):
        return list(map(parse_json, (self.folder / "metrics.jsonl").read_text().splitlines()))

    @property
    def history(self):
        """The part of the metrics that two equal runs share."""
        return [[line[key] for key in ("step", "epoch", "loss", "rate")] for line in self.metrics]

    @property
    def checkpoints(self):
        """Their paths by step, oldest first."""
        paths = sorted(self.folder.glob(f"checkpoints/step-{'[0-9]' * 9}.safetensors"))
        return {int(path.stem.removeprefix("step-")): path for path in paths}


def lockstep(*arguments, timeout=TIMEOUT, **options):
    with Launch(*arguments, **options) as launch:
        return launch.finish(timeout)


def train(job, folder, *arguments, **options):
    return Run(folder, lockstep("train", job, "--out", folder, *arguments, **options).expect(0))


def evaluate(job, model, **options):
    return parse_json(lockstep("eval", job, "--model", model, **options).expect(0).stdout)


def read(job, *arguments, **options):
    """The sequences of a job's data."""
    lines = lockstep("read", job, *arguments, **options).expect(0).stdout.splitlines()
    return list(map(parse_json, lines))


def predict(model, folder, inputs, *arguments, **options):
    """The outputs for `inputs`, which map names to arrays. All files go into `folder`."""
    folder.mkdir(exist_ok=True)
    for index, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"input_{index}.npy", array)
        arguments += ("--input", f"{name}={folder}/input_{index}.npy")
    lockstep("predict", model, *arguments, "--out", folder, **options).expect(0)
    count = len(list(folder.glob("output_*.npy")))
    return [np.load(folder / f"output_{index}.npy") for index in range(count)]
