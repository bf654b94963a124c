"""The benchmark's peer can follow each of its jobs, as a run's folder spells it out."""

import pytest

import jobs
import torch_job
from program import ROOT, train


@pytest.mark.parametrize("path", sorted((ROOT / "bench" / "jobs").glob("*")), ids=lambda p: p.stem)
def test_the_peer_has_the_same_tensors_and_rate(tmp_path, path):
    run = train(path, tmp_path, settings={"training.steps": 0, "data.train.0.count": 8})
    job = jobs.load(run.folder / "job.yaml")
    model = torch_job.Model(job)
    shapes = {name: tuple(tensor.shape) for name, tensor in model.tensors().items()}
    assert shapes == {name: tensor.shape for name, tensor in run.tensors.items()}
    optimizer = torch_job.build_optimizer(job, model.parameters())
    assert optimizer.defaults["lr"] == float(job["learner"]["rate"])
