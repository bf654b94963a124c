"""Faults in the middle of a run: numbers that overflow, and a rank that stops."""

import re

import numpy as np
import pytest

import jobs
from program import FIND_LEAKS, Launch, Run, lockstep, survivors, train

LAYERS = [
    {"op": "dense", "in": "x", "units": 5},
    {"op": "batch_norm"},
    {"op": "dense", "units": 1, "name": "y"},
]
MINIBATCH = 12
RANDOM = np.random.default_rng(4)
INPUTS, TARGETS = RANDOM.normal(size=(5 * MINIBATCH, 3)), RANDOM.normal(size=(5 * MINIBATCH, 1))
THIRD_MINIBATCH = range(2 * MINIBATCH, 3 * MINIBATCH)


def write_job(folder, inputs, targets, learner="adam", **training):
    return jobs.regression(
        folder,
        inputs,
        targets,
        LAYERS,
        learner=jobs.LEARNERS[learner],
        training={"minibatch": MINIBATCH, "epochs": 1} | training,
        distributed={"workers": 3},
        checkpoint={"every": 1},
    )


def overflowing_targets():
    """Finite, but float32 cannot double the one that the last worker meets in step 3."""
    targets = TARGETS.copy()
    targets[THIRD_MINIBATCH[-1]] = 3e38
    return targets


@pytest.mark.parametrize("ranks", [None, 4])
def test_a_non_finite_step_stops_the_run(tmp_path, ranks):
    job, run = write_job(tmp_path, INPUTS, overflowing_targets()), Run(tmp_path / "run")
    message = lockstep("train", job, "--out", run.folder, ranks=ranks, env=FIND_LEAKS).error(1)
    assert re.search(r"step 3\b", message), message
    assert (run.summary["status"], run.summary["steps"]) == ("failed", 2)
    assert max(run.checkpoints) == 2
    assert not run.model.exists()


@pytest.mark.parametrize(
    ("learner", "ranks", "settings"),
    [
        ("sgd", None, {}),
        ("momentum", 2, {}),
        ("adam", 4, {}),
        ("adam", 3, {"device": "strict", "distributed.fan_in": 2}),
    ],
    ids=str,
)
def test_a_skipped_step_changes_nothing(tmp_path, learner, ranks, settings):
    job = write_job(tmp_path, INPUTS, overflowing_targets(), learner, on_non_finite="skip")
    run = train(job, tmp_path / "run", ranks=ranks, settings=settings, env=FIND_LEAKS)
    others = (np.delete(array, THIRD_MINIBATCH, axis=0) for array in (INPUTS, TARGETS))
    expected = train(write_job(tmp_path / "without", *others, learner), tmp_path / "expected")
    assert run.digest == expected.digest
    assert run.summary["train"]["loss"] == expected.summary["train"]["loss"]
    assert [line["step"] for line in run.metrics] == [1, 2, 3, 4, 5]


def test_a_skip_survives_a_resume(tmp_path):
    job = write_job(tmp_path, INPUTS, overflowing_targets(), on_non_finite="skip")
    train(job, tmp_path / "run", settings={"training.steps": 3})
    run = train(job, tmp_path / "run", ranks=2, settings={"training.steps": 5})
    assert run.summary["resumed_from_step"] == 3
    assert run.digest == train(job, tmp_path / "unbroken").digest


STALLS = {
    "the-first-rank": (3, [0], {}),
    "behind-another-stage": (4, [3], {"fan_in": 2}),
    "in-a-collective": (3, [2], {"summation": "native"}),
    "several": (6, [0, 1, 3], {}),
}


@pytest.mark.parametrize("case", STALLS)
def test_stopped_ranks_are_named_and_end_the_job(tmp_path, case):
    ranks, stopped, distributed = STALLS[case]
    job = jobs.classifier(
        tmp_path,
        training={"minibatch": 24, "steps": 10**8},
        distributed={"workers": 6, "timeout": "5s"} | distributed,
        checkpoint={"every": 20},
    )
    run = Run(tmp_path / "run")
    usual_grace = {"OMPI_MCA_odls_base_sigkill_timeout": "1"}  # time for others to speak too
    with Launch("train", job, "--out", run.folder, ranks=ranks, env=usual_grace) as launch:
        launch.wait_until(lambda: run.checkpoints)
        processes = [launch.rank(rank) for rank in range(ranks)]
        for rank in stopped:
            processes[rank].suspend()
        result = launch.finish()  # which gives up long before the default deadline of 300 s
    named = re.search("no answer from (.*): dead, stopped or cut off", result.error(1))[1]
    assert re.findall(r"rank (\d+) on host", named) == list(map(str, stopped))
    assert not survivors(processes)
    step = max(run.checkpoints)
    resumed = train(job, run.folder, settings={"training.steps": step + 1})
    assert resumed.summary["resumed_from_step"] == step
