"""What ends a run early: limits of time and of skips, and a disk that fails."""

import time

import numpy as np
import pytest

import faults
import jobs
from program import Run, lockstep, train


@pytest.mark.parametrize("limit", ["training.time_limit", "the end of the allocation"])
def test_a_run_stops_before_its_time_is_up(tmp_path, limit):
    job, run = faults.endless_job(tmp_path, every="1h"), Run(tmp_path / "run")
    if limit == "training.time_limit":
        options = {"ranks": 2, "settings": {limit: "200ms"}}
    else:  # Slurm's own tests are in test_slurm.py; here its squeue has a stand-in
        (tmp_path / "squeue").write_text("#!/bin/sh\necho 0:01\n")
        (tmp_path / "squeue").chmod(0o755)
        options = {"env": {"SLURM_JOB_ID": "1", "PATH": str(tmp_path)}}
    result = lockstep("train", job, "--out", run.folder, **options).expect(75)
    assert f"stopping, as {limit} is near" in result.stderr
    assert run.summary["status"] == "interrupted"
    assert list(run.checkpoints) == [run.summary["steps"]]


def test_a_distant_end_of_the_allocation_changes_nothing(tmp_path):
    env = {"SLURM_JOB_ID": "1", "SLURM_JOB_END_TIME": str(int(time.time()) + 10**5)}
    assert train(jobs.classifier(tmp_path), tmp_path / "run", env=env).summary["steps"] == 9


@pytest.mark.parametrize(("most", "status"), [(3, 1), (4, 0)])
def test_a_long_run_of_skips_ends_the_job(tmp_path, most, status):
    targets = np.ones((10, 1))
    targets[[0, 1, 3, 4, 5, 7, 8]] = 3e38
    job = jobs.regression(
        tmp_path,
        np.ones((10, 2)),
        targets,
        [{"op": "dense", "in": "x", "units": 1, "name": "y"}],
        training={"minibatch": 1, "epochs": 1, "on_non_finite": "skip", "max_skips": most},
    )
    result = lockstep("train", job, "--out", tmp_path / "run", ranks=2 if status else None)
    assert ("3 steps in a row were skipped" in result.expect(status).stderr) == bool(status)
    assert "(1 so far): it starts at 'loss' (squared_error)" in result.stderr


CULPRITS = {
    "forward": ("log", -1, "the loss is not finite: it starts at 'odd' (log)"),
    "backward": ("sqrt", 0, "statistic is not finite: it starts at 'odd' (sqrt)"),
    "data": ("tanh", np.nan, "the loss is not finite: it starts at 'scaled' (dense)"),
}


@pytest.mark.parametrize(
    ("case", "ranks", "settings"),
    [
        ("forward", 2, {"device": "strict"}),
        ("backward", None, {"distributed.strategy": "block_momentum", "distributed.block": 2}),
        ("data", None, {"distributed.strategy": "quantized"}),
    ],
)
def test_the_first_op_with_a_non_finite_value_is_named(tmp_path, case, ranks, settings):
    op, poison, says = CULPRITS[case]
    inputs = np.ones((8, 1))
    inputs[6] = poison
    layers = [
        {"op": "dense", "in": "x", "units": 1, "name": "scaled", "bias": False},
        {"op": "multiply", "in": ["scaled", "scaled"]},
        {"op": "multiply", "in": ["multiply_1", "x"]},
        {"op": op, "name": "odd"},
        {"op": "dense", "units": 1, "name": "y"},
    ]
    job = jobs.regression(
        tmp_path,
        inputs,
        np.ones((8, 1)),
        layers,
        learner={"type": "sgd", "rate": 1e-6},
        training={"minibatch": 4, "epochs": 2},
        distributed={"workers": 4},
    )
    result = lockstep("train", job, "--out", tmp_path / "run", ranks=ranks, settings=settings)
    assert f"{says}, in the samples of worker 2;" in result.error(1)


def test_an_overflowed_parameter_reaches_no_checkpoint(tmp_path):
    job = jobs.regression(
        tmp_path,
        np.full((4, 1), 1e10),
        np.zeros((4, 1)),
        [{"op": "dense", "in": "x", "units": 1, "name": "y"}],
        learner={"type": "sgd", "rate": [0, 1e30]},
        training={"minibatch": 4, "epochs": 2},
        checkpoint={"every": 1},
    )
    assert "'y.weight' overflow" in lockstep("train", job, "--out", tmp_path / "run").error(1)
    assert list(Run(tmp_path / "run").checkpoints) == [1]


def test_a_full_disk_ends_the_run_and_leaves_the_last_checkpoint(tmp_path):
    job = faults.endless_job(tmp_path)
    run = train(job, tmp_path / "run", settings={"training.steps": 3, "checkpoint.every": "1h"})
    sound = run.checkpoints[3].read_bytes()
    (run.folder / "checkpoints" / "step-000000005.safetensors.partial").symlink_to("/dev/full")
    result = lockstep("train", job, "--out", run.folder, ranks=2)
    assert "step-000000005.safetensors: No space left on device" in result.error(1)
    assert run.summary["status"] == "failed"
    assert [path.read_bytes() for path in (run.folder / "checkpoints").iterdir()] == [sound]
