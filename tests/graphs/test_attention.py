"""Attention, positions and transformer blocks against torch.nn, one sequence at a time."""

import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.stateless import functional_call

import stepwise
from graphs import Table, Variant, run, sequences_of
from scene import RAGGED, WITH_EMPTY, case
from stepwise import STEPS, Reference

OPS = {}


def reference(function):
    """Its operands are one sequence's, as [steps, width]; then come the parameters, by name."""
    OPS[function.__name__] = function
    return function


def at(self, node, i, t, *inputs, **options):
    def steps(x):
        if self.level(x) < STEPS:
            return torch.atleast_2d(self.read(x, i, None))
        return torch.stack([*self.group(x, i, None), self.zeros_like(x)])[:-1]

    if (node, i) not in (known := vars(self).setdefault("attended", {})):
        known[node, i] = OPS[node.op](*map(steps, inputs), own=self.own(node), **options)
    if t is not None:
        return known[node, i][t]
    return known[node, i].reshape(*self.read(inputs[0], i, None).shape[:-1], -1)


def hidden_pairs(query, keys, causal):
    return torch.ones(len(query), len(keys), dtype=torch.bool).triu(1) & causal


@reference
def rotary_positions(x, own=None, heads=1, base=10000, interleaved=False):
    """A pair is a complex number."""
    n = x.shape[1] // heads // 2
    pairs = x.reshape(-1, heads, n, 2) if interleaved else x.reshape(-1, heads, 2, n).mT
    angles = torch.arange(len(x))[:, None, None] * base ** (-torch.arange(n).double() / n)
    turned = (pairs[..., 0] + 1j * pairs[..., 1]) * (1j * angles).exp()
    return torch.stack([turned.real, turned.imag], -1 if interleaved else -2).reshape(x.shape)


@reference
def learned_positions(x, own, steps=None):
    return x + own["weight"][: len(x)]


@reference
def scaled_dot_product_attention(*operands, own=None, heads=1, causal=False, scale=None):
    query, keys, values = (x.unflatten(1, (heads, -1)).transpose(0, 1) for x in operands[:3])
    hidden = hidden_pairs(*operands[:2], causal) | (operands[3] == 0 if operands[3:] else False)
    powers = (query @ keys.mT * (scale or query.shape[2] ** -0.5)).exp() * ~hidden
    sums = powers.sum(2, keepdim=True)
    return (powers / (sums + (sums == 0)) @ values).transpose(0, 1).flatten(1)


def call(module, own, *arguments, **options):
    assert {name: x.shape for name, x in own.items()} == {
        name: x.shape for name, x in module.named_parameters()
    }
    return functional_call(module, own, arguments, options)


@reference
def multi_head_attention(*inputs, own, heads=1, causal=False, bias=True, **rotary):
    query, keys, values = [*inputs, inputs[-1], inputs[-1]][:3]
    if rotary:  # torch.nn has none
        all_three = nn.functional.linear(query, own["in_proj_weight"], own.get("in_proj_bias"))
        q, k, v = all_three.chunk(3, 1)
        q, k = (rotary_positions(x, None, heads, rotary.get("rotary_base", 10000)) for x in (q, k))
        y = scaled_dot_product_attention(q, k, v, heads=heads, causal=causal)
        return nn.functional.linear(y, own["out_proj.weight"], own.get("out_proj.bias"))
    widths = {"kdim": keys.shape[1], "vdim": values.shape[1]}
    module = nn.MultiheadAttention(query.shape[1], heads, bias=bias, **widths)
    hidden = hidden_pairs(query, keys, causal) | (inputs[3] == 0 if inputs[3:] else False)
    return call(module, own, query, keys, values, attn_mask=hidden)[0]


