"""Writes losses.json: what CNTK 2.7 gives for its own losses and metrics. See README.md."""

import json
from pathlib import Path

import numpy as np

import cntk

random = np.random.RandomState(0)


def normal(*shape):
    return random.normal(size=shape).round(3)


def shares(*shape):
    return random.uniform(0.05, 0.95, shape).round(2)


def one_hot(indices, classes):
    return np.eye(classes)[np.array(indices)]


def ask(function, *arrays, sequences=False, wrt=0):
    """The inputs, the value, and the gradients of its sum for the first `wrt` inputs."""
    declare = cntk.sequence.input_variable if sequences else cntk.input_variable
    inputs = [
        declare(x[0].shape[sequences:], dtype=np.float64, needs_gradient=i < wrt)
        for i, x in enumerate(arrays)
    ]
    model, data = function(*inputs), {x: arrays[i] for i, x in enumerate(inputs)}
    return {
        "inputs": [[x.tolist() for x in array] for array in arrays],
        "value": np.ravel(model.eval(data)).tolist(),
        "gradients": [
            np.concatenate([np.ravel(part) for part in model.grad(data, [x])]).tolist()
            for x in inputs[:wrt]
        ],
    }


def frames(tokens, starts, length):
    """2 at a token's first frame, and 1 at its others."""
    labels = one_hot([tokens[sum(s <= t for s in starts) - 1] for t in range(length)], 4)
    labels[starts] *= 2
    return labels


def ctc(delay):
    return ask(
        lambda z, y: cntk.forward_backward(cntk.labels_to_graph(y), z, 3, delay),
        [normal(9, 4), normal(5, 4)],
        [frames([0, 2, 2, 1], [0, 2, 4, 7], 9), frames([1, 0], [0, 2], 5)],
        sequences=True,
        wrt=1,
    )


def edits(first, second, *options):
    pair = ([one_hot(tokens, 4)] for tokens in (first, second))
    return ask(lambda a, b: cntk.edit_distance_error(a, b, *options), *pair, sequences=True)


def ranking(function, wrt):
    """Its gradient takes the wrong pairs of scores after two equal gains, so those come last."""
    scores = np.array([0.3, 1.2, -0.5, 1.2, 0.1, 0.4, 2.0, -1.0, 0.5])
    gains = np.array([7, 3, 1, 0, 0, 0, 3, 2, 1.0])
    groups = np.array([4, 4, 4, 4, 9, 9, 2, 2, 2.0])
    return ask(function, scores[:, None], gains[:, None], groups[:, None], wrt=wrt)


def nce():
    """All the noise is one class's, but for a trace, so the draws are known."""
    weight, bias, noise = normal(5, 3), normal(5, 1), np.array([1e-12, 2e-12, 3, 1e-12, 1e-12])
    w, b = (cntk.parameter(init=x, dtype=np.float64) for x in (weight, bias))
    answer = ask(
        lambda x, y: cntk.nce_loss(w, b, x, y, cntk.constant(noise, dtype=np.float64), 4),
        normal(3, 3),
        one_hot([2, 0, 4], 5),
        wrt=1,
    )
    return dict(answer, weight=weight.tolist(), bias=bias.tolist(), noise=noise.tolist())


SAID, MEANT = [0, 0, 1, 2, 2, 3, 1, 0], [1, 2, 2, 3, 1, 0, 0, 3]
answers = {
    "binary": ask(cntk.binary_cross_entropy, shares(3, 2), shares(3, 2), wrt=1),
    "weighted": ask(
        cntk.weighted_binary_cross_entropy, shares(4, 1), shares(4, 1).round(), shares(4, 1), wrt=1
    ),
    "along an axis": ask(
        lambda z, y: cntk.cross_entropy_with_softmax(z, y, 0),
        normal(2, 3, 2),
        shares(2, 3, 2),
        wrt=1,
    ),
    "errors along an axis": ask(
        lambda z, y: cntk.classification_error(z, y, 0),
        normal(3, 3, 4),
        one_hot(random.randint(3, size=(3, 4)), 3).transpose(0, 2, 1),
    ),
    "top 2": ask(
        lambda z, y: cntk.classification_error(z, y, topN=2),
        normal(8, 4),
        one_hot(random.randint(4, size=8), 4),
    ),
    "ctc": ctc(-1),
    # With a longer delay it is wrong: the loss can exceed that of this one.
    "ctc, delay 0": ctc(0),
    "edits": edits(SAID, MEANT, 1, 1, 1, False, []),
    "edits, squashed": edits(SAID, MEANT, 1, 1, 1, True, [3]),
    "edits, dear gaps": edits(SAID, MEANT, 1, 5, 4, False, []),
    "edits, dear substitutions": edits([0, 1, 2, 3, 1], [3, 1, 0, 0, 2], 9, 1, 2, False, []),
    "lambda rank": ranking(cntk.lambda_rank, 1),
    "ndcg": ranking(cntk.ndcg_at_1, 0),
    "nce": nce(),
}
lines = (f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items())
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
