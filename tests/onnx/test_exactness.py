"""What ONNX's own cases leave out, against NumPy and Python's integers."""

import math

import numpy as np

from building import declare, graph, model, node, save
from predictions import Case, faults_of, in_one_process

LEAST, MOST = -(2**63), 2**63 - 1
A = np.array([[2**53 + 1, MOST, LEAST, -(2**60) - 3], [MOST - 1, 2**62 + 7, -7, 6]])
B = np.array([[3, 1, 2**62, 2**31 + 5], [MOST, -(2**31) - 1, 2, -3]])
BYTES = np.array([[200, 3, 255, 16]], np.uint8)
WORDS = np.array([[2**32 - 1, 2**31 + 3]], np.uint32)
X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(2, 3, 4)


def ints(*values):
    return np.array(values, np.int64)


def exactly(function, *arrays):
    return np.vectorize(function, [object])(*(x.astype(object) for x in arrays)).astype(np.int64)


WIDE_WINDOW = {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4}
WIDE_WINDOW |= {"ceil_mode": 1, "count_include_pad": 1}
QUOTIENTS = exactly(lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1), A, B)

# An op, its attributes, its inputs, its constants after those, and the result.
OPS = [
    ("Add", {}, [A, B], [], A + B),
    ("Sub", {}, [A], [ints(2**53 + 1)], A - (2**53 + 1)),
    ("Mul", {}, [A, B], [], A * B),
    ("Div", {}, [A, B], [], QUOTIENTS),
    ("Mod", {}, [A, B], [], exactly(lambda a, b: a % b, A, B)),
    ("Equal", {}, [A], [ints(2**53)], A == 2**53),
    ("Less", {}, [A], [ints(MOST)], A < MOST),
    ("Concat", {"axis": 1}, [A, B], [], np.concatenate([A, B], 1)),
    ("Gather", {"axis": 1}, [A], [ints(2, 0, 1)], A[:, [2, 0, 1]]),
    ("Slice", {}, [A], [ints(-1), ints(LEAST), ints(1), ints(-2)], A[:, ::-2]),
    ("Pad", {}, [A], [ints(0, 1, 0, 0), ints(MOST)], np.c_[[MOST] * 2, A]),
    ("Tile", {}, [A], [ints(1, 2)], np.tile(A, 2)),
    ("ReduceSum", {}, [A], [ints(1)], A.sum(1, keepdims=True)),
    ("ReduceMax", {"axes": [0]}, [np.stack([A, A - 1])], [], np.maximum(A, A - 1)[None]),
    ("ReduceMin", {"axes": [1]}, [A], [], A.min(1, keepdims=True)),
    ("CumSum", {}, [A], [ints(1)], A.cumsum(1)),
    ("ArgMax", {"axis": 1, "keepdims": 0}, [ints(MOST - 1, MOST)[None]], [], ints(1)),
    ("Cast", {"to": 6}, [A], [], A.astype(np.int32)),
    ("Cast", {"to": 3}, [A], [], A.astype(np.int8)),
    ("Cast", {"to": 9}, [A * 2**32], [], A * 2**32 != 0),
    ("Mul", {}, [BYTES, BYTES], [], BYTES * BYTES),
    ("Sub", {}, [BYTES], [BYTES[:, ::-1]], BYTES - BYTES[:, ::-1]),
    ("Mul", {}, [WORDS, WORDS], [], WORDS * WORDS),
    ("Erf", {}, [X**5], [], np.vectorize(math.erf)(X**5).astype(np.float32)),
    ("Atan", {}, [X**41], [], np.arctan(X**41)),
    ("Asinh", {}, [X**41], [], np.arcsinh(X**41)),
    ("Pad", {}, [ints(1, 2, 3)], [ints(-4, 2), ints(-1)], ints(-1)),
    (
        "AveragePool",
        WIDE_WINDOW,
        [X[None, :1, :2, :2]],
        [],
        X[None, :1, :2, :2].sum((2, 3), keepdims=True) / 9,
    ),
    ("Einsum", {"equation": "bij,bkj,k->ib"}, [X, X], [X[0, :, 0]], None),
]


def op_case(index, folder, is_folded):
    """Known values take another way, so each case also runs with all its inputs as constants."""
    op, attributes, inputs, constants, expected = OPS[index]
    arrays = {f"v{i}": x for i, x in enumerate([*inputs, *constants])}
    if expected is None:
        expected = np.einsum(attributes["equation"], *arrays.values())
    given = {} if is_folded else dict(list(arrays.items())[: len(inputs)])
    proto = model(
        [node(op, list(arrays), ["y"], **attributes)],
        [declare(name, x) for name, x in given.items()],
        constants={name: x for name, x in arrays.items() if name not in given},
    )
    name = f"{index} {op} {is_folded}"
    return Case(name, save(proto, folder / f"{name}.onnx"), given, [expected], 1e-5, 0)


def test_ops(tmp_path):
    cases = [
        op_case(i, tmp_path, is_folded) for i in range(len(OPS)) for is_folded in (False, True)
    ]
    assert faults_of(cases, in_one_process(cases, tmp_path / "out")) == {}


def branches():
    sides = {
        name: graph([node(op, ["x"], [name])], outputs=[name])
        for name, op in (("then_branch", "Neg"), ("else_branch", "Abs"))
    }
    size = [node("Shape", ["x"], ["s"], start=0, end=1), node("Equal", ["s", "two"], ["is_two"])]
    return [*size, node("If", ["is_two"], ["y"], **sides)]


def test_what_mixes_samples_sees_the_whole_batch(tmp_path):
    """Though the batch is symbolic, and larger than the minibatches that `predict` cuts."""
    x = np.random.default_rng(0).normal(size=(70, 3)).astype(np.float32)
    flat = [node("Reshape", ["x", "rows_of_two"], ["y"])]
    count = [node("Size", ["x"], ["n"]), node("CastLike", ["n", "x"], ["m"])]
    models = {
        "mean": ([node("ReduceMean", ["x"], ["y"], axes=[0])], x.mean(0, keepdims=True)),
        "softmax": ([node("Softmax", ["x"], ["y"], axis=0)], np.exp(x) / np.exp(x).sum(0)),
        "pairs": ([node("Gemm", ["x", "x"], ["y"], transB=1)], x @ x.T),
        "reshape": (flat, x.reshape(-1, 2)),
        "transpose": ([node("Transpose", ["x"], ["y"])], x.T),
        "sample": ([node("Gather", ["x", "two"], ["y"])], x[2:3]),
        "size": ([*count, node("Div", ["x", "m"], ["y"])], x / 210),
        "branch": (branches(), abs(x)),
    }
    constants = {"two": ints(2), "rows_of_two": ints(-1, 2)}
    cases = []
    for name, (nodes, expected) in models.items():
        proto = model(nodes, [declare("x", x, ["batch", 3])], constants=constants)
        cases.append(Case(name, save(proto, tmp_path / name), {"x": x}, [expected], 1e-5, 1e-6))
    assert faults_of(cases, in_one_process(cases, tmp_path / "out")) == {}
