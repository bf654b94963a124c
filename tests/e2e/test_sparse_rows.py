"""Under all_reduce, an embedding's gradient travels as the rows that a step touched."""

import numpy as np
import pytest

import jobs
from program import FIND_LEAKS, train

WORDS, UNITS = 20_000, 13
EMBEDDING = {"op": "embedding", "in": "word", "units": UNITS, "name": "words"}

# A table, a dense layer, a second table, and more dense layers: so dense buckets lie on both sides.
TAGGER = [
    EMBEDDING,
    {"op": "dense", "units": UNITS, "activation": "tanh", "name": "mixed"},
    EMBEDDING | {"name": "more"},
    {"op": "add", "in": ["mixed", "more"]},
    jobs.SCORES,
]
ONLY_A_TABLE = [EMBEDDING | {"units": jobs.CLASSES, "name": "scores"}]


def tagger(folder, layers, learner):
    """Workers share the first few words. Sentences grow, and with them the buffers."""
    random = np.random.default_rng(0)
    lines = [
        f"{i} |word {random.integers(random.choice([5, WORDS]))}:1 |label {random.integers(4)}:1\n"
        for i in range(26)
        for _ in range(1 + i // 2)
    ]
    (folder / "train.ctf").write_text("".join(lines))
    job = {
        "device": "cpu",
        "inputs": {
            "word": {"classes": WORDS, "sequence": True},
            "label": {"classes": jobs.CLASSES, "sequence": True},
        },
        "data": {"shuffle": False, "train": [{"format": "ctf", "path": "train.ctf"}]},
        "model": {"layers": layers},
        "loss": {"op": "cross_entropy_with_softmax", "in": ["scores", "label"]},
        "learner": learner,
        "training": {"minibatch": 8, "steps": 8},
        "distributed": {"workers": 3},
    }
    return jobs.save(folder, job)


@pytest.mark.parametrize(
    ("layers", "learner", "ranks", "device"),
    [
        (TAGGER, {"type": "adam", "rate": 0.01, "clip_global_norm": 0.1}, 2, "strict"),
        (TAGGER, {"type": "adagrad", "rate": 0.1}, 4, "cpu"),
        (ONLY_A_TABLE, {"type": "sgd", "rate": 0.5}, 2, "cpu"),
    ],
    ids=["adam", "adagrad", "sgd"],
)
def test_rows_give_the_bits_of_dense_gradients(tmp_path, layers, learner, ranks, device):
    """An epoch's last step leaves a worker empty. SGD and AdaGrad skip the other rows."""
    job = tagger(tmp_path, layers, learner)
    dense = train(job, tmp_path / "dense", settings={"distributed.sparse": "dense"})
    train(job, tmp_path / "rows", settings={"training.steps": 2})
    env = FIND_LEAKS if device == "strict" else None
    run = train(job, tmp_path / "rows", ranks=ranks, settings={"device": device}, env=env)
    assert (run.digest, run.history) == (dense.digest, dense.history)
    assert run.summary["bytes_sent"] / 6 < sum(x.nbytes for x in run.tensors.values()) / 20


def test_a_skipped_step_leaves_nothing_behind(tmp_path):
    """Only the table's gradient overflows, in the steps that have the last line's word."""
    layers = [
        EMBEDDING | {"units": jobs.CLASSES},
        {"op": "multiply", "in": ["words", 1000], "name": "scores"},
    ]
    job = tagger(tmp_path, layers, {"type": "sgd", "rate": 1e-6})
    with (tmp_path / "train.ctf").open("a") as file:
        file.write("26 |word 77:1e36 |label 0:1\n26 |word 77:1e36 |label 1:1\n")
    settings = {"training.on_non_finite": "skip", "inputs.word.classes": None}
    settings |= {"inputs.word.shape": [WORDS], "inputs.word.sparse": True}
    rows = train(job, tmp_path / "rows", settings=settings)
    dense = train(job, tmp_path / "dense", settings=settings | {"distributed.sparse": "dense"})
    assert (rows.digest, rows.summary["skipped_steps"]) == (dense.digest, 2)
