"""Every op that has to do with sequences, parts or sparse values: values and gradients."""

import pytest

from graphs import Table
from scene import RAGGED, WITH_EMPTY, case


def elman(g, x, **options):
    return g.loop(x, [3], lambda h: g.tanh(g.add(x, g.dense(h, units=3))), **options)


def two_states(g):
    c = g.placeholder(g.x, shape=[3])
    c_before = g.past_value(c, offset=2)

    def step(h):
        c.target = g.add(g.multiply(c_before, g.sigmoid(h)), g.x)
        return g.tanh(g.add(c.target, h))

    return [g.loop(g.x, [3], step), c.target]


def decoder(g):
    def step(h):
        context = g.sequence_attention(h, g.memory, g.dense(g.memory, units=2))
        return g.gru_cell(g.concat(g.x, context), h, units=3)

    return g.loop(g.x, [3], step, initial=[g.sequence_last(g.memory)])


def additive_attention(g):
    pairs = g.sequence_nest(g.memory, g.x)

    def step(h):
        mixed = g.tanh(g.add(pairs, g.sequence_broadcast_as(h, pairs)))
        weights = g.sequence_softmax(g.dense(mixed, units=1))
        return g.add(g.x, g.sequence_reduce_sum(g.multiply(weights, pairs)))

    return g.loop(g.x, [3], step, delay="future_value")


def padded_attention(g):
    """As CNTK writes it."""
    memory = g.sequence_broadcast_as(g.sequence_unpack(g.memory), g.x)
    mask = g.sequence_broadcast_as(g.sequence_unpack_mask(g.memory), g.x)

    def step(h):
        scores = g.where(mask, g.reduce_sum(g.multiply(memory, h), axes=1), -1e30)
        return g.add(g.x, g.reduce_sum(g.multiply(g.transpose(memory), g.softmax(scores)), axes=1))

    return g.loop(g.x, [3], step)


def greedy(g):
    def step(word):
        return g.hardmax(g.dense(g.add(g.embedding(word, units=3), g.x), units=4))

    return g.embedding(g.loop(g.x, [4], step), units=2)


def computed_condition(g):
    return g.less(0, g.reduce_sum(elman(g, g.x)))


def gather_twice(g):
    once = g.sequence_gather(g.x, g.repeats)
    return g.sequence_gather(once, g.less(g.reduce_sum(once), 0.5))


def quarters(g):
    wide = g.dense(g.x, units=12)
    return [g.tanh(g.slice(wide, begin=begin, end=end)) for begin, end in [(6, 9), (0, 3), (2, 5)]]


