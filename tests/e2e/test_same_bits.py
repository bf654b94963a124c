"""The model depends on the job, its data and its seed, and on nothing else."""

import functools

import numpy as np
import pytest

import jobs
from program import FIND_LEAKS, train

WIDE = [
    {"op": "dense", "in": "image", "units": 1031, "activation": "relu"},
    {"op": "dense", "units": 523, "activation": "tanh"},
    {"op": "dense", "units": 769, "activation": "relu"},
    jobs.SCORES,
]

# Large enough for its kernels to be cut into tiles, which threads then share.
RESIDUAL = [
    {"op": "conv", "in": "image", "filters": 24, "kernel": 3, "pad": 1},
    {"op": "residual_block", "filters": 24},
    {"op": "dropout", "rate": 0.1},
    {"op": "residual_block", "filters": 40, "stride": 2},
    {"op": "global_average_pool"},
    jobs.SCORES,
]

JOBS = {
    "even": {},
    "uneven": {"train": jobs.samples(69), "training": {"minibatch": 23, "epochs": 3}},
    "short-last": {"train": jobs.samples(52)},  # 24, 24 and 4, for 6 workers
    "float64": {"precision": "float64", "train": jobs.samples(52)},
    "many-workers": {"distributed": {"workers": 13}, "train": jobs.samples(52)},
    "many-buckets": {"layers": WIDE, "training": {"minibatch": 24, "steps": 3}},
    "residual": {
        "layers": RESIDUAL,
        "train": jobs.samples(96, shape=(3, 24, 24)),
        "test": jobs.samples(7, shape=(3, 24, 24)),
        "training": {"minibatch": 96, "steps": 2},
    },
    **{name: {"learner": jobs.LEARNERS[name]} for name in ("sgd", "momentum")},
}
MAIN_JOBS = ("even", "uneven", "short-last")

# The job, the number of ranks, and what else differs from its plain run.
VARIANTS = [
    *(
        (job, ranks, {"threads": threads})
        for job in MAIN_JOBS
        for ranks in (1, 2, 3, 4, 7)
        for threads in (1, 2)
    ),
    *((job, 4, {}) for job in ("float64", "many-workers", "sgd", "momentum")),
    *(("many-buckets", ranks, {"threads": 2}) for ranks in (1, 2, 3, 7)),
    ("residual", 1, {"threads": 2}),
    ("residual", 4, {"threads": 3}),
    ("short-last", 1, {"device": "strict"}),
    ("short-last", 4, {"device": "strict"}),
    ("many-buckets", 3, {"device": "strict"}),
    ("many-buckets", 5, {"device": "strict", "distributed.fan_in": 2}),
    *(
        (job, ranks, {"distributed.fan_in": fan_in})
        for job, ranks in (("short-last", 4), ("many-buckets", 6), ("many-workers", 7))
        for fan_in in (2, 3)
    ),
]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Gives a job's file, and its run on one thread without mpirun."""

    @functools.cache
    def run_once(name):
        folder = tmp_path_factory.mktemp(name)
        job = jobs.classifier(folder, **{"layers": jobs.CONVNET} | JOBS[name])
        return job, train(job, folder / "run", settings={"threads": 1})

    return run_once


def assert_same(run, expected):
    assert run.digest == expected.digest
    assert run.history == expected.history
    assert run.summary["test"] == expected.summary["test"]
    assert run.summary["train"] == expected.summary["train"]


@pytest.mark.parametrize("name", JOBS)
def test_every_tensor_trains(plain, tmp_path, name):
    """Equal files would prove little if nothing moved."""
    job, run = plain(name)
    initial = train(job, tmp_path, settings={"training.steps": 0}).tensors
    for tensor, values in run.tensors.items():
        assert np.isfinite(values).all(), tensor
        assert not np.array_equal(values, initial[tensor]), tensor


