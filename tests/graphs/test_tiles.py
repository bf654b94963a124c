"""The row kernels and attention at sizes beyond one vector and one tile, against PyTorch."""

import pytest

import test_attention  # noqa: F401 (these three teach stepwise.py their ops)
import test_losses  # noqa: F401
import test_norms  # noqa: F401
from graphs import ALL_VARIANTS, TOLERANCES, Table, Variant, assert_close, run, sequences_of
from scene import RAGGED, case

LONG = [([70, 33, 0, 1], [66, 5, 2, 40])]
SHORT = RAGGED[:1]
FLOAT32 = [variant for variant in ALL_VARIANTS if variant.precision == "float32"]


def attend(g, query, keys, *mask, width=6, value_width=10, **options):
    operands = [g.linear(query, units=width), g.linear(keys, units=width)]
    operands.append(g.linear(keys, units=value_width))
    return g.scaled_dot_product_attention(*operands, *mask, heads=2, **options)


def square(g, steps):
    return g.reshape(g.dense(g.each, units=steps * 3), shape=[steps, 3])


def pairs(g, *shape):
    return g.less(0, g.parameter(shape=list(shape)))


def loss(g, width, **options):
    labels = g.softmax(g.dense(g.x, units=width))
    return g.cross_entropy_with_softmax(g.dense(g.x, units=width), labels, **options)


def sparse_loss(g, labels, **options):
    return g.cross_entropy_with_softmax(g.dense(g.x, units=7), labels, **options)


def loss_on_a_cycle(g):
    def step(before):
        return g.cross_entropy_with_softmax(g.multiply(g.dense(g.x, units=7), before), g.word)

    return g.loop(g.x, [], step)


BUILDS = {
    "causal": (lambda g: attend(g, g.x, g.x, causal=True), LONG),
    "wide heads": (lambda g: attend(g, g.x, g.x, width=74, value_width=134, scale=0.1), LONG),
    "one projection": (lambda g: g.multi_head_attention(g.x, heads=3, causal=True), LONG),
    "masked steps": (lambda g: attend(g, g.x, g.x, g.repeats, causal=True), LONG),
    "another axis": (lambda g: attend(g, g.memory, g.x, g.repeats), LONG),
    "masked pairs": (lambda g: attend(g, square(g, 35), square(g, 67), pairs(g, 35, 67)), SHORT),
    "norms": (lambda g: [op(g.dense(g.x, units=37)) for op in (g.layer_norm, g.rms_norm)], SHORT),
    "a norm on a cycle": (
        lambda g: g.loop(g.x, [19], lambda h: g.layer_norm(g.add(h, g.dense(g.x, units=19)))),
        SHORT,
    ),
    "dense labels": (lambda g: [loss(g, 1100), loss(g, 21, label_smoothing=0.2)], SHORT),
    "sparse labels": (
        lambda g: [sparse_loss(g, g.word), sparse_loss(g, g.bag, label_smoothing=0.1)],
        SHORT,
    ),
    "errors": (
        lambda g: [
            g.classification_error(g.relu(g.dense(g.x, units=7)), labels)
            for labels in (g.word, g.bag, g.relu(g.bag))
        ],
        LONG,
    ),
    "a loss on a cycle": (loss_on_a_cycle, SHORT),
}
TABLE = Table({name: case(*build, variants=FLOAT32) for name, build in BUILDS.items()})


@pytest.mark.parametrize("name", BUILDS)
def test_matches_pytorch(name, tmp_path):
    TABLE.check(name, tmp_path)


def test_dropout_drops_what_the_composition_does(tmp_path):
    def build(g):
        return [
            attend(g, g.x, g.x, causal=True, dropout=0.3),
            attend(g, g.memory, g.x, g.repeats, dropout=0.5),
            attend(g, *[g.parameter(shape=[5, 2])] * 2, dropout=0.5),
        ]

    variants = [Variant("float32", training=True), Variant(optimize=False, training=True)]
    ((tiled, composed),) = run([case(build, LONG, variants=variants)], tmp_path)
    for k, pair in enumerate(zip(tiled["runs"][0], composed["runs"][0], strict=True)):
        assert_close(*map(sequences_of, pair), TOLERANCES["float32"], f"result {k}")
