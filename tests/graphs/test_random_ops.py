"""Random ops against their distributions. The seed is fixed, so the results never vary."""

import itertools
import math

import numpy as np
import pytest

from graphs import Table, sequences_of
from scene import RAGGED, case

COUNT = 4000
WEIGHTS = np.array([0, 5, 1, -3, 2, 0.5, 1.5, 0])
SHARES = WEIGHTS.clip(0) / WEIGHTS.clip(0).sum()

# The options, and the distribution function.
DISTRIBUTIONS = {
    "uniform": ({"low": -1, "high": 3}, lambda x: (x + 1) / 4),
    "normal": (
        {"mean": 2, "deviation": 3},
        np.vectorize(lambda x: math.erfc((2 - x) / 3 / math.sqrt(2)) / 2),
    ),
    "gumbel": ({"location": 1, "scale": 2}, lambda x: np.exp(-np.exp((1 - x) / 2))),
    "bernoulli": ({"mean": 0.2}, None),
}


def weights(g):
    """As a sum of one-hot vectors, since the driver sets every parameter."""
    return g.add(*(g.multiply(g.one_hot(i, classes=8), w) for i, w in enumerate(WEIGHTS)))


def both_forms(name):
    def build(g):
        options = DISTRIBUTIONS[name][0]
        like = g.tile(g.x, copies=COUNT // 36)
        return [
            getattr(g, f"random_{name}")(shape=[COUNT], **options),
            getattr(g, f"random_{name}_like")(like, **options),
        ]

    return build


def pairs(g):
    drawn = [
        g.random_sample(w, count=2, duplicates=False, indices=True) for w in [weights(g)] * 150
    ]
    return g.concat(*drawn)


BUILDS = {name: both_forms(name) for name in DISTRIBUTIONS} | {
    "classes": lambda g: g.reduce_mean(g.random_sample(weights(g), count=COUNT), axes=0),
    "pairs": pairs,
    "frequency": lambda g: [
        g.random_sample_inclusion_frequency(weights(g), count=3, duplicates=duplicates)
        for duplicates in (True, False)
    ],
    "seeds": lambda g: [g.random_normal(shape=[3], name="a", seed=5), g.random_normal(shape=[3])],
    "other seeds": lambda g: g.random_normal(shape=[3], name="a", seed=6),
}
CASES = {name: case(build, RAGGED[:1] * 2, differentiate=False) for name, build in BUILDS.items()}
TABLE = Table(CASES)


def drawn(name, folder, run=0):
    """The flat outputs, which all variants must agree on."""
    variants = []
    for result in TABLE.results(name, folder):
        assert "error" not in result, result["error"]
        variants.append([np.concatenate(sequences_of(x)).ravel() for x in result["runs"][run]])
    for variant in variants[1:]:
        np.testing.assert_allclose(np.concatenate(variant), np.concatenate(variants[0]), 0, 2e-5)
    return variants[0]


def assert_shares(got, want, count):
    assert np.all(np.abs(got - want) <= 4 * np.sqrt(want * (1 - want) / count))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_follows_its_distribution_anew_in_every_run(name, tmp_path):
    options, function = DISTRIBUTIONS[name]
    for values, later in zip(drawn(name, tmp_path), drawn(name, tmp_path, 1), strict=True):
        count = len(values)
        assert count > 0.99 * COUNT
        assert abs(np.corrcoef(values, later)[0, 1]) < 4 / math.sqrt(count)
        if function:  # Kolmogorov and Smirnov's test, at 0.1%
            gaps = function(np.sort(values)) - np.arange(count) / count
            assert np.abs(gaps).max() < 1.95 / math.sqrt(count)
        else:
            assert set(values) == {0, 1}
            assert_shares(values.mean(), options["mean"], count)


def test_classes_come_in_proportion_to_their_weights(tmp_path):
    assert_shares(drawn("classes", tmp_path)[0], SHARES, COUNT)


def test_without_duplicates_the_second_comes_from_the_rest(tmp_path):
    runs = [drawn("pairs", tmp_path, run)[0] for run in range(2)]
    first, second = np.concatenate(runs).astype(int).reshape(-1, 2).T
    assert np.all(first != second)
    chances = np.zeros(8)
    for a, b in itertools.permutations(range(8), 2):
        chances[b] += SHARES[a] * SHARES[b] / (1 - SHARES[a])
    for classes, want in ((first, SHARES), (second, chances)):
        assert_shares(np.bincount(classes, minlength=8) / len(classes), want, len(classes))


def test_inclusion_frequencies(tmp_path):
    counts, chances = drawn("frequency", tmp_path)
    np.testing.assert_allclose(counts, 3 * SHARES, 1e-12)
    draws = math.log(1 - chances[1]) / math.log(1 - SHARES[1])
    np.testing.assert_allclose(chances, 1 - (1 - SHARES) ** draws, 1e-12)
    assert chances.sum() == pytest.approx(3, 1e-7)


def test_the_seed_and_the_name_choose_the_numbers(tmp_path):
    values = np.concatenate(drawn("seeds", tmp_path) + drawn("other seeds", tmp_path))
    assert len(set(values)) == 9
