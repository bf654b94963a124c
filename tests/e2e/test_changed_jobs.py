"""Going on with a job that has changed."""

import numpy as np
import pytest

import faults
import jobs
from program import lockstep, train


def go_on(job, run, settings, **options):
    arguments = ("train", job, "--out", run.folder, "--allow-changes")
    return lockstep(*arguments, settings=settings, **options)


def test_changes_are_all_named_and_then_recorded_for_good(tmp_path):
    job = jobs.classifier(tmp_path, learner={"type": "momentum", "rate": 0.1})
    run = train(job, tmp_path / "run", settings={"training.epochs": 1})
    changed = {"learner.rate": 0.01, "training.max_skips": 7, "data.shuffle": False}
    said = ["data.shuffle was true and is now false", "learner.rate was 0.1 and is now 0.01"]
    message = lockstep("train", job, "--out", run.folder, settings=changed).error()
    assert all(words in message for words in [*said, "--allow-changes"]), message

    go_on(job, run, changed, ranks=2).expect(0)
    train(job, run.folder, settings=changed | {"training.epochs": 4})
    recorded = run.summary["changes"]
    assert [change["after_step"] for change in recorded] == [3, 3]
    assert all(words in change["change"] for words, change in zip(said, recorded, strict=True))


def test_a_changed_rate_keeps_the_learners_state(tmp_path):
    job = jobs.classifier(tmp_path, learner={"type": "adam", "rate": 0.1})
    run = train(job, tmp_path / "run", settings={"training.epochs": 1})
    go_on(job, run, {"learner.rate": 0.01}).expect(0)
    planned = train(job, tmp_path / "planned", settings={"learner.rate": [0.1, 0.01]})
    assert run.digest == planned.digest


@pytest.mark.parametrize(
    "change",
    [
        {"distributed.workers": 3},
        {"distributed.strategy": "all_reduce", "distributed.block": None, "distributed.bits": None},
        {"learner.type": "momentum", "distributed.block": 3},
    ],
    ids=["workers", "strategy", "learner"],
)
def test_state_that_starts_anew_starts_from_the_trained_model(tmp_path, change):
    """At a rate of 0, going on must leave the parameters as they are."""
    job = jobs.classifier(
        tmp_path,
        learner={"type": "adam", "rate": 0.01},
        distributed={"workers": 2} | faults.STRATEGIES["block_momentum"],
    )
    run = train(job, tmp_path / "run", settings={"training.epochs": 1})
    trained = run.tensors
    assert "start anew" in go_on(job, run, change | {"learner.rate": 0}).expect(0).stderr
    assert run.summary["steps"] == 9
    for name, values in run.tensors.items():
        np.testing.assert_array_equal(values, trained[name])


def test_the_epochs_end_where_they_should_after_a_change_of_size(tmp_path):
    job = jobs.classifier(tmp_path, training={"minibatch": 24, "epochs": 2})
    run = train(job, tmp_path / "run", settings={"training.steps": 1})
    go_on(job, run, {"training.minibatch": 16, "training.steps": 2}).expect(0)
    train(job, run.folder, settings={"training.minibatch": 16})
    assert [line["epoch"] for line in run.metrics] == [1] * 4 + [2] * 5  # 24 + 3 x 16, and 72 / 16

    run = train(job, tmp_path / "shrunk", settings={"training.steps": 2})
    jobs.npy_sources(tmp_path, "train", jobs.samples(30))
    go_on(job, run, {}).expect(0)
    assert [line["epoch"] for line in run.metrics] == [1, 1, 2, 2]


def test_a_model_that_no_longer_fits_is_still_refused(tmp_path):
    job = jobs.classifier(tmp_path)
    run = train(job, tmp_path / "run")
    before = run.digest
    assert "'model/dense_0.weight' is" in go_on(job, run, {"model.layers.0.units": 5}).error()
    assert run.digest == before
