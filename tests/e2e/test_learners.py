"""Each learner and option follows an independent version for 100 steps, in float64."""

import fnmatch

import numpy as np
import pytest
import torch

import jobs
from learner_reference import IN_PYTORCH, by_formulas, by_pytorch, clip
from program import train

STEPS = 100

# A wide matrix of several spans, and a tall one.
LAYERS = [
    {"op": "dense", "in": "image", "units": 13, "activation": "tanh", "name": "wide"},
    {"op": "dense", "units": 41, "activation": "tanh", "name": "tall"},
    jobs.SCORES,
]
CLIPPED = {"clip_global_norm": 0.3, "clip_norm": 0.15, "clip_value": 0.02}

AS_IN_PYTORCH = {
    **{f"{name}-defaults": {"type": name} for name in IN_PYTORCH},
    "nesterov": {"type": "nesterov", "rate": 0.02, "momentum": 0.7, "weight_decay": 0.01},
    "adagrad": {"type": "adagrad", "rate_decay": 0.05, "initial_accumulator": 0.1, "eps": 0.01},
    "adamw": {"type": "adamw", "betas": [0.8, 0.9], "eps": 1e-4, "weight_decay": 0.3},
    "adamax": {"type": "adamax", "betas": [0.8, 0.9], "eps": 1e-4, "weight_decay": 0.1},
    "rmsprop": {"type": "rmsprop", "rate": 1e-3, "alpha": 0.9, "momentum": 0.5, "centered": True},
    "adadelta": {"type": "adadelta", "rate": 0.5, "rho": 0.95, "eps": 1e-8},
    **{key: {"type": "sgd", "rate": 0.05, key: limit} for key, limit in CLIPPED.items()},
    "all-clipping": {"type": "adam", **CLIPPED},
}

CNTK_MOMENTUM = {"rate_in_velocity": True, "unit_gain": True, "momentum_time_constant": 100}
CNTK_ADAM = {"rate": 0.002, "cntk_eps": True, "momentum": 0.8, "variance_time_constant": 2000}
FSADAGRAD = {"type": "fsadagrad", "unit_gain": True, "variance_time_constant": 720000}

