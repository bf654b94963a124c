"""Writes general.json: CNTK 2.7's answers where PyTorch has no like op. See README.md."""

import json
from pathlib import Path

import numpy as np

import cntk

random = np.random.RandomState(0)


def normal(*shape):
    return random.normal(size=shape).round(2)


def halves(*shape):
    return random.randint(-5, 6, shape) / 2


def ask(function, arrays, op, smooth=True, **options):
    """With the first input's gradient, for the root gradient that the driver gives."""
    inputs = [cntk.input_variable(x.shape[1:], np.float64, needs_gradient=True) for x in arrays]
    model, data = function(*inputs), {x: arrays[i] for i, x in enumerate(inputs)}
    value = np.asarray(model.eval(data))
    answer = {"op": op, "options": options, "inputs": [x.tolist() for x in arrays]}
    answer["value"] = value.ravel().tolist()
    if smooth:
        index = np.arange(value.size)
        root = 0.6 * np.sin(index * index * 0.7 + index + 1).reshape(value.shape)
        state, _ = model.forward(data, model.outputs, set(model.outputs))
        gradients = model.backward(state, {model.output: root}, {inputs[0]})
        answer["gradient"] = np.ravel(gradients[inputs[0]]).tolist()
    return answer


ANSWERS = [
    ask(cntk.round, [halves(2, 6)], "Round", smooth=False),
    ask(cntk.clip, [halves(2, 6), -np.ones((2, 1)), np.ones((2, 1))], "Clip"),
    ask(cntk.hardmax, [halves(2, 3, 4)], "Hardmax", smooth=False),
    ask(lambda x: cntk.reduce_min(x, 1), [halves(2, 3, 6)], "ReduceMin", axes=1),
    ask(lambda x: cntk.reduce_log_sum_exp(x, 0), [normal(2, 3, 2)], "ReduceLogSum", axes=0),
    ask(
        lambda a, b: cntk.times(a, b, output_rank=2),
        [normal(2, 3, 2), normal(2, 3, 2, 2, 2)],
        "Times",
        output_rank=2,
    ),
    ask(cntk.times_transpose, [normal(2, 3), normal(2, 4, 3)], "TransposeTimes"),
    ask(cntk.cosine_distance, [normal(2, 4), normal(2, 4)], "CosineDistance"),
    ask(
        lambda a, b: cntk.cosine_distance_with_negative_samples(a, b, 2, 3),
        [normal(5, 3), normal(5, 3)],
        "CosineDistanceWithNegativeSamples",
        shift=2,
        negatives=3,
    ),
    ask(lambda x: cntk.slice(x, 0, 1, -1, -2), [normal(2, 8)], "Slice", begin=1, end=-1, stride=-2),
    ask(
        lambda a, b: cntk.splice(a, b, axis=0), [normal(2, 1, 1), normal(2, 2, 3)], "Splice", axis=0
    ),
    ask(
        lambda x: cntk.pad(x, [(2, 0), (1, 3)], cntk.ops.SYMMETRIC_PAD),
        [normal(2, 2, 3)],
        "Pad",
        before=[2, 1],
        after=[0, 3],
        mode="symmetric",
    ),
]

lines = ",\n".join(json.dumps(answer, sort_keys=True) for answer in ANSWERS)
Path(__file__).with_suffix(".json").write_text("[\n" + lines + "\n]\n")