# These also meet sequences with no steps.
ANY_LENGTHS = {
    "past": lambda g: g.past_value(g.x),
    "past, far": lambda g: g.past_value(g.image, offset=4, initial=0.5),
    "past, trainable": lambda g: g.past_value(g.x, g.parameter(shape=[3]), offset=2),
    "past, a trainable scalar": lambda g: g.past_value(g.x, g.parameter(shape=[])),
    "past, for each sequence": lambda g: g.past_value(g.x, g.each, offset=2),
    "past, one step": lambda g: g.past_value(g.x, g.single, offset=2),
    "future": lambda g: g.future_value(g.x, initial=-2),
    "future, for each sequence": lambda g: g.future_value(g.x, g.each, offset=3),
    "flags": lambda g: [
        g.multiply(flag, g.x)
        for flag in (
            g.sequence_is_first(g.x),
            g.sequence_is_last(g.x),
            g.sequence_is_within(g.x, steps=2),
            g.sequence_is_within(g.x, steps=-2),
        )
    ],
    "ends": lambda g: [g.sequence_first(g.x), g.sequence_last(g.image)],
    "slices": lambda g: [
        g.sequence_slice(g.x, begin=begin, end=end)
        for begin, end in [
            (1, 0),
            (0, -1),
            (1, 3),
            (-3, -1),
            (-2, 2),
            (1, -1),
            (2, 3),
            (-2, -1),
            (0, 0),
        ]
    ],
    "a slice of nothing": lambda g: g.dense(g.sequence_slice(g.x, begin=9), units=2),
    "folds": lambda g: [
        g.sequence_reduce_sum(g.x),
        g.sequence_reduce_mean(g.image),
        g.sequence_reduce_max(g.x),
    ],
    "softmax": lambda g: g.sequence_softmax(g.multiply(g.x, 5)),
    "where": lambda g: [g.sequence_where(g.repeats), g.x],
    "gather": lambda g: g.sequence_gather(g.x, g.repeats),
    "gather by a loop": lambda g: g.sequence_gather(g.image, computed_condition(g)),
    "gather twice": gather_twice,
    "a loop on gathered steps": lambda g: elman(g, g.sequence_gather(g.x, g.repeats)),
    "scatter": lambda g: g.sequence_scatter(g.tanh(g.sequence_gather(g.x, g.repeats)), g.repeats),
    "broadcast": lambda g: [
        g.multiply(g.x, g.sequence_broadcast_as(value, g.x))
        for value in (g.each, g.twin, g.single, g.parameter(shape=[3]))
    ],
    "one step to the batch": lambda g: g.sequence_broadcast_as(g.single, g.each),
    "zeros": lambda g: g.add(g.zeros_with_dynamic_axes_like(g.x), g.parameter(shape=[2])),
    "unpack": lambda g: [g.sequence_unpack(g.x, padding=-3), g.sequence_unpack_mask(g.x)],
    "unpack and back": lambda g: g.to_sequence_like(g.tanh(g.sequence_unpack(g.image)), g.x),
    "a mean over a free axis": lambda g: g.reduce_mean(g.sequence_unpack(g.x), axes=0),
    "to a sequence": lambda g: [g.to_sequence(g.table), g.to_sequence(g.table, g.lengths)],
    "to a sequence, from a free axis": lambda g: g.past_value(
        g.to_sequence(g.sequence_unpack(g.x))
    ),
    "the batch and back": lambda g: g.to_batch(g.softmax(g.unpack_batch(g.each), axis=0)),
    "nested": lambda g: g.sequence_nest(g.memory, g.x),
    "nested folds": lambda g: g.sequence_reduce_max(g.sequence_nest(g.memory, g.x)),
    "attention": lambda g: g.sequence_attention(g.x, g.memory, scale=2),
    "attention to itself": lambda g: g.sequence_attention(g.x, g.x, g.image),
    "attention of each sequence": lambda g: g.sequence_attention(g.each, g.memory),
    "a loop": lambda g: elman(g, g.x),
    "a loop backward": lambda g: elman(g, g.x, delay="future_value", offset=2, initial=[g.each]),
    "a loop of one delay": lambda g: g.loop(g.x, [3], lambda h: h, initial=[g.each]),
    "stacked loops": lambda g: elman(g, elman(g, g.x), delay="future_value"),
    "two states": two_states,
    "a stopped loop": lambda g: g.add(g.stop_gradient(elman(g, g.x)), g.x),
    "a loop of images": lambda g: g.loop(
        g.image, [2, 3, 3], lambda h: g.tanh(g.add(g.image, g.conv(h, filters=2, kernel=3, pad=1)))
    ),
    "attention in a loop": decoder,
    "additive attention in a loop": additive_attention,
    "greedy decoding": greedy,
    "embedding": lambda g: [g.embedding(g.word, units=4), g.embedding(g.label, units=2)],
    "embedding of a bag": lambda g: g.embedding(g.bag, units=3),
    "embedding of a dense value": lambda g: g.embedding(g.x, units=2),
    "dense of a sparse value": lambda g: g.dense(g.bag, units=3),
    "a sparse value, dense": lambda g: g.tanh(g.past_value(g.bag)),
    "sparse labels": lambda g: g.cross_entropy_with_softmax(g.dense(g.x, units=7), g.word),
    "whole numbers": lambda g: [g.past_value(g.steps_of_x, initial=9), g.x],
    "stabilizer": lambda g: g.stabilizer(g.x),
    "slice": lambda g: [g.slice(g.image, axis=1, begin=1), g.slice(g.image, begin=-2, end=-1)],
    "overlapping slices": quarters,
    "concat": lambda g: [g.concat(g.image, g.tanh(g.image), axis=1), g.concat(*[g.each] * 17)],
    "alias": lambda g: g.alias(g.x),
    "block": lambda g: g.block(g.tanh(g.dense(g.x, units=2)), g.x, kind="unit"),
}

CASES = {name: case(build, RAGGED + WITH_EMPTY) for name, build in ANY_LENGTHS.items()} | {
    name: case(build)
    for name, build in {
        "past, after a sequence": lambda g: g.past_value(g.x, g.memory, offset=2),
        "future, before a sequence": lambda g: g.future_value(g.x, g.memory, offset=2),
        "gather packed": lambda g: g.gather_packed(g.x, g.packed_index(g.x, g.steps_of_x)),
        "scatter packed": lambda g: g.scatter_packed(g.memory, g.steps_of_x, g.x),
        "padded attention in a loop": padded_attention,
        "lstm": lambda g: g.lstm(g.x, units=4),
        "lstm, stacked both ways": lambda g: g.lstm(g.x, units=5, layers=3, bidirectional=True),
        "lstm, projected": lambda g: g.lstm(g.image, units=4, projection=2, layers=2, reverse=True),
        "lstm, from states": lambda g: g.lstm(
            g.x, g.each, g.parameter(shape=[4, 3]), units=3, layers=2, bidirectional=True
        ),
        "lstm, with all extras": lambda g: g.lstm(
            g.x, units=4, projection=2, peepholes=True, stabilizer=True
        ),
        "gru": lambda g: g.gru(g.embedding(g.word, units=3), g.each, units=3, reverse=True),
        "gru, stacked both ways": lambda g: g.gru(g.bag, units=4, layers=2, bidirectional=True),
        "rnn": lambda g: g.rnn(g.x, units=4, layers=2, bidirectional=True),
        "rnn, relu": lambda g: g.rnn(g.x, units=4, activation="relu"),
        "flat lstm": lambda g: g.rnn_stack(g.x, units=2, layers=2, bidirectional=True),
        "flat gru": lambda g: g.rnn_stack(g.x, units=4, cell="gru"),
        "flat relu": lambda g: g.rnn_stack(g.x, units=4, layers=2, cell="relu"),
    }.items()
}
CASES["a parameter as the batch"] = case(
    lambda g: g.multiply(g.to_batch(g.parameter(shape=[4, 3])), g.each), RAGGED[:1]
)

TABLE = Table(CASES)


@pytest.mark.parametrize("name", CASES)
def test_matches_its_definition(name, tmp_path):
    TABLE.check(name, tmp_path)
