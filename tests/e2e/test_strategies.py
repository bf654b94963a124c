"""The strategies: their arithmetic, the same bits on any ranks, and the ends of the data."""

import numpy as np
import pytest

import jobs
import simulation
from program import FIND_LEAKS, ROOT, lockstep, train

# The first weight is coded, and ends inside a span. The other tensors travel exact.
LAYERS = [
    {"op": "dense", "in": "image", "units": 23, "activation": "tanh", "name": "hidden"},
    jobs.SCORES,
]
QUANTIZED = {"strategy": "quantized", "workers": 4}
BLOCKS = {"strategy": "block_momentum", "workers": 4, "block": 3}

SIMULATED = {
    "exact": {"workers": 4},
    "1 bit": QUANTIZED | {"bits": 1},
    "2 bits": QUANTIZED | {"bits": 2, "workers": 7},
    "4 bits, warm": QUANTIZED | {"bits": 4, "warm_start": 7},
    "8 bits": QUANTIZED | {"bits": 8, "workers": 1},
    "blocks": BLOCKS,
    "blocks, 4 bits": BLOCKS | {"bits": 4},
    "blocks, own filter": BLOCKS | {"block_momentum": 0.4, "block_rate": 0.7, "nesterov": False},
    "blocks, no momentum": BLOCKS | {"block_momentum": 0, "block_rate": 0.25},
    "blocks, warm, learner kept": BLOCKS | {"warm_start": 7, "reset_learner": False},
    "averaging": BLOCKS | {"averaging": True, "workers": 5},
    "averaging, 1 bit, warm": BLOCKS | {"averaging": True, "bits": 1, "warm_start": 2},
}


def perceptron(folder, distributed, data, steps, minibatch=10, **changes):
    training = {"minibatch": minibatch, "steps": steps, "on_non_finite": "skip"}
    return jobs.classifier(
        folder, LAYERS, data, shuffle=False, training=training, distributed=distributed, **changes
    )


@pytest.fixture(scope="module")
def initial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("initial")
    return train(perceptron(folder, {}, None, 0, precision="float64"), folder / "run").tensors


def assert_follows_simulation(folder, initial, distributed, data, steps, **options):
    job = perceptron(folder, distributed, data, steps, precision="float64")
    run = train(job, folder / "run", **options)
    for name, expected in simulation.train(jobs.load(job), initial, data).items():
        assert np.abs(expected - initial[name]).max() > 1e-3
        np.testing.assert_allclose(run.tensors[name], expected, rtol=0, atol=1e-10, err_msg=name)
    return run


@pytest.mark.parametrize("case", SIMULATED)
def test_follows_the_simulation(tmp_path, initial, case):
    """An epoch has five steps, so it ends inside a block, and its last has fewer samples than
    workers. Its third step, which ends a block, is skipped. Training ends inside a block."""
    data = jobs.samples(42)
    data["image"][27, 0, 0, 0] = np.nan
    run = assert_follows_simulation(tmp_path, initial, SIMULATED[case], data, 102)
    assert (run.summary["steps"], run.summary["test"]["samples"]) == (102, 31)


@pytest.mark.parametrize("case", ["exact", "1 bit", "blocks, 4 bits"])
def test_fewer_samples_than_workers(tmp_path, initial, case):
    """The last rank never has a sample."""
    assert_follows_simulation(tmp_path, initial, SIMULATED[case], jobs.samples(3), 5, ranks=3)


# Dropout, batch statistics, two buckets, and a layer that the loss does not use.
WIDE = [
    {"op": "dense", "in": "image", "units": 3, "name": "unused"},
    {"op": "dense", "in": "image", "units": 29, "activation": "relu"},
    {"op": "batch_norm"},
    {"op": "dense", "units": 301, "activation": "tanh"},
    {"op": "dropout", "rate": 0.25},
    {"op": "dense", "units": 877, "activation": "tanh"},
    jobs.SCORES,
]
MOVED = {
    "1 bit": QUANTIZED | {"bits": 1, "warm_start": 2},
    "blocks": BLOCKS | {"reset_learner": False, "warm_start": 2},
    "blocks, 4 bits": BLOCKS | {"bits": 4},
}


