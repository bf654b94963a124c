"""Every case of every op, exported, passes ONNX's checker and agrees with ONNX Runtime."""

import dataclasses
import importlib
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from graphs import Table, Variant, assert_close, sequences_of

# The ops that have no export, as docs/models.md lists them.
REFUSED = re.compile(
    r"max_unpool|roi_pool|random_(?!sample_inclusion).*|ctc_loss|edit_distance|lambda_rank|ndcg_at_1|nce_loss"
    r"|class_cross_entropy|sequence_(where|gather|scatter|reshape)|(gather|scatter)_packed"
)
# These index the steps of all sequences, or have a nested output.
OVER_ALL_STEPS = {"math: negatives", "ops: nested"}


def is_refused(node):
    return REFUSED.fullmatch(node.op) or not np.all(node.options.get("shared", True))


def all_cases():
    for file in sorted(Path(__file__).parent.glob("test_*.py")):
        if file != Path(__file__):
            for name, case in getattr(importlib.import_module(file.stem), "CASES", {}).items():
                yield f"{file.stem[5:]}: {name}", case


SUBJECTS = dict(all_cases())


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Each case runs on a ragged minibatch, and on the first sequence of that alone."""
    folder = tmp_path_factory.mktemp("exported")
    cases = {}
    for index, (name, case) in enumerate(SUBJECTS.items()):
        ragged = {node.name: case.minibatches[0][node.name] for node in case.inputs}
        alone = {key: value[:1] for key, value in ragged.items()}
        exports = ((f"{folder}/{index}-ragged", "{lengths: true, indices: true}"),)
        minibatches = [ragged]
        if any(node.options.get("sequence") for node in case.inputs):
            exports += ((f"{folder}/{index}-alone", ""),)
            minibatches += [alone]
        variants = [Variant("float32", device="cpu", exports=exports)]
        cases[name] = dataclasses.replace(
            case, minibatches=minibatches, variants=variants, differentiate=False
        )
    return Table(cases), folder


def padded(sequences):
    """The padding must not matter, so it is not 0."""
    arrays = list(map(np.asarray, sequences))
    longest = max(map(len, arrays))
    spare = [[(0, longest - len(x))] + [(0, 0)] * (x.ndim - 1) for x in arrays]
    return np.stack(
        [np.pad(x, pad, constant_values=3) for x, pad in zip(arrays, spare, strict=True)]
    )


def arrays_for(session, case, minibatch):
    types = {"float": "float32", "double": "float64"}
    nodes = {node.name: node for node in case.inputs}
    axes = {}
    for name, node in nodes.items():
        axis = node.options.get("sequence")
        axes["time" if axis is True else axis] = minibatch[name]
    for port in session.get_inputs():
        if port.name not in nodes:
            axis = re.sub(r"_?lengths.*", "", port.name) or "time"
            yield port.name, np.array(list(map(len, axes[axis])))
            continue
        options, data = nodes[port.name].options, minibatch[port.name]
        array = padded(data) if options.get("sequence") else np.asarray(data)
        kind = port.type[len("tensor(") : -1]
        if "classes" in options and kind == "int64":
            array = array.argmax(-1)
        yield port.name, array.astype(types.get(kind, kind))


def check(path, case, minibatch, wanted):
    onnx.checker.check_model(onnx.load(path), full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    arrays = session.run(None, dict(arrays_for(session, case, minibatch)))
    for port, array, value in zip(session.get_outputs(), arrays, wanted, strict=True):
        lengths, lead = value["lengths"], array.ndim - len(value["shape"])
        rows = array.astype(float)[(None,) * (lead == 0)]
        rows = rows if lead == 2 else rows[:, None]
        got = [row[:length] for row, length in zip(rows, lengths, strict=True)]
        assert_close(got, sequences_of(value), 2e-5, port.name)
        assert not any(row[length:].any() for row, length in zip(rows, lengths, strict=True))


@pytest.mark.parametrize("name", SUBJECTS)
def test_agrees_or_is_refused_by_name(name, exported):
    table, folder = exported
    case, (result,) = table.cases[name], table.results(name, folder)
    named = set(re.findall(r"(\w+) \(as", result.get("error", "")))
    refused = {node.op for node in case.nodes if is_refused(node)}
    assert named >= refused - {"sequence_reshape"}
    if refused or name in OVER_ALL_STEPS:
        assert named
        return
    assert "error" not in result, result["error"]
    for (path, _), minibatch, wanted in zip(
        case.variants[0].exports, case.minibatches, result["runs"], strict=True
    ):
        check(path, case, minibatch, wanted)
