"""Schedules for the rate and the minibatch, read back from metrics.jsonl."""

import math

import numpy as np
import pytest

import jobs
from program import lockstep, train

COUNT, MINIBATCH, STEPS = 40, 8, 20  # 5 steps an epoch


def cosine(share):
    return (1 + math.cos(math.pi * min(1, share))) / 2


# The rate, and its value after so many steps.
RATES = [
    ([0.03, 0.02, 0.01], lambda t: [0.03, 0.02, 0.01, 0.01][t // 5]),
    ({"type": "constant", "value": 0.1, "warmup": 2}, lambda t: 0.01 * min(t, 10)),
    (
        {"type": "constant", "value": 0.1, "warmup": 4, "warmup_from": 0.02, "unit": "steps"},
        lambda t: 0.02 + 0.02 * min(t, 4),
    ),
    (
        {"type": "piecewise", "values": [0.3, 0.1, 0.2], "at": [20, 64], "unit": "samples"},
        lambda t: 0.3 if t < 3 else 0.1 if t < 8 else 0.2,
    ),
    ({"type": "steps", "value": 0.1, "every": 0.2, "factor": 0.5}, lambda t: 0.1 / 2**t),
    ({"type": "steps", "value": 0.1, "at": [1, 3]}, lambda t: 0.1 / 10 ** ((t >= 5) + (t >= 15))),
    (
        {"type": "steps", "value": 0.01, "every": 3, "unit": "steps", "factor": 2, "final": 0.05},
        lambda t: min(0.05, 0.01 * 2 ** (t // 3)),
    ),
    ({"type": "linear", "value": 0.2}, lambda t: 0.2 - 0.01 * t),
    (
        {"type": "linear", "value": 0.2, "final": 0.1, "length": 80, "unit": "samples"},
        lambda t: 0.2 - 0.01 * min(t, 10),
    ),
    ({"type": "cosine", "value": 0.1, "length": 3}, lambda t: 0.1 * cosine(t / 15)),
    (
        {"type": "cosine", "value": 0.1, "final": 0.02, "warmup": 4, "unit": "steps"},
        lambda t: 0.025 * t if t < 4 else 0.02 + 0.08 * cosine((t - 4) / 16),
    ),
]


@pytest.fixture
def job(tmp_path):
    training = {"minibatch": MINIBATCH, "epochs": 4}
    return jobs.classifier(tmp_path, train=jobs.samples(COUNT), training=training)


def test_rates(tmp_path):
    names = [f"layer{i}" for i in range(len(RATES))]
    layers = [{"op": "dense", "units": 3, "activation": "tanh", "name": name} for name in names]
    layers[0]["in"] = "image"
    learners = [
        {"type": "sgd", "rate": rate, "parameters": f"{name}.*"}
        for name, (rate, _) in zip(names, RATES, strict=True)
    ]
    training = {"minibatch": MINIBATCH, "epochs": 4}
    job = jobs.classifier(
        tmp_path, [*layers, jobs.SCORES], jobs.samples(COUNT), learner=learners, training=training
    )
    run = train(job, tmp_path / "run")
    for index, (rate, expected) in enumerate(RATES):
        rates = [line["rates"][index] for line in run.metrics]
        np.testing.assert_allclose(
            rates, list(map(expected, range(STEPS))), 1e-12, 0, False, str(rate)
        )
    assert train(run.folder / "job.yaml", tmp_path / "again").digest == run.digest


@pytest.mark.parametrize(
    ("training", "sizes"),
    [
        ({"minibatch": [30, 15, 99], "epochs": 4}, [30, 10, 15, 15, 10, 40, 40]),
        ({"minibatch": [30, 15], "steps": 7}, [30, 10, 15, 15, 10, 15, 15]),
        (
            {
                "minibatch": {"type": "steps", "value": 3, "factor": 2, "every": 2, "final": 20}
                | {"unit": "steps"},
                "epochs": 3,
            },
            [3, 3, 6, 6, 12, 10, 20, 20, 20, 20],
        ),
        (
            {"minibatch": {"type": "linear", "value": 2, "final": 12, "unit": "steps"}, "steps": 5},
            [2, 4, 6, 8, 10],
        ),
    ],
    ids=["by-epoch", "ends-inside-an-epoch", "doubling", "linear"],
)
def test_minibatches(job, tmp_path, training, sizes):
    run = train(job, tmp_path / "run", settings={"training": training})
    assert [line["minibatch"] for line in run.metrics] == sizes


def test_a_curve_over_the_whole_training_cannot_be_stretched(job, tmp_path):
    curve = {"learner.rate": {"type": "cosine", "value": 0.01}}
    train(job, tmp_path / "run", settings=curve)
    longer = curve | {"training.epochs": 6}
    refused = lockstep("train", job, "--out", tmp_path / "run", settings=longer)
    assert "learner.rate.length" in refused.error()
    longer["learner.rate.length"] = 4
    assert train(job, tmp_path / "run", settings=longer).summary["resumed_from_step"] == STEPS


def rate(**curve):
    return {"learner.rate": {"value": 0.1} | curve}


SGD = {"type": "sgd"}


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (rate(type="cosin"), "did you mean 'cosine'"),
        (rate(type="cosine", value=-1), "a number, 0 or more"),
        (rate(type="cosine", warmup=100), "warms up for 100 epochs, but training ends after 4"),
        (rate(type="cosine", warmup=2, length=2), "includes the warm-up"),
        (rate(type="steps"), "either 'every' or 'at'"),
        (rate(type="steps", at=[3, 2]), "must rise"),
        (rate(type="steps", every=1, final=0.5), "leads away"),
        ({"learner.rate": {"type": "piecewise", "values": [1], "at": [1]}}, "one value more"),
        ({"learner.momentum": [0.9, 1]}, "not including, 1"),
        ({"learner.momentum": {"type": "steps", "value": 0.5, "factor": 2, "at": 1}}, "below 1"),
        ({"learner.momentum": 0.5, "learner.momentum_time_constant": 9}, "has both"),
        ({"training.minibatch": [8, 0]}, "1 or more"),
        ({"training.minibatch": {"type": "linear", "value": 1}}, "needs 'final'"),
        (
            {"training.minibatch": {"type": "linear", "value": 1, "final": 9, "unit": "steps"}},
            "needs a 'length'",
        ),
        ({"learner": []}, "from 1 to 16"),
        ({"learner": [SGD, SGD | {"parameters": "*.bias"}]}, "learners 0 and 1 both take"),
        ({"learner.parameters": "scores.wieght"}, "did you mean 'scores.weight'"),
        ({"learner.except": "*"}, "no learner takes any"),
        ({"learner": {"type": "custom", "name": "mine"}}, "'mine' has no rule"),
        ({"learner": {"type": "rmsprop_cntk", "increase": 1}}, "above 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes(job, tmp_path, settings, says):
    assert says in lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()