def block_with_rms_norms(x, own, heads):
    def normalized(x, name):
        return x * (x.square().mean(1, keepdim=True) + 1e-5).rsqrt() * own[f"{name}.weight"]

    assert not [name for name in own if "bias" in name]
    attention = {name.removeprefix("self_attn."): value for name, value in own.items()}
    x = x + multi_head_attention(normalized(x, "norm1"), own=attention, heads=heads, rotary=True)
    hidden = nn.functional.gelu(normalized(x, "norm2") @ own["linear1.weight"].T)
    return x + hidden @ own["linear2.weight"].T


@reference
def transformer_block(x, *memory, own, heads, hidden=None, causal=False, **options):
    if "norm" in options:
        return block_with_rms_norms(x, own, heads)
    kind = nn.TransformerDecoderLayer if memory else nn.TransformerEncoderLayer
    module = kind(
        x.shape[1],
        heads,
        hidden or 4 * x.shape[1],
        0,
        getattr(nn.functional, options.get("activation", "gelu")),
        options.get("eps", 1e-5),
        norm_first=options.get("norm_first", True),
    )
    return call(module, own, x, *memory, hidden_pairs(x, x, causal))


def op_linear(self, node, i, t, x, units, bias=True):
    return nn.functional.linear(self.read(x, i, t), *self.own(node).values())


Reference.op_linear = op_linear
for op in OPS:
    setattr(Reference, f"op_{op}", at)
    stepwise.AXES_FROM[op] = 0


def wide(g, x, units=4):
    return g.linear(x, units=units)


def attend(g, query, keys, *mask, **options):
    operands = wide(g, query), wide(g, keys), wide(g, keys, 6)
    return g.scaled_dot_product_attention(*operands, *mask, heads=2, **options)


def positive(g, x):
    return g.less(0, x)


ANY_LENGTHS = {
    "to itself": lambda g: attend(g, g.x, g.x),
    "causal": lambda g: attend(g, g.x, g.x, causal=True, scale=2),
    "to another axis": lambda g: [attend(g, g.x, g.memory, causal=c) for c in (False, True)],
    "of one step": lambda g: attend(g, g.each, g.memory),
    "fixed steps to a sequence": lambda g: attend(g, g.table, g.memory, causal=True),
    "a sequence to fixed steps": lambda g: attend(g, g.x, g.table),
    "to a parameter": lambda g: attend(g, g.x, g.parameter(shape=[5, 2])),
    "masked steps": lambda g: attend(g, g.memory, g.x, g.repeats, causal=True),
    "masked pairs": lambda g: attend(g, g.table, g.table, positive(g, wide(g, g.table, 6))),
    "rotary": lambda g: [
        g.rotary_positions(wide(g, x, 8), **options)
        for x in (g.x, g.table)
        for options in ({}, {"heads": 2, "base": 30}, {"heads": 2, "interleaved": True})
    ],
    "learned": lambda g: [
        g.learned_positions(g.x, steps=6),
        g.learned_positions(g.table),
        g.learned_positions(g.table, steps=9),
    ],
    "linear": lambda g: [
        wide(g, g.image),
        g.linear(g.parameter(shape=[2, 3]), units=1, bias=False),
    ],
}
BUILDS = {
    "heads": lambda g: [g.multi_head_attention(wide(g, x, 6), heads=3) for x in (g.x, g.table)],
    "heads, causal": lambda g: g.multi_head_attention(g.x, causal=True, bias=False),
    "heads, across": lambda g: g.multi_head_attention(g.x, g.memory, heads=3),
    "heads, other widths": lambda g: g.multi_head_attention(
        wide(g, g.x), g.memory, wide(g, g.memory, 5), heads=2
    ),
    "heads, masked": lambda g: g.multi_head_attention(
        g.table, g.x, g.x, g.add(g.repeats, g.sequence_is_first(g.x))
    ),
    "heads, rotary": lambda g: [
        g.multi_head_attention(wide(g, x, 8), heads=2, causal=True, rotary=True, rotary_base=50)
        for x in (g.x, g.table)
    ],
    "block": lambda g: g.transformer_block(wide(g, g.x), heads=2, causal=True),
    "block, norms last": lambda g: g.transformer_block(
        wide(g, g.table), heads=2, hidden=3, norm_first=False, activation="relu", eps=0.1
    ),
    "block, rotary": lambda g: g.transformer_block(
        wide(g, g.x), heads=2, norm="rms_norm", rotary=True, bias=False
    ),
    "block, with a memory": lambda g: g.transformer_block(
        wide(g, g.x), wide(g, g.memory), heads=2, hidden=5, causal=True, activation="silu"
    ),
}
CASES = {name: case(build, RAGGED[:2] + WITH_EMPTY[:1]) for name, build in ANY_LENGTHS.items()}
CASES |= {name: case(build, RAGGED[:2]) for name, build in BUILDS.items()}
TABLE = Table(CASES)


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name, tmp_path):
    TABLE.check(name, tmp_path)


