"""From the same weights and unshuffled data, Lockstep trains as PyTorch does."""

from pathlib import Path

import numpy as np
import pytest

import idx
import jobs
import reference
from program import ROOT, evaluate, train

TOLERANCE = 1e-9

RESIDUAL = [
    {"op": "conv", "in": "image", "filters": 5, "kernel": 3, "pad": 1, "bias": False},
    {"op": "batch_norm", "momentum": 0.3, "eps": 0.001},
    {"op": "relu"},
    {"op": "residual_block", "filters": 5, "repeat": 2},
    {"op": "residual_block", "filters": 9, "stride": 2},
    {"op": "global_average_pool"},
    jobs.SCORES,
]

BRANCHED = [
    {"op": "conv", "in": "image", "filters": 3, "kernel": [3, 2], "stride": [1, 2], "name": "stem"},
    {"op": "max_pool", "window": 3, "stride": 2, "pad": 1},
    {"op": "dense", "units": 11, "activation": "sigmoid", "name": "gate"},
    {"op": "dense", "in": "stem", "units": 11, "bias": False},
    {"op": "batch_norm", "activation": "tanh", "name": "value"},
    {"op": "multiply", "in": ["gate", "value"], "name": "gated"},
    {"op": "add", "in": ["gated", "gate", 0.5]},
    {"op": "dense", "units": 11, "activation": "tanh", "repeat": 2},
    jobs.SCORES,
]

LEARNERS = jobs.LEARNERS | {
    f"{name}-defaults": {"type": name, "rate": 0.01} for name in jobs.LEARNERS
}


def initial_tensors(job, folder):
    return train(job, folder / "initial", settings={"training.steps": 0}).tensors


def fashion_job(folder, name, steps, **changes):
    """An example job, on as many of its first images as the steps take."""
    job = jobs.load(ROOT / "examples" / f"{name}.yaml")
    minibatch = job["training"]["minibatch"]
    arrays = {
        source["input"]: idx.first_samples(
            Path(job["data"]["root"], source["path"]), steps * minibatch
        )
        for source in job["data"]["train"]
    }
    job["data"] = {"shuffle": False, "train": jobs.npy_sources(folder, "train", arrays)}
    job["training"] = {"minibatch": minibatch, "steps": steps}
    return jobs.save(folder, job | {"device": "cpu"} | changes), arrays


def assert_trains_alike(job, arrays, folder, ranks, reference_workers=1):
    initial = initial_tensors(job, folder)
    run = train(job, folder / "run", ranks=ranks)
    model, losses = reference.train(jobs.load(job), initial, arrays, reference_workers)
    assert len(losses) == 20
    reference.assert_same_tensors(run.tensors, model, TOLERANCE)
    assert [line["loss"] for line in run.metrics] == pytest.approx(losses, rel=0, abs=TOLERANCE)
    return run


@pytest.mark.parametrize("name", ["fashion-mlp", "fashion-convnet"])
def test_twenty_steps_in_float64(tmp_path, name):
    job, arrays = fashion_job(tmp_path, name, 20, precision="float64")
    assert_trains_alike(job, arrays, tmp_path, ranks=2)


@pytest.mark.parametrize("name", ["fashion-mlp", "fashion-convnet"])
def test_first_gradients_in_float32(tmp_path, name):
    rate = 1024  # so large that the step's change keeps all of the gradient's digits
    job, arrays = fashion_job(tmp_path, name, 1, learner={"type": "sgd", "rate": rate})
    before = initial_tensors(job, tmp_path)
    after = train(job, tmp_path / "run", ranks=2).tensors
    # In float32, PyTorch's own rounding gives a close pool window to the wrong cell.
    expected = reference.first_gradients(jobs.load(job) | {"precision": "float64"}, before, arrays)
    largest = max(np.abs(gradient).max() for gradient in expected.values())
    for tensor, gradient in expected.items():
        assert after[tensor].dtype == np.float32
        error = np.abs((before[tensor] - after[tensor]) / rate - gradient).max()
        assert error <= 1e-4 * largest, tensor


@pytest.mark.parametrize("learner", LEARNERS)
def test_learners(tmp_path, learner):
    arrays = jobs.samples(50)  # 23, 23 and 4, for 6 workers
    job = jobs.classifier(
        tmp_path,
        train=arrays,
        shuffle=False,
        precision="float64",
        learner=LEARNERS[learner],
        training={"minibatch": 23, "steps": 20},
    )
    assert_trains_alike(job, arrays, tmp_path, ranks=2)


@pytest.mark.parametrize(
    ("layers", "workers", "ranks"),
    [(RESIDUAL, 1, None), (RESIDUAL, 3, 2), (BRANCHED, 4, 3)],
    ids=["residual-alone", "residual-uneven-workers", "branched"],
)
def test_batch_normalisation_and_its_running_statistics(tmp_path, layers, workers, ranks):
    arrays, test = jobs.samples(60), jobs.samples(31, seed=1)
    job = jobs.classifier(
        tmp_path,
        layers,
        arrays,
        test,
        shuffle=False,
        precision="float64",
        learner=jobs.LEARNERS["momentum"],
        training={"minibatch": 23, "steps": 20},
        distributed={"workers": workers},
    )
    run = assert_trains_alike(job, arrays, tmp_path, ranks, workers)
    expected = reference.evaluate(jobs.load(job), run.tensors, test) | {"samples": 31}
    assert run.summary["test"] == pytest.approx(expected, rel=0, abs=TOLERANCE)


@pytest.mark.parametrize(("ranks", "count"), [(None, 53), (4, 53), (7, 53), (3, 2)])
def test_eval_counts_each_sample_once_and_drops_nothing_out(tmp_path, ranks, count):
    test = jobs.samples(count, seed=2)
    job = jobs.classifier(tmp_path, jobs.CONVNET, test=test, precision="float64")
    run = train(job, tmp_path / "run")
    expected = reference.evaluate(jobs.load(job), run.tensors, test) | {"samples": count}
    assert evaluate(job, run.model, ranks=ranks) == pytest.approx(expected, rel=0, abs=TOLERANCE)