@pytest.mark.parametrize(("name", "ranks", "settings"), VARIANTS, ids=str)
def test_same_on_any_ranks(plain, tmp_path, name, ranks, settings):
    job, expected = plain(name)
    run = train(job, tmp_path, ranks=ranks, settings=settings)
    assert run.summary["ranks"] == ranks
    assert_same(run, expected)


@pytest.mark.parametrize("name", ["short-last", "float64", "many-buckets", "residual"])
def test_same_whatever_the_libraries_are_offered(plain, tmp_path, name):
    job, expected = plain(name)
    offer = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4"}
    assert_same(train(job, tmp_path, ranks=2, settings={"threads": 2}, env=offer), expected)


@pytest.mark.parametrize("name", ["uneven", "many-buckets", "residual"])
def test_same_under_avx2(plain, tmp_path, name):
    """There a row's bits depend on the rows beside it, which AVX-512 hides."""
    job, _ = plain(name)
    avx2 = {"DNNL_MAX_CPU_ISA": "AVX2"}
    expected = train(job, tmp_path / "one", settings={"threads": 1}, env=avx2)
    assert_same(train(job, tmp_path / "four", ranks=4, settings={"threads": 2}, env=avx2), expected)


@pytest.mark.parametrize(
    ("name", "stops"),
    [
        # Each stop is (step, ranks). An epoch has 3 steps, so some fall on its end.
        ("even", [(0, 1), (4, 2), (9, 3)]),
        ("uneven", [(3, 4), (9, None)]),
        ("short-last", [(2, 7), (7, None), (9, 2)]),
        ("sgd", [(4, 2), (9, 3)]),
        ("momentum", [(4, 3), (9, 2)]),
        ("float64", [(5, None), (9, 4)]),
        ("many-buckets", [(1, 3), (3, 2)]),
    ],
    ids=str,
)
def test_same_when_resumed_on_other_ranks(plain, tmp_path, name, stops):
    job, expected = plain(name)
    reached = 0
    for step, ranks in stops:
        run = train(job, tmp_path, ranks=ranks, settings={"training.steps": step})
        assert (run.summary["resumed_from_step"], run.summary["steps"]) == (reached, step)
        reached = step
    assert_same(run, expected)


def test_same_when_resumed_on_the_strict_device(plain, tmp_path):
    job, expected = plain("short-last")
    train(job, tmp_path, ranks=2, settings={"device": "strict", "training.steps": 4})
    run = train(
        job, tmp_path, ranks=3, settings={"device": "strict", "training.steps": 9}, env=FIND_LEAKS
    )
    assert run.summary["resumed_from_step"] == 4
    assert_same(run, expected)


@pytest.mark.parametrize("settings", [{"seed": 6}, {"distributed.workers": 5}], ids=str)
def test_another_job_gives_other_weights(plain, tmp_path, settings):
    job, run = plain("even")
    other = train(job, tmp_path, settings=settings)
    assert other.digest != run.digest
    assert not np.array_equal(other.tensors["scores.weight"], run.tensors["scores.weight"])


def test_a_rank_without_workers_is_warned_of(plain, tmp_path):
    job, _ = plain("even")
    assert "will idle" not in train(job, tmp_path / "six", ranks=6).result.stderr
    assert train(job, tmp_path / "seven", ranks=7).result.stderr.count("will idle") == 1


@pytest.mark.parametrize(("name", "ranks"), [("short-last", 7), ("many-buckets", 2)])
def test_native_summation_is_close_to_ordered(plain, tmp_path, name, ranks):
    job, _ = plain(name)
    settings = {"precision": "float64", "learner": jobs.LEARNERS["momentum"]}
    ordered = train(job, tmp_path / "ordered", settings=settings).tensors
    settings["distributed.summation"] = "native"
    native = train(job, tmp_path / "native", ranks=ranks, settings=settings, env=FIND_LEAKS).tensors
    for tensor, values in ordered.items():
        assert np.abs(native[tensor] - values).max() < 1e-11, tensor