def test_with_no_keys_in_the_whole_minibatch_it_gives_zeros(tmp_path):
    one = case(lambda g: attend(g, g.x, g.memory, causal=True), [([2, 1], [0, 0]), ([0], [2])])
    for result in run([one], tmp_path)[0]:
        assert [minibatch[0]["lengths"] for minibatch in result["runs"]] == [[2, 1], [0]]
        assert not any(any(value["values"]) for values in result["runs"] for value in values)


def test_dropout_takes_whole_weights_and_scales_the_rest(tmp_path):
    """The values are one-hot, so the result is the weights, which are all 1/2 before."""

    def build(g):
        values = g.concat(*(g.reshape(end(g.x), shape=[1]) for end in ends(g)))
        return g.scaled_dot_product_attention(g.memory, g.multiply(g.x, 0), values, dropout=0.2)

    def ends(g):
        return g.sequence_is_first, g.sequence_is_last

    variants = [Variant(training=True), Variant()]
    (results,) = run([case(build, [([2, 2], [300, 200])], variants=variants)], tmp_path)
    training, testing = (np.concatenate(sequences_of(one["runs"][0][0])) for one in results)
    assert set(testing.flat) == {0.5}
    assert set(training.flat) == {0, 0.625}
    assert (training == 0).mean() == pytest.approx(0.2, abs=0.05)


MISTAKES = {
    "heads": (lambda g: g.transformer_block(g.x, heads=2), r"'x' \[3\].*multiple of the 2 heads"),
    "an image": (lambda g: g.multi_head_attention(g.image), r"or \[steps, width\]"),
    "an odd head": (lambda g: g.multi_head_attention(g.x, rotary=True), "width is 3"),
    "no steps": (lambda g: g.rotary_positions(g.each), "not a sequence"),
    "widths": (lambda g: g.scaled_dot_product_attention(g.x, g.table, g.table), "same width"),
    "axes": (lambda g: g.scaled_dot_product_attention(g.x, g.x, g.memory), "'time'.*'other'"),
    "steps": (lambda g: g.multi_head_attention(g.x, g.table, g.each), "as many steps"),
    "a mask": (lambda g: attend(g, g.table, g.table, g.each), r"mask.*\[2, 6, 6\]"),
    "parameters": (lambda g: g.multi_head_attention(*[g.x] * 5), "its 4 parameters, but has 5"),
    "no limit": (lambda g: g.learned_positions(g.x), "'steps' must be"),
    "a short table": (lambda g: g.learned_positions(g.table, steps=5), "'steps' must be"),
    "a long sequence": (
        lambda g: g.learned_positions(g.x, steps=4, name="places"),
        "'places'.*sequence 2 has 5 steps.* 4",
    ),
    "a cycle": (lambda g: g.loop(g.x, [3], g.multi_head_attention), "is on a cycle"),
}
WRONG = Table(
    {name: case(build, RAGGED[:1], variants=[Variant()]) for name, (build, _) in MISTAKES.items()}
)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(name, tmp_path):
    (result,) = WRONG.results(name, tmp_path)
    assert re.search(MISTAKES[name][1], result.get("error", ""))