AS_PUBLISHED = {
    "l1": {"type": "sgd", "rate": 0.05, "l1": 0.01},
    "per-sample": {"type": "sgd", "rate": 2e-3, "rate_per_sample": True, "l1": 0.01}
    | {"weight_decay": 0.1, "clip_norm": 0.15},
    "momentum": {"type": "momentum", "rate": 0.1, **CNTK_MOMENTUM},
    "nesterov": {"type": "nesterov", "rate": 0.1, **CNTK_MOMENTUM},
    "adagrad": {"type": "adagrad", "rate": 0.05, "eps": 1e-16, "cntk_eps": True}
    | {"average_multiplier": True},
    "fsadagrad": FSADAGRAD | {"rate": 0.005},
    "fsadagrad-per-sample": FSADAGRAD | {"rate": 5e-4, "rate_per_sample": True},
    "adam": {"type": "adam", "unit_gain": True, "rate_per_sample": True, **CNTK_ADAM},
    "adam-no-unit-gain": {"type": "adam", "unit_gain": False, **CNTK_ADAM},
    "adamax": {"type": "adamax", "unit_gain": True, **CNTK_ADAM},
    "rmsprop_cntk": {"type": "rmsprop_cntk", "rate": 0.01, "average_multiplier": True, **CLIPPED},
    "rmsprop_cntk-plain": {"type": "rmsprop_cntk", "rate": 1e-4, "average_multiplier": False},
    "lamb": {"type": "lamb", "rate": 0.01, "clip_global_norm": 0.3},
    "muon": {"type": "muon", "rate": 0.005, "clip_norm": 0.15},
    "muon-plain": {"type": "muon", "rate": 0.002, "nesterov": False}
    | {"adjust_rate": "match_rms_adamw"},
}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A job, its data and its initial weights. One pixel is always 0, and so is its gradient."""
    folder = tmp_path_factory.mktemp("learners")
    arrays = jobs.samples(50, shape=(1, 10, 10))  # 23, 23 and 4
    arrays["image"][:, 0, 3, 3] = 0
    job = jobs.classifier(
        folder,
        LAYERS,
        arrays,
        arrays,
        shuffle=False,
        precision="float64",
        training={"minibatch": 23, "steps": STEPS},
        distributed={"workers": 2},
    )
    return job, arrays, train(job, folder / "initial", settings={"training.steps": 0}).tensors


def takes(learner, name):
    def matches(key, default):
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in learner.get(key, default))

    return matches("parameters", ["*"]) and not matches("except", [])


def gradients_of(weights, images, labels):
    """Of the mean loss. PyTorch's own would take most of these tests' time."""
    names, values = [layer["name"] for layer in LAYERS], [images]
    for name in names:
        scores = values[-1] @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]
        values.append(np.tanh(scores))
    error = np.exp(scores) / np.exp(scores).sum(1, keepdims=True) - np.eye(jobs.CLASSES)[labels]
    error, gradients = error / len(labels), {}
    for name, x in zip(names[::-1], values[-2::-1], strict=True):
        gradients |= {f"{name}.weight": error.T @ x, f"{name}.bias": error.sum(0)}
        error = error @ weights[f"{name}.weight"] * (1 - x**2)
    return gradients


def expected_weights(start, learners, changes):
    weights = {name: values.copy() for name, values in start[2].items()}
    parameters = {name: torch.from_numpy(values) for name, values in weights.items()}
    owned = [[p for name, p in parameters.items() if takes(one, name)] for one, _ in learners]
    updates = [make(one, own) for (one, make), own in zip(learners, owned, strict=True)]
    for step in range(STEPS):
        epoch, place = divmod(step, 3)
        images, labels = (start[1][key][23 * place :][:23] for key in ("image", "label"))
        for name, gradient in gradients_of(weights, images.reshape(-1, 100), labels).items():
            parameters[name].grad = torch.from_numpy(gradient)
        norm = np.sqrt(sum((p.grad.numpy() ** 2).sum() for own in owned for p in own))
        now = {key: values[min(epoch, len(values) - 1)] for key, values in changes.items()}
        for (learner, _), own, update in zip(learners, owned, updates, strict=True):
            clip(learner, own, norm)
            update(now, len(labels))
    return weights


def assert_follows(start, folder, learners, changes=None, **options):
    """`changes` are lists by epoch."""
    settings = {"learner": [learner | (changes or {}) for learner, _ in learners]}
    run = train(start[0], folder, settings=settings, **options)
    assert run.summary["steps"] == STEPS
    for name, expected in expected_weights(start, learners, changes or {}).items():
        np.testing.assert_allclose(run.tensors[name], expected, rtol=0, atol=1e-9, err_msg=name)
    assert np.abs(run.tensors["wide.weight"] - start[2]["wide.weight"]).max() > 1e-3
    return run


@pytest.mark.parametrize("case", AS_IN_PYTORCH)
def test_as_in_pytorch(start, tmp_path, case):
    assert_follows(start, tmp_path, [(AS_IN_PYTORCH[case], by_pytorch)])


@pytest.mark.parametrize("case", AS_PUBLISHED)
def test_as_published(start, tmp_path, case):
    assert_follows(start, tmp_path, [(AS_PUBLISHED[case], by_formulas)])


@pytest.mark.parametrize(
    ("learner", "make"),
    [
        ({"type": "momentum"}, by_pytorch),
        ({"type": "momentum", "rate_in_velocity": True}, by_formulas),
        ({"type": "adam", "cntk_eps": True, "unit_gain": True}, by_formulas),
    ],
)
def test_a_changing_rate_and_momentum(start, tmp_path, learner, make):
    changes = {"rate": [0.01, 0.01, 0.002, 0.005], "momentum": [0.5, 0.9, 0.9, 0.9, 0.7]}
    assert_follows(start, tmp_path, [(learner, make)], changes)


def test_several_learners_leave_the_rest_frozen(start, tmp_path):
    learners = [
        ({"type": "lamb", "rate": 0.01, "parameters": ["wide.*"], **CLIPPED}, by_formulas),
        ({"type": "adam", "parameters": ["*.bias"], "except": ["wide.*"]}, by_pytorch),
        ({"type": "nesterov", "parameters": ["scores.w*"], "clip_global_norm": 0.2}, by_pytorch),
    ]
    run = assert_follows(start, tmp_path, learners, ranks=2)
    np.testing.assert_array_equal(run.tensors["tall.weight"], start[2]["tall.weight"])
    assert "1 of 6 tensors stay frozen" in run.result.stderr
    assert run.metrics[0]["rates"] == [0.01, 0.001, 0.001]


def test_noise_is_gaussian_and_new_at_every_step(tmp_path):
    layers = [{"op": "dense", "in": "image", "units": 250, "name": "wide"}, jobs.SCORES]
    learner = {"type": "sgd", "rate": 0, "noise": [0.01, 0.02]}
    job = jobs.classifier(tmp_path, layers, learner=learner, training={"minibatch": 72, "steps": 0})
    weights = [
        train(job, tmp_path / "run", settings={"training.steps": steps}).tensors["wide.weight"]
        for steps in range(3)
    ]
    first, second = np.diff(weights, axis=0).reshape(2, -1) / [[0.01], [0.02]]
    error = 4 / np.sqrt(first.size)  # four standard errors
    for noise in first, second:
        assert abs(noise.mean()) < error
        for bound, share in [(0.5, 0.3829), (1, 0.6827), (2, 0.9545), (3, 0.9973)]:
            assert abs((abs(noise) < bound).mean() - share) < error * np.sqrt(share * (1 - share))
    for a, b in [(first, second), (first[1:], first[:-1]), (first[512:], first[:-512])]:
        assert abs(np.corrcoef(a, b)[0, 1]) < error
