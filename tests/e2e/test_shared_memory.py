"""Ranks of one host share memory where they can, and the model never shows whether they did."""

import subprocess

import pytest

import jobs
from program import FIND_LEAKS, PROGRAM, ROOT, TIMEOUT, Run, train

# Its gradient takes 5.4 MB: more than any file that Open MPI makes.
LAYERS = [
    {"op": "dense", "in": "image", "units": 1153, "activation": "relu"},
    {"op": "dense", "units": 1051, "activation": "tanh"},
    jobs.SCORES,
]
WARNING = "warning: MPI takes the place of shared memory"


def on_rank_1(command):
    return ["bash", "-c", f'((OMPI_COMM_WORLD_RANK == 1)) && {command}; exec "$@"', "bash"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    training = {"minibatch": 24, "steps": 3}
    return jobs.classifier(tmp_path_factory.mktemp("job"), LAYERS, training=training)


@pytest.fixture(scope="module")
def by_mpi(job):
    run = train(job, job.parent / "mpi", ranks=2, settings={"distributed.transport": "mpi"})
    assert not run.summary["shared_memory"]
    assert WARNING not in run.result.stderr
    return run


def assert_alike(run, by_mpi, *, shared):
    assert run.summary["shared_memory"] == shared
    assert run.digest == by_mpi.digest
    assert run.summary["bytes_sent"] == by_mpi.summary["bytes_sent"]


def test_is_used_by_default(job, by_mpi, tmp_path):
    assert_alike(train(job, tmp_path, ranks=2, env=FIND_LEAKS), by_mpi, shared=True)


def test_all_fall_back_if_one_rank_cannot_have_it(job, by_mpi, tmp_path):
    run = train(job, tmp_path, ranks=2, wrapper=on_rank_1("ulimit -f 5000"), env=FIND_LEAKS)
    assert_alike(run, by_mpi, shared=False)
    (warning,) = [line for line in run.result.stderr.splitlines() if WARNING in line]
    assert "rank 1" in warning
    assert "ulimit -f" in warning


def test_needs_no_room_in_dev_shm(job, by_mpi, tmp_path):
    isolated = ["unshare", "--map-root-user", "--mount", "bash", "-ec"]
    mount = "mount -t tmpfs -o size=4k tmpfs /dev/shm"
    probe = subprocess.run([*isolated, mount], capture_output=True, text=True, check=False)
    if probe.returncode:
        pytest.skip(f"namespaces cannot be made here: {probe.stderr}")
    mpirun = [ROOT / "scripts" / "mpirun-local", "2", "-x", "LSAN_OPTIONS=detect_leaks=0"]
    command = [*mpirun, PROGRAM, "train", job, "--out", tmp_path / "run"]
    subprocess.run([*isolated, f'{mount}; exec "$@"', "-", *command], timeout=TIMEOUT, check=True)
    assert_alike(Run(tmp_path / "run"), by_mpi, shared=True)
