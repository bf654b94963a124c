"""Convolution, pooling and cropping: values, gradients and mistakes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import windows
from graphs import ALL_VARIANTS, Case, Graph, Table, Variant, check, pattern, run
from scene import case

LINE, PLANE, SOLID = [4, 9], [4, 7, 8], [2, 5, 4, 6]


def on(shape, build, batches=(3,), **options):
    """`build` makes an output, or a list of them, of a graph and its input."""
    graph, random = Graph(), np.random.default_rng(0)
    outputs = build(graph, graph.input(name="x", shape=shape))
    data = [{"x": random.normal(size=(batch, *shape))} for batch in batches]
    return Case(graph, outputs if isinstance(outputs, list) else [outputs], data, **options)


def one(op, shape, **options):
    return on(shape, lambda g, x: getattr(g, op)(x, **options))


# Each serves both directions.
CONVOLUTIONS = {
    "1-D": (LINE, {"kernel": 3, "stride": 2, "pad": 1, "activation": "relu"}),
    "1-D, dilated": (LINE, {"kernel": 3, "dilation": 2, "pad": 4, "pad_end": 0, "bias": False}),
    "3-D": (SOLID, {"kernel": [2, 3, 2], "stride": [2, 1, 2], "pad": [1, 0, 1]}),
    "3-D, flat kernel": (SOLID, {"kernel": [1, 1, 3], "pad": "same", "groups": 2}),
    "3-D, all at once": (
        SOLID,
        {"kernel": 2, "dilation": [2, 1, 3], "groups": 2, "pad": ["auto", 1, "same"]},
    ),
    "groups": (PLANE, {"kernel": 3, "groups": 2, "pad": 1, "activation": "relu"}),
    "depthwise": (PLANE, {"filters": 4, "kernel": 3, "groups": "depthwise", "stride": 2, "pad": 1}),
    "depthwise, twice": (PLANE, {"filters": 8, "kernel": [2, 3], "groups": "depthwise"}),
    "dilated": (PLANE, {"kernel": 3, "dilation": [2, 3], "stride": [2, 1], "pad": "same"}),
    "dilated past the image": (
        [2, 2, 1],
        {"kernel": 2, "dilation": 3, "pad": [1, 2], "pad_end": [2, 1]},
    ),
    "uneven padding": (PLANE, {"kernel": 3, "pad": [2, 0], "pad_end": [0, 1]}),
    "auto": (PLANE, {"kernel": [2, 3], "stride": [1, 2], "pad": "auto"}),
    "auto, skipping cells": (PLANE, {"kernel": [2, 1], "stride": 4, "pad": "auto"}),
    "unshared": ([2, 4, 3], {"kernel": [3, 2], "stride": [2, 1], "pad": [1, 0], "shared": False}),
    "unshared rows": (
        [4, 3, 5],
        {"kernel": 2, "dilation": [1, 2], "groups": 2, "shared": [False, True]},
    ),
    "unshared, 1-D": ([2, 5], {"kernel": 3, "pad": "auto", "shared": False, "activation": "relu"}),
    "unshared, 3-D": ([2, 3, 3, 2], {"kernel": [2, 1, 2], "shared": [False, True, False]}),
}

POOLS = {
    "1-D": (LINE, {"window": 3, "stride": 2, "pad": 1}),
    "3-D": (SOLID, {"window": [2, 3, 2], "stride": [2, 1, 3], "pad": [1, 0, 1]}),
    "plain": (PLANE, {"window": 2}),
    "overlapping": (PLANE, {"window": 3, "stride": 1, "pad": [2, 0], "pad_end": [0, 1]}),
    "ceil": (PLANE, {"window": [2, 3], "stride": 2, "ceil": True}),
    "ceil, starting beyond": (
        [1, 5, 5],
        {"window": 2, "stride": [2, 3], "pad": [1, 0], "ceil": True},
    ),
    "auto": (PLANE, {"window": [2, 3], "stride": [4, 2], "pad": "auto"}),
    "whole rows": (PLANE, {"window": [1, "all"]}),
}


def unpooled(shape, options):
    """The values differ even where windows share their winner."""
    return on(shape, lambda g, x: g.max_unpool(g.average_pool(x, **options), x, **options))


def with_regions(regions, **options):
    graph, random = Graph(), np.random.default_rng(1)
    x, given = graph.input(name="x", shape=PLANE), graph.input(name="regions", shape=[3, 4])
    data = {"x": random.normal(size=(len(regions), *PLANE)), "regions": np.array(regions, float)}
    return Case(graph, [graph.roi_pool(x, given, **options)], [data])


REGIONS = [
    [[0, 0, 7, 6], [2, 1, 4, 5], [3, 3, 3, 3]],
    [[-3, -2, 1, 2], [5, 4, 13, 11], [6.5, 2.5, 1, 0]],
]


def on_a_cycle(g):
    def step(h):
        wide = g.conv_transpose(g.add(g.image, h), filters=2, kernel=2, stride=2, groups=2)
        narrow = g.max_unpool(g.average_pool(wide, window=3), g.image, window=2, ceil=True)
        return g.tanh(g.add(narrow, g.crop(wide, g.image, offset=[1, 2])))

    return g.loop(g.image, [2, 3, 3], step)


CASES = {
    **{
        f"{op}, {name}": one(op, shape, **{"filters": 6} | options)
        for op in ("conv", "conv_transpose")
        for name, (shape, options) in CONVOLUTIONS.items()
    },
    "3-D, only padding in depth": one(
        "conv", [2, 1, 3, 3], filters=2, kernel=[1, 2, 2], stride=[3, 1, 1], pad=[1, 0, 0]
    ),
    "depthwise, in several tasks": on(
        [3, 6, 10, 9], lambda g, x: g.conv(x, filters=3, groups=3, kernel=2, dilation=2, pad=1), [3]
    ),
    "transpose, padded out": one(
        "conv_transpose", LINE, filters=2, kernel=3, stride=3, output_pad=2
    ),
    "transpose, to a size": one(
        "conv_transpose", PLANE, filters=2, kernel=3, stride=2, pad="auto", output_size=[14, 15]
    ),
    **{
        f"{op}, {name}": one(op, shape, **options)
        for op in ("max_pool", "average_pool")
        for name, (shape, options) in POOLS.items()
    },
    **{f"max_unpool, {name}": unpooled(*pair) for name, pair in POOLS.items()},
    "average of whole windows": one(
        "average_pool", PLANE, window=3, pad=1, ceil=True, count_pad=True
    ),
    "regions": with_regions(REGIONS, size=[2, 3]),
    "regions, scaled": with_regions(REGIONS, size=2, scale=0.5),
    "regions of each step": case(
        lambda g: g.roi_pool(g.image, g.multiply(g.parameter(shape=[2, 4]), 4), size=2)
    ),
    "crop": on(SOLID, lambda g, x: g.crop(x, g.max_pool(x, window=2), offset=[3, 0, 1])),
    "of a parameter": on(
        [2, 5],
        lambda g, x: g.add(x, g.conv_transpose(g.parameter(shape=[3, 2]), filters=2, kernel=4)),
    ),
    "on a cycle": case(on_a_cycle),
}
TABLE = Table(CASES)


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name, tmp_path):
    TABLE.check(name, tmp_path)


def test_the_reference_is_pytorchs_where_that_has_the_op():
    x, weight = torch.randn(*PLANE).double(), torch.randn(4, 3, 3, 2).double()
    pool = {"window": 3, "stride": 2, "pad": 1, "ceil": True}
    maxima, winners = functional.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
    pairs = [
        (
            windows.conv_transpose(
                x, weight, filters=6, stride=2, pad=1, output_pad=1, groups=2, dilation=3
            ),
            functional.conv_transpose2d(x, weight, None, 2, 1, 1, 2, 3),
        ),
        (windows.max_pool(x, **pool), maxima),
        (windows.average_pool(x, **pool), functional.avg_pool2d(x, 3, 2, 1, True, False)),
        (
            windows.max_unpool(maxima, x, **pool),
            functional.max_unpool2d(maxima, winners, 3, 2, 1, x.shape[1:]),
        ),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs)


def test_values_are_cntks(tmp_path):
    stored = json.loads((Path(__file__).parent / "cntk" / "windows.json").read_text())
    data = {"x": pattern([1, *stored["image"]], 9).numpy(), "regions": [stored["regions"]]}
    cases = []
    for answer in stored["answers"]:
        g, op, options = Graph(), answer["op"], answer["options"]
        inputs = [g.input(name="x", shape=stored["image"])]
        if op == "max_unpool":
            inputs.insert(0, g.average_pool(inputs[0], **options))
        if op == "roi_pool":
            inputs.append(g.input(name="regions", shape=[3, 4]))
        cases.append(Case(g, [getattr(g, op)(*inputs, **options)], [data], [Variant()], False))
    for (result,), answer in zip(run(cases, tmp_path), stored["answers"], strict=True):
        ((got,),), what = result["runs"], f"{answer['op']} {answer['options']}"
        assert got["shape"] == answer["shape"], what
        np.testing.assert_allclose(got["values"], answer["values"], 0, 2e-6, False, what)


def upsampled(g, x):
    """The stride of a fully convolutional net, and back: cell i of x is cell i + 5 here."""
    small = g.max_pool(g.relu(g.conv(x, filters=2, kernel=3, pad=5)), window=2)
    return g.conv_transpose(small, filters=2, kernel=4, stride=2)


def skip_connection(g, x):
    """As in U-Net. The inner path loses 2 cells at half the size, on each side."""
    early = g.conv(x, filters=2, kernel=[3, 1])
    inner = g.conv(g.average_pool(early, window=2), filters=2, kernel=[3, 5])
    return g.crop(early, g.conv_transpose(inner, filters=2, kernel=2, stride=2))


def declared_alike(g, x):
    twin = g.reshape(g.dense(x, units=168), shape=[1, 12, 14])
    return g.crop(upsampled(g, twin), x, twin, x)


# Worked out from the centres of the windows.
OFFSETS = [
    (lambda g, x: g.crop(upsampled(g, x), x), [5, 5]),
    (skip_connection, [2, 4]),
    (
        lambda g, x: g.crop(upsampled(g, x), g.crop(x, g.max_pool(x, window=2), offset=[1, 3])),
        [6, 8],
    ),
    (declared_alike, [5, 5]),
]


def test_crop_finds_its_offsets(tmp_path):
    cases = [on([1, 12, 14], build, variants=ALL_VARIANTS[2:]) for build, _ in OFFSETS]
    for own, results, (_, offset) in zip(cases, run(cases, tmp_path), OFFSETS, strict=True):
        crop = own.outputs[0]
        crop.options["offset"], crop.inputs = offset, crop.inputs[:2]
        check(own, results)


def applying(op, **options):
    return lambda g, x: getattr(g, op)(x, **options)


MISTAKES = [
    (applying("conv", filters=6, kernel=1, groups=3), "3 groups must divide"),
    (applying("conv", filters=6, kernel=1, groups="depthwise"), "4 groups must divide"),
    (applying("conv", filters=1, kernel=[1, 1, 1]), "[height, width]"),
    (applying("conv", filters=1, kernel=3, dilation=4), "a kernel of 9 does not fit"),
    (applying("conv", filters=1, kernel=2**30, dilation=2**30, pad="same"), "no memory"),
    (applying("conv", filters=1, kernel=1, pad="same", pad_end=1), "'pad_end' must be 0"),
    (applying("conv", filters=1, kernel=257, pad="same", shared=False), "at most 256"),
    (applying("conv_transpose", filters=1, kernel=2, pad=4), "leaves nothing"),
    (applying("conv_transpose", filters=1, kernel=2, stride=2, output_pad=2), "back to 8"),
    (applying("conv_transpose", filters=1, kernel=2, output_size=9), "back to 8"),
    (applying("conv_transpose", filters=1, kernel=1, output_size=7, output_pad=1), "not both"),
    (applying("conv_transpose", filters=1, kernel=2**30, dilation=2**30), "no memory"),
    (applying("average_pool", window=2, pad_end=2), "'pad_end' must be less"),
    (applying("max_pool", window=2**16, pad="same"), "at most 2147483647 cells"),
    (lambda g, x: g.max_pool(g.reshape(x, shape=[1, 2, 2, 7, 8]), window=1), "takes an image"),
    (lambda g, x: g.max_unpool(x, x, window=2), "gives float64 [4, 3, 4]"),
    (lambda g, x: g.roi_pool(x, x, size=2), "[count, 4]"),
    (lambda g, x: g.roi_pool(x, g.log(g.parameter(shape=[9, 4])), size=2), "not a number"),
    (lambda g, x: g.crop(x, x, offset=1), "does not fit"),
    (lambda g, x: g.crop(x, g.max_pool(x, window=2)), "differ in size"),
    (lambda g, x: g.crop(x, g.conv(x, filters=1, kernel=1, pad=1)), "does not cover"),
    (lambda g, x: g.crop(x, g.parameter(shape=[1, 2, 2])), "do not come from one image"),
    (lambda g, x: g.crop(x, x, x), "two inputs, or four"),
    (applying("group_norm", groups=3), "do not divide into 3 groups"),
    (applying("layer_norm", axis=3), "has 3 axes"),
]


def test_mistakes_are_named(tmp_path):
    cases = [on(PLANE, build, variants=[Variant()]) for build, _ in MISTAKES]
    for (result,), (_, says) in zip(run(cases, tmp_path), MISTAKES, strict=True):
        assert says in result.get("error", "")
