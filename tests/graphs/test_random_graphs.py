"""Seeded random graphs, with broadcasting, shared nodes, loops and ragged sequences. With the
passes on and off, they give the reference's values and gradients."""

import os

import numpy as np
import pytest

from graphs import Table, Variant
from scene import case

COUNT = int(os.environ.get("LOCKSTEP_RANDOM_GRAPHS", "60"))


class Builder:
    """Its pool holds (node, width), all on the axis `time`, or lone."""

    def __init__(self, g, seed):
        self.g, self.random = g, np.random.default_rng(seed)
        self.pool = [(g.x, 3), (g.embedding(g.word, units=3), 3), (g.bag, 7)]

    def choose(self, options):
        return options[self.random.integers(len(options))]

    def fitting(self, width):
        """Something that broadcasts against a value of this width."""
        g, shared = self.g, [node for node, own in self.pool if own in (width, 1)]
        return self.choose(
            [
                lambda: self.choose(shared) if shared else 0.5,
                lambda: self.choose(shared) if shared else 1,
                lambda: g.parameter(shape=self.choose([[], [1], [width]])),
                lambda: g.sequence_broadcast_as(g.dense(g.each, units=width), g.x),
            ]
        )()

    def stepwise(self, x, width):
        """An op that may be on a cycle."""
        g, units = self.g, int(self.random.integers(1, 6))
        other, other_width = self.choose(self.pool)
        begin = int(self.random.integers(width))
        return self.choose(
            [
                lambda: (self.choose([g.tanh, g.sigmoid, g.negate, g.relu, g.softmax])(x), width),
                lambda: (self.choose([g.add, g.subtract])(x, self.fitting(width)), width),
                lambda: (g.tanh(g.multiply(self.fitting(width), x)), width),
                lambda: (g.dense(x, units=units, bias=bool(units % 2)), units),
                lambda: (g.concat(other, x), width + other_width),
                lambda: (g.slice(x, begin=begin, end=begin + 1), 1),
                lambda: (g.slice(x, begin=begin), width - begin),
                lambda: (g.reshape(g.transpose(g.reshape(x, shape=[1, -1])), shape=[-1]), width),
                lambda: (g.sequence_attention(g.dense(x, units=3), g.memory), 3),
                lambda: (g.add(x, g.stop_gradient(g.tanh(x))), width),
            ]
        )()

    def delay_options(self, width):
        initial = self.choose([[], [0.25], [self.g.parameter(shape=[width])]])
        initial = self.choose([initial, [self.g.dense(self.g.each, units=width)]])
        return initial, int(self.random.integers(1, 4))

    def loop(self, x, width):
        """One or two states, each of which may feed the other."""
        g, delay = self.g, self.choose([self.g.past_value, self.g.future_value])
        states = [g.placeholder(g.x, shape=[width]) for _ in range(self.random.integers(1, 3))]
        for state in states:
            initial, offset = self.delay_options(width)
            self.pool.append((delay(state, *initial, offset=offset), width))
        before = self.pool[-len(states) :]
        for state, value in zip(states, before, strict=True):
            for _ in range(self.random.integers(1, 4)):
                self.pool.append(value := self.stepwise(*value))
            state.target = g.tanh(g.add(g.dense(value[0], units=width), x))
        return states[0].target, width

    def grow(self):
        g, (x, width) = self.g, self.choose(self.pool[-4:])
        initial, offset = self.delay_options(width)
        fold = self.choose([g.sequence_reduce_sum, g.sequence_reduce_mean, g.sequence_last])
        options = [
            lambda: self.stepwise(x, width),
            lambda: self.stepwise(x, width),
            lambda: self.loop(x, width),
            lambda: (
                self.choose([g.past_value, g.future_value])(x, *initial, offset=offset),
                width,
            ),
            lambda: (g.multiply(x, g.sequence_broadcast_as(g.tanh(fold(x)), x)), width),
            lambda: (g.sequence_softmax(x), width),
        ]
        self.pool.append(self.choose(options)())


def random_case(seed):
    def build(g):
        builder = Builder(g, seed)
        for _ in range(7):
            builder.grow()
        return [builder.pool[-1][0], g.sequence_last(builder.choose(builder.pool)[0])]

    lengths = np.random.default_rng(seed).integers(1, 6, size=(2, 2, 3)).tolist()
    variants = [Variant(), Variant(optimize=False), Variant(recompute="auto")]
    return case(build, lengths, seed, variants=variants)


TABLE = Table({seed: random_case(seed) for seed in range(COUNT)})


@pytest.mark.parametrize("seed", TABLE.cases)
def test_passes_on_and_off(seed, tmp_path):
    TABLE.check(seed, tmp_path)


def test_most_have_loops():
    looped = [any(node.target for node in one.nodes) for one in TABLE.cases.values()]
    assert sum(looped) > COUNT / 2
