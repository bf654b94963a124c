"""Trains a model file on arrays, and finds its gradients from one step."""

import numpy as np
import yaml

from program import train

RATE = 2.0**14  # so large that the step leaves nothing of the weights' own rounding


def write_job(folder, model, arrays, **settings):
    """The loss is each sample's squared distance from the array `target`."""
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    job = {
        "threads": 1,
        "inputs": {name: {"shape": list(array.shape[1:])} for name, array in arrays.items()},
        "data": {
            "shuffle": False,
            "train": [{"format": "npy", "input": name, "path": f"{name}.npy"} for name in arrays],
        },
        "model": {"file": str(model)},
        "loss": {"op": "squared_error", "in": ["output_0", "target"]},
        "learner": {"type": "sgd", "rate": RATE},
        "training": {"minibatch": len(arrays["target"]), "steps": 1},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job | settings))
    return folder / "job.yaml"


def take_step(folder, model, arrays, **settings):
    return train(write_job(folder, model, arrays, **settings), folder / "run", timeout=600)


def gradient_errors(before, after, expected):
    """For each tensor, relative to its largest value. Some gradients are 0 but for rounding, as is
    that of a bias before a softmax or a norm: so no scale is below a thousandth of the largest."""
    least = 1e-3 * max(np.abs(gradient).max() for gradient in expected.values())
    return {
        name: float(np.abs((before[name] - after[name]) / RATE - gradient).max())
        / max(np.abs(gradient).max(), least)
        for name, gradient in expected.items()
    }
