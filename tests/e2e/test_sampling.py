"""What each step sees: the order of the data, dropout's masks, and the workers' statistics."""

import numpy as np
import pytest

import jobs
from program import train

COUNT, MINIBATCH = 43, 8  # so the last minibatch has 3
LINEAR = {"op": "dense", "in": "x", "units": 1, "bias": False, "name": "y"}


def weights_after(job, folder, steps, **options):
    run = train(job, folder / f"after-{steps}", settings={"training.steps": steps}, **options)
    return run.tensors["y.weight"][0]


def order_job(folder, **changes):
    """Sample k alone moves weight k: it shrinks it by 2 * rate / the size of its minibatch."""
    return jobs.regression(
        folder,
        np.eye(COUNT),
        np.zeros((COUNT, 1)),
        [LINEAR],
        precision="float64",
        training={"minibatch": MINIBATCH, "epochs": 2},
        distributed={"workers": 5},
        **changes,
    )


def samples_of_step(job, folder, step):
    before, after = (weights_after(job, folder, steps) for steps in (step - 1, step))
    return set(np.flatnonzero(before != after))


def test_each_sample_counts_once_in_each_epoch(tmp_path):
    job = order_job(tmp_path, shuffle=True)
    start, first, second = (weights_after(job, tmp_path, steps, ranks=3) for steps in (0, 6, 12))
    for before, after in ((start, first), (first, second)):
        minibatch_sizes = 2 * 0.1 / (1 - after / before)
        assert np.sort(minibatch_sizes) == pytest.approx([3] * 3 + [8] * 40)


def test_unshuffled_data_keep_their_order(tmp_path):
    job = order_job(tmp_path, shuffle=False)
    assert samples_of_step(job, tmp_path, 2) == set(range(8, 16))
    assert samples_of_step(job, tmp_path, 12) == {40, 41, 42}


def test_the_order_depends_on_seed_and_epoch(tmp_path):
    seen = [set(range(MINIBATCH))]
    for seed, step in ((1, 1), (1, 7), (2, 1)):
        folder = tmp_path / f"{seed}-{step}"
        first = samples_of_step(order_job(folder, shuffle=True, seed=seed), folder, step)
        assert len(first) == MINIBATCH
        assert first not in seen
        seen.append(first)


def test_dropout_drops_its_share_anew_at_each_step(tmp_path):
    layers = [{"op": "dropout", "in": "x", "rate": 0.3}, LINEAR | {"in": "dropout_0"}]
    job = jobs.regression(
        tmp_path,
        np.ones((1, 4000)),
        np.ones((1, 1)),
        layers,
        precision="float64",
        learner={"type": "sgd", "rate": 1e-5},
        training={"minibatch": 1, "steps": 2},
    )
    start, first, second = (weights_after(job, tmp_path, steps) for steps in range(3))
    # The bounds are five standard deviations.
    assert np.mean(start == first) == pytest.approx(0.3, abs=0.037)
    assert np.mean((start == first) & (first == second)) == pytest.approx(0.09, abs=0.023)


def test_dropout_follows_the_sample_and_not_the_worker(tmp_path):
    layers = [jobs.PERCEPTRON[0], {"op": "dropout", "rate": 0.5}, jobs.SCORES]
    job = jobs.classifier(tmp_path, layers, precision="float64")
    one = train(job, tmp_path / "one", settings={"distributed.workers": 1}).tensors
    five = train(job, tmp_path / "five", settings={"distributed.workers": 5}).tensors
    for name, values in one.items():
        assert np.abs(five[name] - values).max() < 1e-11, name


@pytest.mark.parametrize("workers", [3, 6])
def test_a_worker_with_one_value_leaves_the_running_statistics_alone(tmp_path, workers):
    """Of four samples, three workers hold two, one and one; six hold one or none."""
    x = np.array([[1.0], [2.0], [8.0], [32.0]])
    job = jobs.regression(
        tmp_path,
        x,
        x,
        [{"op": "batch_norm", "in": "x", "momentum": 1, "name": "y"}],
        training={"minibatch": 4, "steps": 1},
        distributed={"workers": workers},
    )
    tensors = train(job, tmp_path / "run", ranks=2).tensors
    statistics = (tensors["y.running_mean"][0], tensors["y.running_var"][0])
    of_pairs = [(x[k : k + 2].mean(), x[k : k + 2].var(ddof=1)) for k in range(3)]
    assert statistics in (of_pairs if workers == 3 else [(0, 1)])
