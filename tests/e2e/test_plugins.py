"""A job that loads an op and a model from a plug-in."""

import re
import shutil

import numpy as np
import pytest
import torch

import jobs
from program import PROGRAM, ROOT, evaluate, lockstep, train

PLUGIN = PROGRAM.with_name("huber_plugin.so")
POINTS = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)


@pytest.fixture
def job(tmp_path):
    example = jobs.load(ROOT / "examples" / "huber.yaml")
    shutil.copy(PLUGIN, tmp_path / "own.so")
    example["model"]["plugin"] = "own.so"
    sources = jobs.npy_sources(tmp_path, "all", {"x": POINTS})
    return jobs.save(tmp_path, example | {"data": {"train": sources, "test": sources}})


def test_it_learns_with_pytorchs_loss_and_the_same_bytes(tmp_path, job):
    run = train(job, tmp_path / "run")
    assert run.metrics[-1]["loss"] < 0.7 * run.metrics[0]["loss"]
    hidden, top = (
        [torch.tensor(x) for name, x in sorted(run.tensors.items()) if name.startswith(prefix)]
        for prefix in ("dense", "prediction")
    )
    x = torch.tensor(POINTS)
    prediction = (x @ hidden[1].T + hidden[0]).tanh() @ top[1].T + top[0]
    loss = torch.nn.functional.huber_loss(prediction, x, reduction="sum", delta=0.1) / len(x)
    assert evaluate(job, run.folder)["loss"] == pytest.approx(loss.item(), rel=1e-5)
    settings = {"device": "strict"}
    assert (
        train(run.folder / "job.yaml", tmp_path / "two", ranks=2, settings=settings).digest
        == run.digest
    )


def test_a_changed_plugin_does_not_resume(tmp_path, job):
    layers = [{"op": "dense", "units": 3, "name": "prediction"}]
    settings = {"model": {"layers": layers}, "plugins": ["own.so"]}
    train(job, tmp_path / "run", settings=settings)
    with (tmp_path / "own.so").open("ab") as file:
        file.write(b"rebuilt")
    assert "plugins" in lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"model.plugin": "onw.so"}, "onw.so.*own.so"),
        ({"model.plugin": "job.yaml"}, "cannot load the plug-in"),
        ({"model.plugin": str(PROGRAM.with_name("liblockstep.so"))}, "defines neither"),
        ({"model.options.unit": 3}, r"model.plugin.*'unit'"),
        ({"model.plugin": None}, "needs 'layers'.*or a 'plugin'"),
        ({"precision": "float64"}, "huber takes two float32 values"),
    ],
)
def test_a_mistake_is_named(tmp_path, job, settings, says):
    assert re.search(
        says, lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()
    )
