"""ResNet-18 and DistilBERT, with their published weights: `ctest -C Long`.

LOCKSTEP_EXPORT_PYTHON names a Python that has what reference_step.py needs. It downloads 300 MB.
"""

import os
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from program import ROOT, predict, train
from steps import gradient_errors, take_step

PYTHON = os.environ.get("LOCKSTEP_EXPORT_PYTHON")

pytestmark = pytest.mark.skipif(not PYTHON, reason="LOCKSTEP_EXPORT_PYTHON is not set")


@pytest.fixture(scope="module", params=["resnet", "distilbert"])
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    script = Path(__file__).with_name("reference_step.py")
    subprocess.run([PYTHON, script, request.param, folder], check=True)
    return folder


@pytest.mark.parametrize("exporter", ["traced", "captured"])
def test_outputs_and_gradients_are_pytorchs(exported, exporter, tmp_path):
    expected, model = defaultdict(dict), exported / f"{exporter}.onnx"
    for key, array in np.load(model.with_suffix(".npz")).items():
        part, name = key.split("/")
        expected[part][name] = array
    inputs = {name: x for name, x in expected["arrays"].items() if name != "target"}
    (result,), wanted = predict(model, tmp_path / "out", inputs), expected["outputs"]["0"]
    output_error = np.abs(result - wanted).max() / np.abs(wanted).max()
    after = take_step(tmp_path, model, expected["arrays"]).tensors
    errors = gradient_errors(expected["state"], after, expected["gradients"])
    print(f"outputs {output_error:.1e}, {len(errors)} gradients {max(errors.values()):.1e}")
    assert output_error < 1e-4
    assert max(errors.values()) < 1e-3


def test_the_example_has_the_same_bytes_on_two_ranks_as_on_one(tmp_path):
    example, model = ROOT / "examples" / "resnet18", tmp_path / "resnet18.onnx"
    subprocess.run([PYTHON, example / "export.py", model], check=True)
    options = {"settings": {"model.file": str(model)}, "timeout": 1500}
    pair = train(example / "job.yaml", tmp_path / "pair", ranks=2, **options)
    print(pair.summary["test"])
    assert pair.summary["test"]["metric"] < 0.3  # it reaches 22.7%, and guessing 90%
    assert train(example / "job.yaml", tmp_path / "alone", **options).digest == pair.digest
