"""Mixed precision."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import jobs
import sequence_jobs
from program import evaluate, lockstep, train

LAYERS = [
    {"op": "conv", "in": "image", "filters": 8, "kernel": 3, "bias": False, "name": "stem"},
    {"op": "batch_norm", "activation": "relu", "name": "norm"},
    {"op": "max_pool", "window": 2},
    {"op": "conv", "filters": 9, "kernel": 3, "pad": 1, "activation": "relu", "name": "conv"},
    {"op": "dense", "units": 21, "activation": "relu", "name": "hidden"},
    jobs.SCORES | {"bias": False},
]


def to_bfloat16(x):
    return x.float().bfloat16().to(x.dtype)


def gradients_of(tensors, arrays, rounded):
    """Of the summed loss, in float64, with the roundings that docs/training.md lists."""

    def value(x):
        return x + (rounded(x) - x).detach()

    def gradient(x):
        x.register_hook(rounded)
        return x

    def both(x):
        return gradient(value(x))

    p = {k: torch.tensor(v).double().requires_grad_() for k, v in tensors.items()}
    x = rounded(torch.tensor(arrays["image"]).double())
    x = both(functional.conv2d(x, both(p["stem.weight"])))
    x = both(functional.batch_norm(x, None, None, p["norm.weight"], p["norm.bias"], training=True))
    x = both(functional.max_pool2d(x, 2).relu())
    x = functional.conv2d(x, both(p["conv.weight"]), value(p["conv.bias"]), padding=1)
    x = both(x.relu()).flatten(1)
    x = both(functional.linear(x, value(p["hidden.weight"]), value(p["hidden.bias"])).relu())
    scores = gradient(functional.linear(x, value(p["scores.weight"])))
    functional.cross_entropy(scores, torch.tensor(arrays["label"]), reduction="sum").backward()
    return {name: x.grad.numpy() for name, x in p.items() if x.grad is not None}


def test_it_rounds_where_the_manual_says(tmp_path):
    """A sum in another order may round a few values the other way, but no more."""
    arrays, rate = jobs.samples(16), 1024  # so large that the change keeps the gradient's digits
    job = jobs.classifier(
        tmp_path,
        LAYERS,
        train=arrays,
        precision="bfloat16",
        learner={"type": "sgd", "rate": rate},
        training={"minibatch": 16, "steps": 1},
        distributed={"workers": 1},
    )
    before = train(job, tmp_path / "start", settings={"training.steps": 0}).tensors
    after = train(job, tmp_path / "run").tensors
    exact = gradients_of(before, arrays, lambda x: x)
    expected = gradients_of(before, arrays, to_bfloat16)
    assert len(expected) == 8
    for name, gradient in expected.items():
        assert after[name].dtype == np.float32
        got = (before[name] - after[name]) * 16 / rate
        assert np.linalg.norm(got - gradient) < np.linalg.norm(exact[name] - gradient) / 5, name


@pytest.mark.parametrize("kind", ["images", "sequences"])
def test_the_bits_are_the_same_on_any_ranks_after_a_resume_and_for_any_metric(tmp_path, kind):
    job = (
        jobs.classifier(tmp_path, jobs.CONVNET, precision="bfloat16")
        if kind == "images"
        else sequence_jobs.tagger(tmp_path, sequence_jobs.EVERYTHING, precision="bfloat16")
    )
    whole = train(job, tmp_path / "whole", settings={"threads": 1})
    train(job, tmp_path / "resumed", settings={"training.steps": 4, "threads": 3, "metric": []})
    resumed = train(job, tmp_path / "resumed", ranks=2, settings={"device": "strict"})
    assert resumed.summary["resumed_from_step"] == 4
    assert (resumed.digest, resumed.history) == (whole.digest, whole.history)
    assert resumed.result.stderr.count("no faster") <= 1
    assert evaluate(job, whole.folder)["loss"] == whole.summary["test"]["loss"]

    plain = train(job, tmp_path / "plain", settings={"precision": "float32"})
    assert plain.digest != whole.digest
    assert whole.summary["test"]["loss"] == pytest.approx(plain.summary["test"]["loss"], rel=0.02)


def test_a_run_changes_its_precision_only_on_request_and_says_if_that_gains_nothing(tmp_path):
    job = jobs.classifier(tmp_path)
    run = train(job, tmp_path / "run", settings={"training.epochs": 1})
    assert "no faster" not in run.result.stderr
    arguments = ("train", job, "--out", run.folder)
    options = {"settings": {"precision": "bfloat16"}, "env": {"LOCKSTEP_CPU_ISA": "baseline"}}
    assert (
        "precision was 'float32' and is now 'bfloat16'" in lockstep(*arguments, **options).error()
    )
    changed = lockstep(*arguments, "--allow-changes", **options).expect(0)
    assert changed.stderr.count("no faster than float32") == 1
    assert "start anew" not in changed.stderr
    assert (run.summary["resumed_from_step"], run.summary["steps"]) == (3, 9)
