"""What a sequence's result may depend on, and what it may not."""

import re

import numpy as np
import pytest

from graphs import Case, Graph, Table, Variant, assert_close, parameters_of, run, sequences_of
from graphs import expected as expected_results
from scene import RAGGED, case

PLAIN = [Variant()]


def tagger():
    g = Graph()
    x = g.input(name="x", shape=[3], sequence=True)
    both = g.gru(g.lstm(x, units=4), units=3, bidirectional=True)
    return g, [both, g.sequence_attention(g.sequence_last(both), both)]


def test_a_sequence_does_not_depend_on_its_neighbours(tmp_path):
    random = np.random.default_rng(1)
    data = [random.normal(size=(length, 3)) for length in (1, 5000, 7, 1, 300)]
    minibatches = [{"x": data}, *({"x": [x]} for x in data)]
    ((result,),) = run([Case(*tagger(), minibatches, PLAIN, differentiate=False)], tmp_path)
    together, *alone = result["runs"]
    for output in range(2):
        apart = [sequences_of(one[output])[0] for one in alone]
        assert_close(sequences_of(together[output]), apart, 1e-12, f"output {output}")


def carrying():
    g = Graph()
    x = g.input(name="x", shape=[3], sequence=True)
    far = g.past_value(g.lstm(x, units=3, layers=2), g.parameter(shape=[3]), offset=3)
    return g, [g.loop(x, [3], lambda h: g.tanh(g.add(far, h)), offset=2, initial=[0.5])]


def test_a_sequence_in_pieces_gives_what_it_gives_whole(tmp_path):
    random = np.random.default_rng(2)
    whole = [random.normal(size=(length, 3)) for length in (9, 4, 5)]
    first, short, next_one = whole
    pieces = [
        {"x": [first[:4], short[:1]]},
        {"x": [first[4:5], short[1:]], "starts": [False, False]},
        {"x": [first[5:5], next_one[:2]], "starts": [False, True]},
        {"x": [first[5:], next_one[2:]], "starts": [False, False]},
    ]
    variants = [Variant(), Variant(optimize=False, device="strict")]
    (results,) = run([Case(*carrying(), pieces, variants)], tmp_path)
    unbroken = Case(*carrying(), [], differentiate=False)
    (wanted,) = expected_results(unbroken, {"x": whole}, parameters_of(results[0]))
    for result in results:
        slots = list(zip(*(sequences_of(one[0]) for one in result["runs"]), strict=True))
        got = [np.concatenate(x) for x in (slots[0], slots[1][:2], slots[1][2:])]
        assert_close(got, wanted, 1e-12, "the pieces")


def test_dropout_draws_for_each_step_wherever_it_is_packed(tmp_path):
    g = Graph()
    y = g.dropout(g.input(name="x", shape=[50], sequence=True), rate=0.5)
    cases = [
        Case(g, [y], [{"x": [np.ones((n, 50)) for n in lengths]}], [Variant(training=True)])
        for lengths in ([3, 9, 1], [5, 2, 4])
    ]
    a, b = (sequences_of(result["runs"][0][0]) for (result,) in run(cases, tmp_path))
    for one, other in zip(a, b, strict=True):
        np.testing.assert_array_equal(one[: len(other)], other[: len(one)])
    assert len({row.tobytes() for row in np.concatenate(a)}) == 13


def cycle_of(g, step, **options):
    return g.loop(g.x, [3], step, **options)


def no_delay(g):
    h = g.placeholder(g.x, name="h")
    h.target = g.tanh(g.add(h, g.x, name="sum"), name="squashed")
    return h.target


def steps_from_its_own_cycle(g):
    def step(h):
        kept = g.less(0, g.reduce_sum(h))
        return g.add(g.x, g.sequence_scatter(g.sequence_gather(g.x, kept), kept))

    return cycle_of(g, step)


MISTAKES = {
    "no delay": (no_delay, r"cycle with no delay.*'h'.*'sum' \(add\).*'squashed' \(tanh\)"),
    "both ways": (lambda g: cycle_of(g, g.future_value), "looks the other way"),
    "a fold on a cycle": (
        lambda g: cycle_of(g, lambda h: g.sequence_softmax(h, name="soft")),
        "'soft'.* is on a cycle, but needs all steps at once",
    ),
    "steps from their own cycle": (steps_from_its_own_cycle, "decides the steps"),
    "left open": (lambda g: g.past_value(g.placeholder(g.x, name="h")), "'h' .3. is still open"),
    "another shape": (
        lambda g: cycle_of(g, lambda h: g.dense(h, units=2)),
        r"\[2\].*placeholder.*\[3\]",
    ),
    "two axes": (lambda g: g.add(g.x, g.memory), "'time'.*'other'.*sequence_broadcast_as"),
    "steps and sequences": (lambda g: g.add(g.x, g.each), "each sequence.*sequence_last"),
    "a label for each sequence": (
        lambda g: g.cross_entropy_with_softmax(g.dense(g.x, units=7), g.label),
        "sequence_last",
    ),
    "no sequence": (lambda g: g.lstm(g.each, units=2), "'each' .3. is not a sequence"),
    "nested": (lambda g: g.past_value(g.sequence_nest(g.x, g.memory)), "nested"),
    "a free axis": (
        lambda g: g.dense(g.sequence_unpack(g.x), units=2),
        r"\[free, 3\] has a free axis",
    ),
    "an initial state's shape": (
        lambda g: g.past_value(g.x, g.table),
        "initial state.*does not fit",
    ),
    "a short initial sequence": (
        lambda g: g.past_value(g.x, g.memory, offset=3, name="late"),
        "'late'.*sequence 0 has 2 steps",
    ),
    "unequal lengths": (lambda g: g.sequence_broadcast_as(g.memory, g.x), "has 2 steps.*has 3"),
    "negative repeats": (
        lambda g: g.sequence_gather(g.x, g.subtract(g.repeats, 3)),
        "how often to keep a step",
    ),
    "an index past the end": (
        lambda g: g.gather_packed(g.x, g.add(g.steps_of_x, 3)),
        "whole number from 0 to 2",
    ),
    "a length past the end": (
        lambda g: g.to_sequence(g.table, g.add(g.lengths, 4)),
        "is 7 in sequence 0",
    ),
    "another batch": (
        lambda g: g.add(g.to_batch(g.parameter(shape=[2, 3])), g.each),
        "size 2.*batch 4",
    ),
    "an empty slice": (lambda g: g.slice(g.x, begin=2, end=9), "from 2 up to 9"),
}
TABLE = Table(
    {name: case(build, RAGGED[:1], variants=PLAIN) for name, (build, _) in MISTAKES.items()}
)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(name, tmp_path):
    (result,) = TABLE.results(name, tmp_path)
    assert re.search(MISTAKES[name][1], result.get("error", ""))
