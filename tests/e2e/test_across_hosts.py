"""The model does not depend on the transport: ranks on separate test hosts talk by TCP."""

import re
import subprocess

import pytest

import jobs
from program import ROOT, TIMEOUT, lockstep, train

WIDE = [{"op": "dense", "in": "image", "units": 2003, "activation": "relu"}, jobs.SCORES]


@pytest.fixture(scope="module", autouse=True)
def _hosts_are_separate():
    command = [ROOT / "tests" / "rigs" / "across-hosts", "2", "hostname"]
    probe = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    if probe.returncode == 77:
        pytest.skip(f"namespaces cannot be made here: {probe.stderr}")
    assert sorted(probe.stdout.split()) == ["host1", "host2"], probe.stderr


@pytest.mark.parametrize(
    ("hosts", "count", "minibatch"),
    [(2, 72, 24), (4, 69, 23), (3, 52, 24)],
    ids=["even", "uneven", "short-last"],
)
def test_same_model_as_one_process(tmp_path, hosts, count, minibatch):
    training = {"minibatch": minibatch, "epochs": 3}
    job = jobs.classifier(tmp_path, jobs.CONVNET, jobs.samples(count), training=training)
    run = train(job, tmp_path / "hosts", hosts=hosts)
    assert (run.summary["ranks"], run.summary["shared_memory"]) == (hosts, False)
    assert run.digest == train(job, tmp_path / "alone").digest


def test_resumes_across_hosts(tmp_path):
    job = jobs.classifier(tmp_path, jobs.CONVNET)
    train(job, tmp_path / "moved", ranks=2, settings={"training.steps": 4})
    run = train(job, tmp_path / "moved", hosts=3, settings={"training.steps": 9})
    assert run.summary["resumed_from_step"] == 4
    assert run.digest == train(job, tmp_path / "alone").digest


def test_bytes_sent_is_what_crossed_the_wires(tmp_path):
    job = jobs.classifier(tmp_path, WIDE, training={"minibatch": 24, "steps": 30})
    run = train(job, tmp_path / "hosts", hosts=3)
    assert run.digest == train(job, tmp_path / "alone").digest
    counted = [int(n) for n in re.findall(r"^host\d sent (\d+) bytes$", run.result.stderr, re.M)]
    assert len(counted) == 3
    # The wires also carry headers, the start-up and the checkpoint.
    assert 0.8 * sum(counted) < run.summary["bytes_sent"] <= sum(counted)


def test_a_mistake_is_said_once(tmp_path):
    job = jobs.classifier(tmp_path)
    (tmp_path / "train-label.npy").unlink()
    assert "train-label.npy" in lockstep("train", job, "--out", tmp_path / "run", hosts=3).error()