@pytest.mark.parametrize("case", MOVED)
def test_same_bits_on_any_ranks_and_when_resumed(tmp_path, case):
    """One run moves from ranks to ranks, inside the warm start and inside blocks. With five, one
    rank is idle. `strict` shows a missing copy or wait."""
    training = {"minibatch": 15, "steps": 12}
    job = jobs.classifier(tmp_path, WIDE, training=training, distributed=MOVED[case])
    alone, done = train(job, tmp_path / "alone", settings={"threads": 1}), 0
    for steps, ranks, more in [
        (1, 3, {}),
        (4, 5, {}),
        (7, 2, {"device": "strict"}),
        (9, None, {"threads": 3}),
        (12, 4, {}),
    ]:
        settings = {"training.steps": steps} | more
        env = FIND_LEAKS if (ranks, case) == (2, "blocks, 4 bits") else None
        run = train(job, tmp_path / "moved", ranks=ranks, settings=settings, env=env)
        assert run.summary["resumed_from_step"] == done
        done = steps
    assert (run.digest, run.history) == (alone.digest, alone.history)


@pytest.mark.parametrize("distributed", [QUANTIZED, BLOCKS], ids=["quantized", "blocks"])
def test_a_warm_start_has_the_bits_of_all_reduce(tmp_path, distributed):
    job = perceptron(tmp_path, {"workers": 4}, None, 6)
    warm = train(job, tmp_path / "warm", settings={"distributed": distributed | {"warm_start": 6}})
    assert warm.digest == train(job, tmp_path / "exact").digest


@pytest.mark.parametrize(
    ("distributed", "saving"),
    [({"strategy": "quantized"}, 25), ({"strategy": "block_momentum", "bits": 4}, 100)],
)
def test_far_fewer_bytes_are_sent(tmp_path, distributed, saving):
    """An exact sum on two ranks sends every value twice. `bench/run strategies` counts on links."""
    settings = {"distributed": distributed, "device": "cpu", "learner": {"type": "sgd"}}
    settings |= {"training": {"minibatch": 2, "steps": 16}, "data.train.0.count": 32}
    run = train(ROOT / "bench" / "jobs" / "bench-mlp.yaml", tmp_path, ranks=2, settings=settings)
    exact = 16 * 2 * sum(x.nbytes for x in run.tensors.values())
    assert saving <= exact / run.summary["bytes_sent"] < 1.3 * saving


def test_validating_inside_blocks_changes_nothing(tmp_path):
    """The last validation sees the model that is written, although no block ends there."""
    job = perceptron(tmp_path, BLOCKS | {"bits": 1}, None, 7)
    settings = {"data.validation": jobs.load(job)["data"]["test"], "validation.unit": "steps"}
    run = train(job, tmp_path / "watched", settings=settings)
    assert run.digest == train(job, tmp_path / "left alone").digest
    losses = [line["validation"]["loss"] for line in run.metrics]
    assert (len(set(losses)), losses[-1]) == (7, run.summary["test"]["loss"])


def test_a_finished_run_gives_its_model_again(tmp_path):
    """It ends inside a block, which its checkpoint holds unfinished."""
    job = perceptron(tmp_path, BLOCKS | {"bits": 2}, None, 5)
    first = train(job, tmp_path / "run")
    digest = first.digest
    first.model.unlink()
    assert train(job, tmp_path / "run").digest == digest


@pytest.mark.parametrize("distributed", [QUANTIZED | {"bits": 1}, QUANTIZED | {"bits": 4}, BLOCKS])
def test_a_gradient_that_is_not_finite_is_found(tmp_path, distributed):
    """The loss stays finite, and only the coded weight's gradient does not: 0 times infinity."""
    data = jobs.samples(20)
    data["image"][13, 1, 9, 9] = np.inf
    job = perceptron(tmp_path, distributed, data, 4)
    result = lockstep(
        "train", job, "--out", tmp_path / "run", settings={"training.on_non_finite": "stop"}
    )
    assert "step 2: a gradient" in result.error(1)


@pytest.mark.parametrize(
    ("distributed", "says"),
    [
        (QUANTIZED | {"bits": 3}, "'bits' is 3, but must be 1, 2, 4 or 8"),
        (BLOCKS | {"bits": 16}, "'bits' is 16, but must be 1, 2, 4 or 8"),
        ({"bits": 1}, "'bits' has no meaning under the strategy all_reduce"),
        (QUANTIZED | {"block": 4}, "set distributed.strategy to block_momentum"),
        (BLOCKS | {"averaging": True, "nesterov": True}, "'nesterov' has no meaning with"),
        (BLOCKS | {"block_momentum": 1}, "'block_momentum' of distributed is 1"),
        (BLOCKS | {"strategy": "block_momentun"}, "did you mean 'block_momentum'"),
    ],
)
def test_mistakes(tmp_path, distributed, says):
    job = perceptron(tmp_path, distributed, None, 1)
    assert says in lockstep("train", job, "--out", tmp_path / "run").error()
