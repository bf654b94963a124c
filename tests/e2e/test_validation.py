"""Validation while training: its scores, and what they decide."""

import numpy as np
import pytest

import jobs
from program import evaluate, lockstep, train

PLATEAU = {"after": 2, "factor": 0.5, "min_rate": 0.01}
RATE, PATIENCE = 0.03, 7


@pytest.fixture
def job(tmp_path):
    """It soon overfits. It validates on its test data, so that `eval` can check the scores."""
    job = jobs.load(
        jobs.classifier(
            tmp_path,
            train=jobs.samples(40),
            learner={"type": "adam", "rate": RATE},
            training={"minibatch": 9, "epochs": 30},
            distributed={"workers": 3},
        )
    )
    job["data"]["validation"] = job["data"]["test"]
    return jobs.save(tmp_path, job)


def validations(run):
    return {line["step"]: line["validation"] for line in run.metrics if "validation" in line}


@pytest.mark.parametrize(
    ("period", "steps"),
    [
        (None, [5, 10, 12]),
        ({"every": 0.5}, [3, 5, 8, 10, 12]),
        ({"every": 4, "unit": "steps"}, [4, 8, 12]),
        ({"every": 30, "unit": "samples"}, [4, 8, 12]),
    ],
    ids=str,
)
def test_when_it_validates(job, tmp_path, period, steps):
    run = train(job, tmp_path / "run", settings={"training.steps": 12, "validation": period})
    assert list(validations(run)) == steps
    assert validations(run)[12] == run.summary["test"] == evaluate(job, run.model)


@pytest.mark.parametrize("distributed", [{}, {"strategy": "block_momentum", "block": 3}], ids=str)
def test_watching_changes_nothing(job, tmp_path, distributed):
    settings = {"training.steps": 9, "distributed": {"workers": 3} | distributed}
    often = {"validation": {"every": 1, "unit": "steps"}}
    watched = train(job, tmp_path / "watched", settings=settings | often)
    short = settings | {"data.validation": None, "training.steps": 7}
    assert train(job, tmp_path / "run", settings=short).summary["test"] == validations(watched)[7]
    plain = train(job, tmp_path / "run", settings=short | {"training.steps": 9})
    assert (plain.digest, plain.history) == (watched.digest, watched.history)


@pytest.mark.parametrize(
    "distributed",
    [{}, {"strategy": "quantized", "bits": 2}, {"strategy": "block_momentum", "block": 3}],
    ids=lambda distributed: distributed.get("strategy", "all_reduce"),
)
def test_plateau_early_end_and_best_model_on_any_ranks(job, tmp_path, distributed):
    validation = {"every": 2, "unit": "steps", "keep_best": True, "stop_after": PATIENCE}
    settings = {
        "validation": validation | {"reduce_rate": PLATEAU},
        "distributed": {"workers": 3} | distributed,
    }
    run = train(job, tmp_path / "alone", settings=settings)

    best, best_step, stale, rate = np.inf, 0, 0, RATE
    for line in run.metrics:
        assert stale < PATIENCE
        assert line["rate"] == pytest.approx(rate, rel=1e-12)
        if "validation" in line and line["validation"]["loss"] < best:
            best, best_step, stale = line["validation"]["loss"], line["step"], 0
        elif "validation" in line:
            stale += 1
            rate = max(rate / 2, 0.01) if stale % 2 == 0 else rate
    assert (stale, rate) == (PATIENCE, 0.01)
    assert run.summary["ended_early"]
    assert run.summary["validation"]["best_step"] == best_step
    assert run.summary["validation"]["best"] == run.summary["test"]["loss"] == best

    # The first start ends inside a period, so it has a validation that the run above had not.
    train(job, tmp_path / "resumed", ranks=2, settings=settings | {"training.steps": best_step + 3})
    for ranks in 4, None:  # the last starts after the end
        resumed = train(job, tmp_path / "resumed", ranks=ranks, settings=settings)
        assert (resumed.digest, resumed.history) == (run.digest, run.history)
        assert resumed.summary["validation"] == run.summary["validation"]


@pytest.mark.parametrize(
    ("judging", "choose"),
    [
        ({"watch": "metric"}, lambda scores: min(scores, key=lambda step: scores[step]["metric"])),
        ({"goal": "max"}, lambda scores: max(scores, key=lambda step: scores[step]["loss"])),
        ({"min_change": 100}, min),
        ({"every": 100}, max),
    ],
    ids=["metric", "max", "min-change", "only-at-the-end"],
)
def test_which_model_is_best(job, tmp_path, judging, choose):
    settings = {"training.epochs": 8, "validation": {"keep_best": True} | judging}
    run = train(job, tmp_path / "run", settings=settings)
    step = choose(validations(run))
    assert run.summary["validation"]["best_step"] == step
    until_then = {"training.steps": step, "data.validation": None}
    assert run.digest == train(job, tmp_path / "plain", settings=until_then).digest


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"validation.watch": "metrik"}, "did you mean 'metric'"),
        ({"validation.keep_best": True, "data.validation": None}, "needs 'data.validation'"),
        ({"validation.reduce_rate.factor": 0.5}, "needs 'after'"),
    ],
)
def test_mistakes(job, tmp_path, settings, says):
    assert says in lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()
