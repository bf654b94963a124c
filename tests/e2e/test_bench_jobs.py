"""The benchmark's peer can follow each of its jobs, as a run's folder spells it out."""

import numpy as np
import pytest
import torch

import jobs
import reference
import torch_job
from program import ROOT, train

JOBS = ROOT / "bench" / "jobs"

LARGE = sorted(path.stem for path in JOBS.glob("*") if not path.match("bench-*"))
NARROWED = ("units", "filters", "bottleneck")


def narrowed(name):
    """The job with a thirty-second of each width, and inputs to match."""
    job = jobs.load(JOBS / f"{name}.yaml")
    for layer in job["model"]["layers"]:
        layer |= {key: max(2, layer[key] // 32) for key in NARROWED if key in layer}
    for form in job["inputs"].values():
        if "classes" in form:
            form["classes"] = max(2, form["classes"] // 32)
        else:
            form["shape"] = [min(size, 64) for size in form["shape"]]
    return job


@pytest.mark.parametrize("name", LARGE)
def test_a_large_job_narrowed_trains_as_its_peer(tmp_path, name):
    job = narrowed(name)
    torch.manual_seed(0)
    arrays = {key: x.numpy() for key, x in torch_job.random_inputs(job, 8, steps=5).items()}
    job["data"] = {"shuffle": False, "train": jobs.npy_sources(tmp_path, "train", arrays)}
    job |= {"device": "cpu", "precision": "float64", "training": {"minibatch": 4, "steps": 2}}
    path = jobs.save(tmp_path, job)
    start = train(path, tmp_path / "start", settings={"training.steps": 0}).tensors
    run = train(path, tmp_path / "run")
    model, losses = reference.train(jobs.load(run.folder / "job.yaml"), start, arrays)
    np.testing.assert_allclose([line["loss"] for line in run.metrics], losses, rtol=1e-9)
    reference.assert_same_tensors(run.tensors, model, 1e-9)


@pytest.mark.parametrize("path", sorted(JOBS.glob("bench-*")), ids=lambda path: path.stem)
def test_the_peer_has_the_same_tensors_and_rate(tmp_path, path):
    run = train(path, tmp_path, settings={"training.steps": 0, "data.train.0.count": 8})
    job = jobs.load(run.folder / "job.yaml")
    model = torch_job.Model(job)
    shapes = {name: tuple(tensor.shape) for name, tensor in model.tensors().items()}
    assert shapes == {name: tensor.shape for name, tensor in run.tensors.items()}
    optimizer = torch_job.build_optimizer(job, model.parameters())
    assert optimizer.defaults["lr"] == float(job["learner"]["rate"])
