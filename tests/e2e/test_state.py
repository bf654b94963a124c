"""What ops keep between steps: assignments, statistics of the data, and CNTK's batch norm."""

import math

import numpy as np
import pytest
import torch

import jobs
import sequence_jobs
from program import lockstep, train

COUNT, MINIBATCH, WORKERS = 31, 12, 3


def data(shape=(4,)):
    random = np.random.default_rng(0)
    return random.normal(1, 2, size=(COUNT, *shape)), random.normal(size=(COUNT, math.prod(shape)))


def job_of(folder, x, targets, layers, **changes):
    settings = {
        "precision": "float64",
        "training": {"minibatch": MINIBATCH, "epochs": 2},
        "distributed": {"workers": WORKERS},
    }
    return jobs.regression(folder, x, targets, layers, **settings | changes)


def parts_of_each_step(epochs=2):
    rows = np.arange(COUNT)
    steps = [rows[first : first + MINIBATCH] for first in range(0, COUNT, MINIBATCH)]
    return [np.array_split(step, WORKERS) for step in steps] * epochs


MEMORY = [
    {"op": "parameter", "shape": [4], "init": 1, "trainable": False, "name": "memory"},
    {"op": "unpack_batch", "in": "x"},
    {"op": "reduce_mean", "axes": 0, "name": "seen"},
    {"op": "multiply", "in": ["memory", 0.5]},
    {"op": "add", "in": ["multiply_3", "seen"], "name": "next"},
    {"op": "assign", "in": ["memory", "next"], "name": "assigned"},
]


def test_assign_keeps_the_first_workers_value_of_accepted_steps(tmp_path):
    x, targets = data()
    targets[MINIBATCH + 9] = np.nan
    layers = [
        *MEMORY,
        {"op": "dense", "in": "x", "units": 4, "name": "linear"},
        {"op": "add", "in": ["linear", "assigned"], "name": "y"},
    ]
    training = {"minibatch": MINIBATCH, "epochs": 2, "on_non_finite": "skip"}
    job = job_of(tmp_path, x, targets, layers, training=training, device="strict")
    memory = np.ones(4)
    for parts in parts_of_each_step():
        if np.isfinite(targets[np.concatenate(parts)]).all():
            memory = memory / 2 + x[parts[0]].mean(0)
    np.testing.assert_allclose(train(job, tmp_path / "run").tensors["memory"], memory, rtol=1e-14)


def test_a_learner_and_an_assignment_cannot_share_a_parameter(tmp_path):
    layers = [MEMORY[0] | {"trainable": True}, *MEMORY[1:]]
    layers.append({"op": "add", "in": ["x", "assigned"], "name": "y"})
    result = lockstep("train", job_of(tmp_path, *data(), layers), "--out", tmp_path / "run")
    assert "would change 'memory'; give it trainable: false" in result.error()


STANDARD = [
    {"op": "standardize", "in": "x", "name": "first"},
    {"op": "tanh"},
    {"op": "standardize", "name": "second"},
    {"op": "dense", "units": 4, "name": "linear"},
]


def test_statistics_and_assignments_keep_their_bits_on_any_ranks_and_after_a_resume(tmp_path):
    x, targets = data()
    x[:, 1] += 1e9
    x[:, 2] = 7
    layers = [*MEMORY, *STANDARD, {"op": "tanh", "in": "assigned", "name": "bounded"}]
    layers.append({"op": "add", "in": ["linear", "bounded"], "name": "y"})
    job = job_of(tmp_path, x, targets, layers, shuffle=True)
    whole = train(job, tmp_path / "whole")
    for name in ("first", "second"):
        mean, inverse = x.mean(0), np.maximum(x.var(0), 1e-10) ** -0.5
        tensors = {key.removeprefix(f"{name}."): value for key, value in whole.tensors.items()}
        np.testing.assert_allclose(tensors["mean.value"], mean, rtol=1e-14, atol=1e-14)
        np.testing.assert_allclose(tensors["inverse_deviation.value"], inverse, rtol=1e-12)
        assert tensors["mean.count"] == tensors["inverse_deviation.count"] == COUNT
        x = np.tanh((x - tensors["mean.value"]) * inverse)

    begun = train(job, tmp_path / "parts", ranks=2, settings={"training.steps": 2})
    resumed = train(job, tmp_path / "parts", ranks=3)
    assert begun.result.stderr.count("from the training data") == 2
    assert "from the training data" not in resumed.result.stderr
    assert resumed.summary["resumed_from_step"] == 2
    assert resumed.digest == whole.digest


def test_statistics_count_each_token_of_truncated_sequences_once(tmp_path):
    sentences = sequence_jobs.ragged(38)
    layers = [{"op": "standardize", "in": "x", "name": "s"}, {"op": "rnn", "units": 3}]
    layers.append(sequence_jobs.SCORES)
    job = sequence_jobs.tagger(tmp_path, layers, sentences, {"truncate": 3}, device="strict")
    tensors = train(job, tmp_path / "run").tensors
    x = np.concatenate([sentence["x"] for sentence in sentences])
    assert tensors["s.mean.count"] == len(x)
    np.testing.assert_allclose(tensors["s.mean.value"], x.mean(0), atol=1e-7)
    np.testing.assert_allclose(tensors["s.inverse_deviation.value"], 1 / x.std(0), rtol=1e-6)


