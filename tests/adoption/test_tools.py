"""The program's other commands, from Python. The program is the reference."""

import json

import numpy as np
import pytest

import lockstep as lk
from launching import EXAMPLE, run
from program import PROGRAM

JOB = EXAMPLE / "job.yaml"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    lk.Job(JOB, {"checkpoint": {"every": 4, "keep": 4}}, log=None).train(folder)
    return folder


def test_predictions_are_numpys(trained, tmp_path):
    weights = {
        name: each.read()
        for name, each in lk.Graph.load(trained / "model.safetensors").parameters.items()
    }
    job = lk.Job(JOB, {"data.train.0.count": 5}, log=None)
    x = np.float32([each["x"][0] for each in job.read()])
    hidden = np.maximum(x @ weights["hidden.weight"].T + weights["hidden.bias"], 0)
    np.save(tmp_path / "x.npy", x)
    lk.predict(trained, {0: tmp_path / "x.npy"}, tmp_path / "files", outputs=["hidden"])
    job.predict(trained, tmp_path / "job", split="train", outputs=["hidden"])
    for name in ("files", "job"):
        np.testing.assert_allclose(np.load(tmp_path / name / "output_0.npy"), hidden, atol=1e-5)
    with pytest.raises(lk.DataError, match="absent"):
        lk.predict(trained, {"x": tmp_path / "absent.npy"}, tmp_path)


def test_verify_gives_the_verdict(trained):
    verdict = lk.verify(trained, from_step=4, to_step=12, log=None)
    assert (verdict["same"], verdict["from"], verdict["reached"]) == (True, 4, 12)
    verdict = lk.verify(trained, {"learner.rate": 0.5}, log=None)
    assert (verdict["same"], verdict["first_step"]["step"]) == (False, 1)
    with pytest.raises(lk.ArgumentError, match="5, which has no checkpoint"):
        lk.verify(trained, from_step=5, log=None)


def test_bench_returns_the_report_that_it_writes(tmp_path):
    small = {"model.layers": [{"op": "dense", "in": "image", "units": 10, "name": "scores"}]}
    job = lk.Job(None, small, log=None)
    report = job.bench(warm_up=1, repeats=1, steps=1, out=tmp_path / "bench.json")
    assert report
    assert report == json.loads((tmp_path / "bench.json").read_text())


def test_a_dry_run_prints_what_the_program_does_and_writes_nothing(tmp_path):
    text = lk.Job(JOB, log=None).dry_run(tmp_path / "run")
    printed = run(PROGRAM, "train", JOB, "--dry-run", "--out", tmp_path / "run").stdout
    layers = [line for line in printed.splitlines() if "dense" in line]
    assert layers
    assert set(layers) <= set(text.splitlines())
    assert not list(tmp_path.iterdir())


def test_the_report_is_the_programs(trained, tmp_path):
    run(PROGRAM, "report", trained, "--out", tmp_path / "program.html")
    for runs in (trained, str(trained), [trained]):
        lk.write_report(runs, tmp_path / "own.html")
        assert (tmp_path / "own.html").read_text() == (tmp_path / "program.html").read_text()


def test_the_schema_is_the_programs_with_the_ops_of_this_process():
    lk.register_function("only_here", np.negative)
    own, programs = lk.schema(), json.loads(run(PROGRAM, "schema").stdout)
    assert own["properties"]["training"] == programs["properties"]["training"]
    assert '"only_here"' in json.dumps(own)
