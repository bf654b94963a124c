"""Ways to disturb a run, for the short tests and the long ones."""

import contextlib
import os
import random
import re
import shlex
import subprocess
import time

import psutil
import pytest

import jobs
from program import ERROR_PREFIX, ROOT, TIMEOUT, Launch, Run, survivors, train

ENDLESS = 10**8

STRATEGIES = {
    "all_reduce": {},
    "quantized": {"strategy": "quantized", "bits": 1},
    "block_momentum": {"strategy": "block_momentum", "block": 2, "bits": 4},
}

# Its first weight is large enough to travel quantized.
LAYERS = [
    {"op": "dense", "in": "image", "units": 23},
    {"op": "batch_norm", "activation": "relu"},
    {"op": "dropout", "rate": 0.25},
    jobs.SCORES,
]


def endless_job(folder, every=5, **distributed):
    return jobs.classifier(
        folder,
        LAYERS,
        jobs.samples(100),
        training={"minibatch": 24, "steps": ENDLESS},
        distributed={"workers": 4} | distributed,
        checkpoint={"every": every},
    )


def shell(script):
    """A wrapper that runs this before the program, whose command it may change in "$@"."""
    return ["bash", "-c", f'{script}; exec "$@"', "wrapper"]


def on_rank(rank, script):
    return shell(f"if (($OMPI_COMM_WORLD_RANK == {rank})); then {script}; fi")


def setting_on_rank(rank, key, value):
    return on_rank(rank, f'set -- "$@" --set {shlex.quote(f"{key}={value}")}')


def started_ranks(launch):
    return list(launch.ranks().values())


def catch_writing(launch, run):
    """Stops rank 0 at a moment when a checkpoint is only partly there, and returns it."""
    writer = launch.rank(0)

    def is_caught():
        writer.suspend()
        threads = [psutil.Process(thread.id) for thread in writer.threads()]
        launch.wait_until(lambda: all(t.status() == psutil.STATUS_STOPPED for t in threads))
        if any(run.folder.glob("checkpoints/*.partial")):
            return True
        writer.resume()
        return False

    def try_to_catch():
        with contextlib.suppress(psutil.NoSuchProcess):  # a writing thread has just ended
            return is_caught()
        writer.resume()
        return False

    launch.wait_until(try_to_catch)
    return writer


def kill_once(job, run, moment, chance):
    ranks = chance.randint(1, 5)
    before = max(run.checkpoints, default=0)
    with Launch("train", job, "--out", run.folder, ranks=ranks if ranks > 1 else None) as launch:
        launch.wait_until(lambda: len(started_ranks(launch)) == ranks)
        processes = started_ranks(launch)
        if moment != "starting":
            launch.wait_until(lambda: max(run.checkpoints, default=0) > before)
        time.sleep(chance.uniform(0, 0.4 if moment == "starting" else 0.03))
        (catch_writing(launch, run) if moment == "writing" else chance.choice(processes)).kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # for mpirun to clear up
            launch.process.wait(10)
    assert not survivors(processes)


def check_kills(folder, strategy, kills):
    job, run = endless_job(folder, **STRATEGIES[strategy]), Run(folder / "run")
    chance = random.Random(strategy)
    for kill in range(kills):
        kill_once(job, run, ["training", "writing", "starting", "training"][kill % 4], chance)
    step = max(run.checkpoints)
    settings = {"training.steps": step + 7, "checkpoint.every": "1h"}
    train(job, run.folder, ranks=3, settings=settings)
    unbroken = train(job, folder / "unbroken", settings=settings)
    assert run.summary["resumed_from_step"] == step
    assert run.digest == unbroken.digest
    assert [line["step"] for line in run.metrics] == list(range(1, step + 8))
    assert run.history == unbroken.history
    assert not any(run.folder.rglob("*.partial"))


def skip_without_hosts():
    command = [ROOT / "tests" / "rigs" / "across-hosts", "1", "true"]
    probe = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    if probe.returncode == 77:
        pytest.skip(f"namespaces cannot be made here: {probe.stderr}")


def unreachable_in(message):
    named = re.search("no answer from (.*): dead, stopped or cut off", message)
    assert named, message
    return [int(rank) for rank in re.findall(r"rank (\d+) on host", named[1])]


def cut_off(folder, victim, timeout):
    """Cuts one of three hosts off. Returns each rank's errors, and how long the last one lived."""
    job, run = endless_job(folder, every=50, timeout=timeout), Run(folder / "run")
    own_log = shell(f'exec 2>{shlex.quote(str(folder))}/log-"$OMPI_COMM_WORLD_RANK"')
    with Launch("train", job, "--out", run.folder, hosts=3, wrapper=own_log) as launch:
        launch.wait_until(lambda: run.checkpoints)
        processes = [launch.rank(rank) for rank in range(3)]
        as_owner = ["--user", "--preserve-credentials"] if os.geteuid() else []
        inside = ["nsenter", f"--target={processes[victim].pid}", "--net", *as_owner]
        start = time.monotonic()
        subprocess.run([*inside, "ip", "link", "set", "wire", "down"], check=True, timeout=TIMEOUT)
        assert not survivors(processes)
        seconds = time.monotonic() - start
    logs = [(folder / f"log-{rank}").read_text().splitlines() for rank in range(3)]
    return [[line for line in log if line.startswith(ERROR_PREFIX)] for log in logs], seconds
