"""Writes windows.json. It runs on CNTK's Python 3.6, and names each case as Lockstep would."""

import json
from pathlib import Path

import numpy as np

import cntk

IMAGE = [2, 7, 8]
REGIONS = [[0, 0, 14, 12], [3, 1, 9, 11], [10, 8, 25, 21]]


def pattern(shape, phase):
    """As in graphs.py."""
    index = np.arange(np.prod(shape), dtype=float)
    return (0.6 * np.sin(index * index * 0.7 + index + phase + 1)).reshape(shape).astype("float32")


def weight(*shape):
    return cntk.constant(pattern(shape, 0))


def convolution(x, kernel, stride, pads):
    return cntk.convolution(weight(2, 2, *kernel), x, (2, *stride), [True], [False, *pads])


def transposed(x, pads, **options):
    return cntk.convolution_transpose(
        weight(2, 1, 3, 2), x, (1, 2, 1), [True], [False, *pads], **options
    )


def unpooled(x, window, stride, pads):
    geometry = (window, stride, [False, *pads])
    return cntk.unpooling(
        cntk.pooling(x, cntk.AVG_POOLING, *geometry), x, cntk.MAX_UNPOOLING, *geometry
    )


def cases(x):
    conv = {"filters": 2, "bias": False, "pad": "auto"}
    back = {"filters": 1, "bias": False, "kernel": [3, 2], "stride": [2, 1]}
    both, neither, average = [True, True], [False, False], cntk.AVG_POOLING
    return [
        ("conv", dict(conv, kernel=[2, 3], stride=[1, 2]), convolution(x, (2, 3), (1, 2), both)),
        ("conv", dict(conv, kernel=[4, 2], stride=4), convolution(x, (4, 2), (4, 4), both)),
        (
            "conv",
            dict(conv, kernel=3, stride=2, pad=[0, "auto"]),
            convolution(x, (3, 3), (2, 2), [False, True]),
        ),
        ("conv_transpose", back, transposed(x, neither)),
        ("conv_transpose", dict(back, pad="auto"), transposed(x, both)),
        (
            "conv_transpose",
            dict(back, pad="auto", output_size=[14, 8]),
            transposed(x, both, output_shape=(1, 14, 8)),
        ),
        (
            "max_pool",
            {"window": [2, 3], "stride": 2, "pad": "auto"},
            cntk.pooling(x, cntk.MAX_POOLING, (2, 3), (2, 2), [False, *both]),
        ),
        (
            "max_pool",
            {"window": [2, 3], "stride": 2, "ceil": True},
            cntk.pooling(x, cntk.MAX_POOLING, (2, 3), (2, 2), ceil_out_dim=True),
        ),
        (
            "average_pool",
            {"window": 3, "stride": 2, "pad": "auto"},
            cntk.pooling(x, average, (3, 3), (2, 2), [False, *both]),
        ),
        (
            "average_pool",
            {"window": 3, "stride": 2, "pad": "auto", "count_pad": True},
            cntk.pooling(x, average, (3, 3), (2, 2), [False, *both], include_pad=True),
        ),
        (
            "average_pool",
            {"window": [2, 3], "stride": 2, "ceil": True, "count_pad": True},
            cntk.pooling(x, average, (2, 3), (2, 2), ceil_out_dim=True, include_pad=True),
        ),
        (
            "max_unpool",
            {"window": 3, "stride": 2, "pad": "auto"},
            unpooled(x, (3, 3), (2, 2), both),
        ),
        (
            "roi_pool",
            {"size": [2, 3], "scale": 0.5},
            cntk.roipooling(
                x,
                cntk.reconcile_dynamic_axes(cntk.constant(np.float32(REGIONS)), x),
                cntk.MAX_POOLING,
                (2, 3),
                0.5,
            ),
        ),
    ]


def main():
    x, image = cntk.input_variable(IMAGE), pattern([1, *IMAGE], 9)
    answers = []
    for op, options, function in cases(x):
        y = function.eval({x: image})[0]
        values = [round(value, 6) for value in y.ravel().tolist()]
        answers.append({"op": op, "options": options, "shape": y.shape, "values": values})
    lines = ",\n".join(map(json.dumps, answers))
    head = f'{{"image": {IMAGE}, "regions": {REGIONS}, "answers": [\n'
    Path(__file__).with_suffix(".json").write_text(head + lines + "\n]}\n")


main()
