"""Training with the losses that run on the host, or that draw classes."""

import pytest

from program import train
from sequence_jobs import EMBEDDING, SCORES, TAGS, tagger
from test_sequence_examples import DATA, hold_out, train_example

NOISE = {"op": "parameter", "shape": [TAGS], "init": 1, "trainable": False, "name": "noise"}


def test_same_bytes_on_any_ranks_and_resumed(tmp_path):
    layers = [
        EMBEDDING,
        SCORES | {"units": TAGS + 1},
        {"op": "sequence_slice", "in": "tag", "begin": 2, "name": "labels"},
        {"op": "ctc_loss", "in": ["scores", "labels"], "zero_infinity": True, "name": "ctc"},
        {"op": "dense", "in": "embedded", "units": 1, "name": "merit"},
        {"op": "argmax", "in": "tag", "name": "gain"},
        {"op": "lambda_rank", "in": ["merit", "gain"], "name": "rank"},
        NOISE,
        {"op": "nce_loss", "in": ["embedded", "tag", "noise"], "samples": 3},
        {"op": "sequence_reduce_mean", "name": "nce"},
    ]
    loss = {"op": "add", "in": ["ctc", "rank", "nce"]}
    metric = {"op": "edit_distance", "in": ["scores", "labels"], "ignore": TAGS}
    job = tagger(tmp_path, layers, loss=loss, metric=metric)
    alone = train(job, tmp_path / "alone")
    train(job, tmp_path / "resumed", settings={"training.steps": 3})
    resumed = train(job, tmp_path / "resumed", ranks=3)
    assert (resumed.summary["resumed_from_step"], alone.summary["test"]["samples"]) == (3, 9)
    assert (resumed.digest, resumed.history) == (alone.digest, alone.history)
    assert resumed.summary["test"] == alone.summary["test"]


@pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no {DATA}")
def test_the_ctc_example(tmp_path):
    """Only its first epoch. Saying nothing would give 1."""
    hold_out(DATA / "cmudict" / "cmudict-0.7b.train-dev-1-21.ctf", tmp_path)
    source = {"format": "ctf", "path": "test.ctf", "fields": {"letters": "S0", "phonemes": "S1"}}
    settings = {"data.test": [source], "training.epochs": 1}
    test = train_example("ctc", tmp_path, tmp_path, **settings).summary["test"]
    assert test["metric"] <= 0.3
