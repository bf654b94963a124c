"""The normalisations: values and gradients."""

import pytest
import torch
from torch.nn import functional

from graphs import Table
from per_sample import with_parameters
from scene import case


@with_parameters
def layer_norm(x, *parameters, axis=-1, eps=1e-5, **_):
    return functional.layer_norm(x, x.shape[axis:], *parameters, eps=eps)


@with_parameters
def rms_norm(x, weight=1, shift=0, axis=-1, eps=1e-5, **_):
    axes = list(range(x.dim()))[axis:]
    return x * torch.rsqrt(x.square().mean(axes, keepdim=True) + eps) * weight + shift


@with_parameters
def group_norm(x, *parameters, groups, eps=1e-5, **_):
    return torch.group_norm(x[None], groups, *parameters, eps=eps)[0]


@with_parameters
def standardize(x, mean, inverse):
    return (x - mean) * inverse


@with_parameters
def unstandardize(x, mean, inverse):
    return x / inverse + mean


@with_parameters
def data_mean(_, value, count):
    """Outside a training it is only its value."""
    return value.detach()


@with_parameters
def data_inverse_deviation(_, value, count):
    return value.detach()


@with_parameters
def assign(_, x, frozen):
    return x


def statistics(g):
    return g.standardize(g.x, g.data_mean(g.x), g.data_inverse_deviation(g.x))


def wide(g):
    return g.conv(g.image, filters=6, kernel=3, pad=1)


BUILDS = {
    "layer": lambda g: [g.layer_norm(g.table), g.layer_norm(g.image, axis=1, eps=0.1)],
    "layer, fewer parameters": lambda g: [
        g.layer_norm(g.x, affine=False),
        g.layer_norm(g.table, axis=-2, bias=False),
    ],
    "layer, given parameters": lambda g: g.layer_norm(
        g.x, g.parameter(shape=[3]), g.parameter(shape=[3])
    ),
    "layer, of a parameter": lambda g: g.add(g.layer_norm(g.parameter(shape=[2, 3])), g.x),
    "layer, in a loop": lambda g: g.loop(g.x, [3], lambda h: g.layer_norm(g.add(g.x, h), eps=0.5)),
    "rms": lambda g: [g.rms_norm(g.x), g.rms_norm(g.image, axis=0, bias=True, eps=0.3)],
    "group": lambda g: [g.group_norm(wide(g), groups=count) for count in (1, 3, 6)],
    "group, of a vector": lambda g: g.group_norm(g.dense(g.x, units=8), groups=2, affine=False),
    "standardize": lambda g: g.standardize(g.image, g.parameter(shape=[2, 1, 1]), g.x),
    "unstandardize": lambda g: g.unstandardize(g.x, g.parameter(shape=[3]), g.exp(g.x)),
    "statistics": statistics,
    "assign, frozen": lambda g: g.add(
        g.x, g.assign(g.parameter(shape=[3]), g.tanh(g.parameter(shape=[3])), frozen=True)
    ),
}

CASES = {name: case(build) for name, build in BUILDS.items()}
TABLE = Table(CASES)


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name, tmp_path):
    TABLE.check(name, tmp_path)
