"""Files of the first formats, which every later build must open."""

import json
import shutil

import numpy as np
import pytest

from program import ROOT, Run, evaluate, lockstep, train

STORED = ROOT / "tests" / "stored" / "v1"
RUNS = ["convnet", "quantized", "recurrent"]


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_model_scores_as_it_did(name):
    scores = evaluate(STORED / name / "job.yaml", STORED / name / "model.safetensors")
    expected = json.loads((STORED / name / "test.json").read_text())
    assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_checkpoint_goes_on_to_the_stored_model(tmp_path, name):
    stored = Run(STORED / name)
    shutil.copytree(stored.folder / "checkpoints", tmp_path / "checkpoints")
    run = train(stored.folder / "job.yaml", tmp_path)
    assert [run.summary["resumed_from_step"]] == list(stored.checkpoints)
    assert run.tensors.keys() == stored.tensors.keys()
    for key, values in stored.tensors.items():
        np.testing.assert_allclose(run.tensors[key], values, rtol=0, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("kind", ["model", "checkpoint"])
def test_a_newer_version_is_refused_by_name(tmp_path, kind):
    run = Run(shutil.copytree(STORED / "convnet", tmp_path / "run"))
    path = run.model if kind == "model" else max(run.checkpoints.values())
    version = f'"lockstep.{kind}":"%d"'.encode()
    newer = path.read_bytes().replace(version % 1, version % 2)
    path.write_bytes(newer)
    command = ["eval", "--model", path] if kind == "model" else ["train", "--out", run.folder]
    message = lockstep(*command, run.folder / "job.yaml").error()
    assert f"{path.name}: this {kind} is of format version 2" in message
    assert path.read_bytes() == newer
