"""Files that are damaged, hostile or beyond the importer: status 2, and the reason."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from building import declare, graph, model, node, save
from predictions import Case, faults_of, in_one_process
from program import lockstep

X = np.ones((2, 4), np.float32)
INPUT = [declare("x", X)]
ADD = [node("Add", ["x", "w"], ["y"])]
STORED = (Path(__file__).parent / "models" / "tagger.onnx").read_bytes()


def ints(*values):
    return np.array(values, np.int64)


def weight(dims, **fields):
    return {"w": TensorProto(name="w", dims=dims, data_type=TensorProto.FLOAT, **fields)}


def external(location, dims=(4,), **more):
    entries = {"location": location, **more}
    data = [
        onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in entries.items()
    ]
    constants = weight(dims, data_location=TensorProto.EXTERNAL, external_data=data)
    return model(ADD, INPUT, constants=constants)


def field(number, payload):
    head, size = bytearray([number << 3 | 2]), len(payload)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + payload


def with_graph(payload):
    return onnx.ModelProto(
        ir_version=8, opset_import=[{"version": 17}]
    ).SerializeToString() + field(7, payload)


def nested(depth):
    """As bytes, since protobuf itself refuses to nest so deep."""
    inner = graph([]).SerializeToString()
    for _ in range(depth):
        branch = node("If", ["x"], ["y"]).SerializeToString() + field(5, field(6, inner))
        inner = graph([]).SerializeToString() + field(1, branch)
    return with_graph(inner)


def endless_loop():
    names = ["turn", "goes_on", "state"]
    body = graph([], [declare(name, 0) for name in names], names[1:])
    return model([node("Loop", ["", "", "x"], ["y"], body=body)], INPUT)


def doubling(count):
    steps = [node("Concat", [f"v{i}"] * 2, [f"v{i + 1}"], axis=1) for i in range(count)]
    return model([node("Identity", ["x"], ["v0"]), *steps], INPUT, [f"v{count}"])


def unary(op, constants=None, **attributes):
    return model(
        [node(op, ["x", *(constants or {})], ["y"], **attributes)], INPUT, ["y"], constants
    )


UNSUPPORTED = [
    node("Det", ["x"], ["a"]),
    node("Det", ["a"], ["b"]),
    node("PythonOp", ["b"], ["c"], domain="org.pytorch"),
    node("Unique", ["x"], ["unused"]),
    node("DFT", ["c"], ["y"]),
]

BAD = {
    **{f"truncated at {size}": (STORED[:size], "truncated") for size in (2, 40, 1000, -5, -1)},
    "cyclic": (
        model([node("Add", ["x", "y"], ["a"]), node("Relu", ["a"], ["y"])], INPUT),
        "cyclic",
    ),
    "its own input": (model([node("Relu", ["y"], ["y"])], INPUT), "cyclic"),
    "unsupported": (model(UNSUPPORTED, INPUT), "supported: Det, PythonOp (of org.pytorch), DFT"),
    "old": (model([node("Add", ["x", "x"], ["y"])], INPUT, opset=6), "Add (of opset 6)"),
    "a new attribute": (unary("Relu", leak=0.5), "the Relu that gives 'y': its attribute 'leak'"),
    "nested": (nested(300), "nested more than 16 deep"),
    "a huge weight": (model(ADD, INPUT, constants=weight([2**40, 2**40])), "holds 0 bytes"),
    "a short weight": (model(ADD, INPUT, constants=weight([4], raw_data=b"abc")), "holds 3 bytes"),
    "a negative size": (model(ADD, INPUT, constants=weight([-4])), "negative size"),
    "a huge result": (unary("Expand", {"s": ints(2**40, 2, 4)}), "larger than the memory"),
    "doubling": (doubling(70), "larger than the memory"),
    "a huge range": (
        model([node("Range", [*"aba"], ["y"])], INPUT, ["y"], {"a": ints(1), "b": ints(10**8)}),
        "far more than its own size",
    ),
    "endless": (endless_loop(), "its own size|size of its file"),
    "empty nodes": (with_graph(b"\x0a\x00" * 4_000_000), "far more than its own size"),
    "an index outside": (unary("Gather", {"i": ints(4)}, axis=1), "index 4 lies outside"),
    "another shape": (model([node("Relu", ["x"], ["y"])], [declare("x", X.T)]), "takes [4, 2]"),
    "an absolute path": (external("/secret"), "outside the model's folder"),
    "a path upwards": (external("inner/../../secret"), "outside the model's folder"),
    "a link": (external("link"), "outside the model's folder"),
    "a linked folder": (external("up/secret"), "outside the model's folder"),
    "a neighbour": (external("beside/secret"), "outside the model's folder"),
    "a pipe": (external("pipe"), "not a regular file"),
    "no data": (external("absent"), "No such file"),
    "beyond the data": (external("inner/data", offset=12), "the tensor ends at 28"),
    "huge data": (external("inner/data", [2**50]), "the tensor ends at"),
    "a bad offset": (external("inner/data", offset=-8), "no number of bytes"),
    "a bad length": (external("inner/data", length=4), "its length is 4"),
}


@pytest.fixture
def folder(tmp_path):
    """A model's folder with data, and with links to data outside it."""
    folder = tmp_path / "models"
    for inner in (folder / "inner", tmp_path / "models-too"):
        inner.mkdir(parents=True)
    for file in (folder / "inner/data", tmp_path / "secret", tmp_path / "models-too/secret"):
        np.arange(6, dtype=np.float32).tofile(file)
    links = {"link": "../secret", "up": "..", "beside": "../models-too", "within": "inner/data"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    return folder


def test_each_is_refused_with_its_reason(tmp_path, folder):
    cases = [
        Case(name, save(proto, folder / f"{index}.onnx"), {"x": X}, [])
        for index, (name, (proto, _)) in enumerate(BAD.items())
    ]
    wrong = {
        case.name: (outcome.status, outcome.message)
        for case, outcome in zip(cases, in_one_process(cases, tmp_path / "out"), strict=True)
        if outcome.status != 2
        or not any(reason in outcome.message for reason in BAD[case.name][1].split("|"))
    }
    assert wrong == {}


def test_the_program_names_the_file_and_all_unsupported_ops(folder):
    path = save(BAD["unsupported"][0], folder / "model.onnx")
    assert lockstep("inspect", path).error() == (
        f"lockstep: error: {path}: it needs ONNX ops that are not supported: "
        "Det, PythonOp (of org.pytorch), DFT"
    )


def test_what_is_sound_is_read(tmp_path, folder):
    """Data within the folder, by a link too; and a part of a model that needs no unsupported op."""
    shifted = [X + np.arange(2, 6, dtype=np.float32)]
    cut = model([node("Neg", ["x"], ["a"]), node("Det", ["a"], ["y"])], INPUT)
    cases = [
        Case("data", save(external("inner/data", offset=8), folder / "a"), {"x": X}, shifted),
        Case(
            "link", save(external("within", offset=8, length=16), folder / "b"), {"x": X}, shifted
        ),
        Case("cut", save(cut, folder / "c"), {"x": X}, [-X], outputs=["a"]),
    ]
    assert faults_of(cases, in_one_process(cases, tmp_path / "out")) == {}
