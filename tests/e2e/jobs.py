"""Small jobs on generated data."""

import numpy as np
import yaml

CLASSES = 4
SCORES = {"op": "dense", "units": CLASSES, "name": "scores"}

PERCEPTRON = [{"op": "dense", "in": "image", "units": 19, "activation": "tanh"}, SCORES]

# Odd sizes, so that vector loops have tails and tensors end inside a span.
CONVNET = [
    {"op": "conv", "in": "image", "filters": 7, "kernel": 3, "pad": "same"},
    {"op": "batch_norm"},
    {"op": "relu"},
    {"op": "max_pool", "window": 2},
    {"op": "conv", "filters": 19, "kernel": 3, "activation": "tanh"},
    {"op": "dropout", "rate": 0.25},
    {"op": "dense", "units": 37},
    {"op": "batch_norm", "activation": "relu"},
    SCORES,
]

LEARNERS = {
    "sgd": {"type": "sgd", "rate": [0.05, 0.02], "weight_decay": 0.01},
    "momentum": {"type": "momentum", "rate": [0.02, 0.01], "momentum": 0.8, "weight_decay": 0.01},
    "adam": {
        "type": "adam",
        "rate": [0.003, 0.001],
        "betas": [0.8, 0.99],
        "eps": 1e-6,
        "weight_decay": 0.01,
    },
}


def samples(count, seed=0, shape=(2, 10, 10)):
    """Noise around a pattern for each class, so that there is something to learn."""
    patterns = np.random.default_rng(99).normal(size=(CLASSES, *shape))
    random = np.random.default_rng(seed)
    labels = random.integers(CLASSES, size=count)
    images = 0.3 * patterns[labels] + random.normal(size=(count, *shape))
    return {"image": images.astype(np.float32), "label": labels}


def npy_sources(folder, split, arrays):
    for name, array in arrays.items():
        np.save(folder / f"{split}-{name}.npy", array)
    return [{"format": "npy", "path": f"{split}-{name}.npy", "input": name} for name in arrays]


def save(folder, job, name="job"):
    """Keys whose value is None are left out."""
    path = folder / f"{name}.yaml"
    path.write_text(
        yaml.safe_dump({k: v for k, v in job.items() if v is not None}, sort_keys=False)
    )
    return path


def load(path):
    return yaml.safe_load(path.read_text())


def classifier(folder, layers=PERCEPTRON, train=None, test=None, shuffle=True, **changes):
    """Writes a job and its data. By default an epoch has 3 steps, and the job 3 epochs."""
    train, test = train or samples(72), test or samples(31, seed=1)
    folder.mkdir(exist_ok=True)
    job = {
        "seed": 5,
        "device": "cpu",
        "inputs": {
            "image": {"shape": list(train["image"].shape[1:])},
            "label": {"classes": CLASSES},
        },
        "data": {
            "shuffle": shuffle,
            "train": npy_sources(folder, "train", train),
            "test": npy_sources(folder, "test", test),
        },
        "model": {"layers": layers},
        "loss": {"op": "cross_entropy_with_softmax", "in": ["scores", "label"]},
        "metric": {"op": "classification_error", "in": ["scores", "label"]},
        "learner": LEARNERS["adam"],
        "training": {"minibatch": 24, "epochs": 3},
        "distributed": {"workers": 6},
    }
    return save(folder, job | changes)


def regression(folder, inputs, targets, layers, shuffle=False, **changes):
    """Writes a job that fits its layer `y` to the targets, from the input `x`."""
    folder.mkdir(exist_ok=True)
    sources = npy_sources(folder, "train", {"x": inputs, "target": targets})
    job = {
        "device": "cpu",
        "inputs": {"x": {"shape": [inputs.shape[1]]}, "target": {"shape": [targets.shape[1]]}},
        "data": {"shuffle": shuffle, "train": sources},
        "model": {"layers": layers},
        "loss": {"op": "squared_error", "in": ["y", "target"]},
        "learner": {"type": "sgd", "rate": 0.1},
    }
    return save(folder, job | changes)
