"""Losses and metrics against the stored answers of CNTK 2.7 itself (cntk/losses.py)."""

import json
from pathlib import Path

import numpy as np
import pytest

from graphs import Case, Graph, Table, Variant, pattern

ANSWERS = json.loads((Path(__file__).parent / "cntk" / "losses.json").read_text())


def ctc(**options):
    return lambda g, z, y: g.ctc_loss(z, y, aligned=True, **options)


def nce(g, x, y, weight, bias, noise):
    def lone(value):
        return g.reduce_mean(g.unpack_batch(value), axes=0)

    return g.nce_loss(x, y, lone(noise), lone(weight), g.reshape(lone(bias), shape=[5]), samples=4)


def distance(frames, **options):
    """CNTK multiplies by the frames."""
    return lambda g, a, b: g.multiply(g.edit_distance(a, b, **options), frames)


BUILDS = {
    "binary": lambda g, p, y: g.binary_cross_entropy(p, y, epsilon=1e-6, reduction="none"),
    "weighted": lambda g, *inputs: g.logistic_loss(*inputs),
    "along an axis": lambda g, z, y: g.cross_entropy_with_softmax(z, y, axis=0, reduction="none"),
    "errors along an axis": lambda g, z, y: g.classification_error(z, y, axis=0),
    "top 2": lambda g, z, y: g.classification_error(z, y, top_n=2),
    "ctc": ctc(),
    "ctc, delay 0": ctc(delay=0),
    "edits": distance(8),
    "edits, squashed": distance(8, squash="both", ignore=3),
    "edits, dear gaps": distance(8, deletion=5, insertion=4),
    "edits, dear substitutions": distance(5, substitution=9, insertion=2),
    "lambda rank": lambda g, *inputs: g.lambda_rank(*inputs),
    "ndcg": lambda g, *inputs: g.ndcg_at_1(*inputs),
    "nce": nce,
}

# CNTK gives percentages here; and it leaves the weights' scale out of its gradient.
VALUE_SCALES = {"lambda rank": 100, "ndcg": 100}
GRADIENT_SCALES = {"weighted": np.mean(ANSWERS["weighted"]["inputs"][2])}


def describe(name, summed):
    answer, g = ANSWERS[name], Graph()
    arrays = answer["inputs"]
    arrays = arrays + [
        [answer[k]] * len(arrays[0]) for k in ("weight", "bias", "noise") if k in answer
    ]
    steps = name.startswith(("ctc", "edits"))
    inputs = [g.input(shape=np.shape(x[0])[steps:], sequence=steps) for x in arrays]
    y = BUILDS[name](g, *inputs)
    y = g.reduce_sum(g.unpack_batch(y)) if summed else y
    minibatch = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
    return Case(g, [y], [minibatch], [Variant()])


TABLE = Table({(name, summed): describe(name, summed) for name in ANSWERS for summed in (0, 1)})


@pytest.mark.parametrize("name", ANSWERS)
def test_matches_cntk(name, tmp_path):
    """Some of its criteria are one sum for the minibatch."""
    answer = ANSWERS[name]
    tolerance = 1e-6 if name == "binary" else 1e-9  # its 1 + 1e-6 is rounded to float32
    apart, summed = (TABLE.results((name, k), tmp_path)[0]["runs"][0] for k in (0, 1))
    value = np.array((apart if answer["value"][1:] else summed)[0]["values"])
    np.testing.assert_allclose(value * VALUE_SCALES.get(name, 1), answer["value"], tolerance)
    for got, want in zip(summed[1:], answer["gradients"], strict=False):
        scale = GRADIENT_SCALES.get(name, 1) / pattern([], 0).item()
        np.testing.assert_allclose(np.array(got["values"]) * scale, want, tolerance, tolerance)