def test_a_statistic_that_is_not_finite_is_named(tmp_path):
    x, targets = data()
    x[20, 3] = np.inf
    layers = [STANDARD[0], STANDARD[-1] | {"name": "y"}]
    result = lockstep("train", job_of(tmp_path, x, targets, layers), "--out", tmp_path / "run")
    assert "element 3 of 'first.mean' is not finite" in result.error(1)


NORMS = [
    {"time_constant": 20},
    {"time_constant": 0, "spatial": False},
    {"time_constant": "cumulative", "blend_time_constant": 6},
    {"time_constant": 30, "blend_time_constant": 9, "spatial": False},
    {"time_constant": "infinite", "blend_time_constant": "infinite"},
    {"momentum": 0.3, "blend_time_constant": 5},
    {"frozen": True},
]


class Norm:
    """CNTK's batch normalisation of [samples, 2, 3], as docs/state.md gives it for workers."""

    def __init__(self, options):
        self.options = options
        self.axes = (0, 2) if options.get("spatial", True) else (0,)
        ones = torch.ones(2, 1 if self.axes == (0, 2) else 3, dtype=torch.float64)
        self.weight, self.bias = ones.clone().requires_grad_(), (0 * ones).requires_grad_()
        self.running_mean, self.running_var, self.running_count = 0 * ones, ones, 0
        self.blend = options.get("blend_time_constant", 0)

    def updated(self, parts):
        n, constant = sum(map(len, parts)), self.options.get("time_constant")
        if constant is None:
            rate = self.options["momentum"]
        elif constant == 0 or self.running_count == 0:
            rate = 1
        elif constant == "cumulative":
            rate = n / (n + self.running_count)
        else:
            rate = 0 if constant == "infinite" else 1 - math.exp(-n / constant)
        means = sum(len(x) * x.mean(self.axes, True)[0] for x in parts) / n
        variances = sum(len(x) * x.var(self.axes, True, keepdim=True)[0] for x in parts) / n
        return (
            self.running_mean.lerp(means.detach(), rate),
            self.running_var.lerp(variances.detach(), rate),
        )

    def __call__(self, x):
        if self.options.get("frozen"):
            share, (mean, variance) = 1, (self.running_mean, self.running_var)
        else:
            share = 1 if self.blend == "infinite" else self.blend / (self.blend + len(x))
            share, (mean, variance) = share * (self.running_count > 0), self.updated([x])
        own = x.var(self.axes, False, keepdim=True)
        inverse = share * (variance + 1e-5).rsqrt() + (1 - share) * (own + 1e-5).rsqrt()
        mean = share * mean + (1 - share) * x.mean(self.axes, True)
        return (x - mean) * inverse * self.weight + self.bias

    def follow(self, parts):
        if not self.options.get("frozen"):
            self.running_mean, self.running_var = self.updated(parts)
            if self.blend != "infinite" or not self.running_count:
                self.running_count += sum(map(len, parts))


def test_batch_norm_follows_cntks_rules(tmp_path):
    x, targets = data((6,))
    names = [f"norm{i}" for i in range(len(NORMS))]
    layers = [
        {"op": "parameter", "shape": [6], "init": 1, "name": "gain"},
        {"op": "multiply", "in": ["x", "gain"]},
        {"op": "reshape", "shape": [2, 3], "name": "image"},
        *(
            {"op": "batch_norm", "in": "image", "name": n} | o
            for n, o in zip(names, NORMS, strict=True)
        ),
        {"op": "add", "in": names},
        {"op": "reshape", "shape": [6], "name": "y"},
    ]
    learner = {"type": "sgd", "rate": 0.005}
    run = train(job_of(tmp_path, x, targets, layers, learner=learner), tmp_path / "run")

    norms, gain = list(map(Norm, NORMS)), torch.ones(6, dtype=torch.float64, requires_grad=True)
    trained = [gain] + [p for norm in norms for p in (norm.weight, norm.bias)]
    optimizer = torch.optim.SGD(trained, learner["rate"])
    for parts, line in zip(parts_of_each_step(), run.metrics, strict=True):
        images = [(torch.tensor(x[rows]) * gain).reshape(-1, 2, 3) for rows in parts]
        y = torch.cat([sum(norm(image) for norm in norms) for image in images]).flatten(1)
        loss = (y - torch.tensor(targets[np.concatenate(parts)])).square().sum(1).mean()
        assert line["loss"] == pytest.approx(loss.item(), rel=1e-7)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for norm in norms:
            norm.follow(images)
    np.testing.assert_allclose(run.tensors["gain"], gain.detach(), atol=1e-12)
    for key, got in run.tensors.items():
        if key != "gain":
            name, role = key.split(".")
            want = torch.as_tensor(getattr(norms[names.index(name)], role)).detach()
            np.testing.assert_allclose(got.ravel(), want.ravel(), atol=1e-12, err_msg=key)
