"""Recomputing activations."""

import re

import pytest

import jobs
import sequence_jobs
from program import lockstep, train

BLOCKS = [
    {"op": "conv", "in": "image", "filters": 16, "kernel": 3, "pad": 1},
    {"op": "dropout", "rate": 0.1},
    {"op": "residual_block", "filters": 16, "repeat": 4, "name": "blocks"},
    {"op": "global_average_pool"},
    jobs.SCORES,
]
LOOPS = [
    sequence_jobs.EMBEDDING,
    {"op": "lstm", "units": 16, "bidirectional": True, "repeat": 3},
    {"op": "gru", "units": 16},
    sequence_jobs.SCORES,
]
TRANSFORMER = [
    sequence_jobs.EMBEDDING | {"units": 16},
    {"op": "transformer_block", "heads": 2, "causal": True, "dropout": 0.1, "repeat": 3},
    sequence_jobs.SCORES,
]


def activation_bytes(job, settings):
    result = lockstep("train", job, "--dry-run", "--out", job.parent / "dry", settings=settings)
    number, unit = re.search(r"activations +([\d.]+) (\w+)", result.expect(0).stdout).groups()
    return float(number) * {"KiB": 2**10, "MiB": 2**20}[unit]


@pytest.mark.parametrize(
    ("make", "layers", "precision", "which", "share"),
    [
        (jobs.classifier, BLOCKS, "float32", "auto", 0.7),
        (jobs.classifier, BLOCKS, "bfloat16", ["blocks.[012]"], 0.8),
        (sequence_jobs.tagger, LOOPS, "float32", "auto", 0.7),
        (sequence_jobs.tagger, TRANSFORMER, "float32", "auto", 0.7),
        (sequence_jobs.tagger, sequence_jobs.EVERYTHING, "float32", "auto", None),
    ],
    ids=["blocks", "named", "loops", "transformer", "everything"],
)
def test_the_model_is_the_same_from_less_memory(tmp_path, make, layers, precision, which, share):
    """So a run may turn it on at any step."""
    job, setting = make(tmp_path, layers, precision=precision), {"training.recompute": which}
    plain = train(job, tmp_path / "plain")
    train(job, tmp_path / "run", settings={"training.steps": 2})
    run = train(job, tmp_path / "run", settings=setting)
    assert (run.digest, run.history) == (plain.digest, plain.history)
    if share:
        assert activation_bytes(job, setting) < share * activation_bytes(job, {})


def test_a_name_that_matches_no_layer_is_refused_at_its_line(tmp_path):
    training = {"minibatch": 24, "steps": 1, "recompute": ["blocks", "score"]}
    job = jobs.classifier(tmp_path, BLOCKS, training=training)
    line = job.read_text().splitlines().index("  - score") + 1
    message = lockstep("train", job, "--out", tmp_path / "run").error()
    assert f"job.yaml:{line}" in message
    assert "'score', which matches no layer; did you mean 'scores'" in message
