"""The node cases of Debian's libonnx-testdata."""

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from predictions import Case, faults_of

FOLDER = Path("/usr/share/libonnx-testdata/data/node")
# Their expected values are one generator's random numbers, or bfloat16 that is cut, not rounded.
LEFT_OUT = re.compile("training_dropout|bernoulli|BFLOAT16")


def read_array(file, info):
    """What no npy file can hold, such as a sequence, is a scalar: the model must be refused."""
    if not info.type.HasField("tensor_type"):
        return np.zeros((), np.float32)
    return numpy_helper.to_array(onnx.load_tensor(file))


def read_case(folder):
    model = onnx.load(folder / "model.onnx")
    data = folder / "test_data_set_0"
    inputs = {
        info.name: read_array(data / f"input_{i}.pb", info)
        for i, info in enumerate(model.graph.input)
    }
    expected = [
        read_array(data / f"output_{i}.pb", info) for i, info in enumerate(model.graph.output)
    ]
    inputs = {name: x.astype(str) if x.dtype == object else x for name, x in inputs.items()}
    return Case(folder.name, folder / "model.onnx", inputs, expected), model


def read_cases():
    folders = [folder for folder in sorted(FOLDER.iterdir()) if not LEFT_OUT.search(folder.name)]
    return zip(*map(read_case, folders), strict=True)


def judge(cases, outcomes):
    """The names of those that pass. All others must have been refused, with a reason."""
    refused = {
        case.name
        for case, outcome in zip(cases, outcomes, strict=True)
        if outcome.status == 2 and outcome.message and not outcome.results
    }
    faults = faults_of(cases, outcomes)
    assert {name: fault for name, fault in faults.items() if name not in refused} == {}
    return {case.name for case in cases} - refused
