"""lockstep verify confirms a run's bits, and finds what really differs."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import jobs
from program import FIND_LEAKS, Run, lockstep, parse_json, train

EVERY_THIRD = {"every": 3, "keep": 9}


def verify(folder, *arguments, status=0, **options):
    result = lockstep("verify", folder, *arguments, **options).expect(status)
    report = parse_json(result.stdout)
    assert report["same"] == (status == 0)
    return report, result.stderr


def contents(folder):
    paths = [folder, *folder.rglob("*")]
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


def stored(run, step):
    return safetensors.numpy.load_file(run.checkpoints[step])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    return jobs.classifier(folder, jobs.CONVNET, shuffle=False, checkpoint=EVERY_THIRD)


@pytest.fixture(scope="module")
def run(job):
    return train(job, job.parent / "run")


@pytest.fixture
def copy(run, tmp_path):
    return Run(shutil.copytree(run.folder, tmp_path / "copy"))


def test_confirms_on_other_ranks_and_changes_nothing(run):
    before = contents(run.folder)
    report, said = verify(run.folder, ranks=2, env=FIND_LEAKS)
    assert (report["compared_steps"], report["compared_checkpoints"], report["to"]) == (9, 3, 9)
    assert report["setup"] == []
    assert "ranks was 1 and is now 2" in report["incidental"]
    assert "the bits are the same" in said
    assert contents(run.folder) == before


def test_a_stretch_starts_from_its_checkpoint(run):
    # The seed that made the weights also makes the dropout, but nothing before the start counts.
    report, _ = verify(run.folder, "--from", 3, "--to", 6, settings={"device": "strict"})
    assert (report["compared_steps"], report["compared_checkpoints"]) == (3, 1)
    report, _ = verify(run.folder, "--from", 3, "--to", 6, settings={"seed": 6}, status=1)
    assert (report["first_step"]["step"], report["first_tensor"]["step"]) == (4, 6)
    assert report["setup"] == ["seed was 5 and is now 6"]


def test_finds_a_changed_sample(job, run, tmp_path):
    for path in job.parent.glob("*.npy"):
        shutil.copy(path, tmp_path)
    images = np.load(tmp_path / "train-image.npy")
    images[30, 0, 5, 5] += 0.01  # in the second minibatch
    np.save(tmp_path / "train-image.npy", images)
    moved = {"data.root": str(tmp_path)}
    report, said = verify(run.folder, settings=moved, ranks=2, status=1)
    other = train(job, tmp_path / "other", settings=moved)
    losses = {"was": run.metrics[1]["loss"], "now": other.metrics[1]["loss"]}
    assert report["first_step"] == {"step": 2, "value": "loss"} | losses
    assert (report["reached"], report["last_equal_state"]) == (3, 0)
    assert [text.split()[0] for text in report["setup"]] == ["data.train"]

    found, was, now = report["first_tensor"], stored(run, 3), stored(other, 3)
    assert (found["step"], found["tensor"]) == (3, "model/conv_0.weight")
    assert found["differing_tensors"] == sum((was[name] != now[name]).any() for name in was)
    gaps = abs(was[found["tensor"]].astype(float) - now[found["tensor"]]).ravel()
    assert (found["index"], found["differing_values"]) == (gaps.nonzero()[0][0], sum(gaps > 0))
    assert found["largest_difference"] == gaps.max()
    assert "step 2 differs" in said
    assert "'model/conv_0.weight' differs" in said


def test_finds_state_that_no_loss_shows(job, copy, tmp_path):
    layers = {"model.layers.7.momentum": 0.2}
    other = train(job, tmp_path / "other", settings=layers | {"training.steps": 6})
    shutil.copy(other.checkpoints[6], copy.checkpoints[6])
    report, _ = verify(copy.folder, status=1)
    assert "first_step" not in report
    assert report["first_tensor"]["tensor"] == "model/batch_norm_7.running_mean"
    assert (report["last_equal_state"], report["first_tensor"]["step"]) == (3, 6)


def test_fingerprints_name_the_very_step_and_tensor(job, run, tmp_path):
    noted = train(job, tmp_path / "noted", settings={"checkpoint.fingerprints": True}, ranks=2)
    assert [line["loss"] for line in noted.metrics] == [line["loss"] for line in run.metrics]
    assert verify(noted.folder, env=FIND_LEAKS)[0]["last_equal_state"] == 9

    # No loss depends on the running statistics, and step 4 has no checkpoint.
    changed = {"model.layers.7.momentum": 0.2}
    report, said = verify(noted.folder, "--from", 3, settings=changed, status=1)
    assert "first_step" not in report
    assert (report["last_equal_state"], report["reached"]) == (3, 4)
    assert report["first_tensor"] == {
        "tensor": "model/batch_norm_7.running_mean",
        "differing_tensors": 2,
        "step": 4,
        "in": "fingerprints",
    }
    assert "in the fingerprints of step 4, 'model/batch_norm_7.running_mean' differs" in said


def test_finds_one_bit_in_a_model_without_checkpoints(copy):
    shutil.rmtree(copy.folder / "checkpoints")
    assert verify(copy.folder)[0]["compared_checkpoints"] == 0
    data = bytearray(copy.model.read_bytes())
    length = int.from_bytes(data[:8], "little")
    data[8 + length + json.loads(data[8 : 8 + length])["scores.bias"]["data_offsets"][0] + 8] ^= 1
    copy.model.write_bytes(data)
    report, said = verify(copy.folder, status=1)
    expected = {"in": "model", "tensor": "scores.bias", "index": 2, "differing_values": 1}
    assert expected.items() <= report["first_tensor"].items()
    assert "suspect a changed file" in said


def test_a_run_without_steps_has_its_statistics(tmp_path):
    layers = [
        {"op": "data_mean", "in": "image", "name": "mean"},
        {"op": "subtract", "in": ["image", "mean"]},
        jobs.SCORES,
    ]
    run = train(jobs.classifier(tmp_path, layers), tmp_path / "run", settings={"training.steps": 0})
    assert verify(run.folder)[0]["to"] == 0


def test_a_repeat_that_ends_sooner_is_not_the_same(run):
    report, _ = verify(run.folder, settings={"training.steps": 7}, status=1)
    assert (report["reached"], report["to"]) == (7, 9)


@pytest.mark.parametrize(
    "strategy",
    [{"strategy": "quantized"}, {"strategy": "block_momentum", "block": 4}],
    ids=lambda strategy: strategy["strategy"],
)
def test_a_run_that_was_made_longer(tmp_path, strategy):
    checkpoint = {"every": 1, "keep": 9}
    job = jobs.classifier(tmp_path, distributed=strategy | {"workers": 3}, checkpoint=checkpoint)
    settings = {"data.validation": jobs.load(job)["data"]["test"]}
    train(job, tmp_path / "run", settings=settings | {"training.steps": 4})
    run = train(job, tmp_path / "run", settings=settings)
    assert verify(run.folder, ranks=2)[0]["compared_checkpoints"] == 9


def test_a_changed_job_is_repeated_from_its_change(job, tmp_path):
    train(job, tmp_path, settings={"training.steps": 6})
    changed = {"learner": jobs.LEARNERS["momentum"]}
    lockstep("train", job, "--out", tmp_path, "--allow-changes", settings=changed).expect(0)
    report, _ = verify(tmp_path)
    assert (report["from"], report["compared_steps"]) == (6, 3)
    assert "changed after step 6" in lockstep("verify", tmp_path, "--from", 3).error()


def test_mistakes(copy, tmp_path):
    def error(*arguments):
        return lockstep("verify", *arguments).error()

    assert "needs a run's folder" in error()
    assert "job.yaml" in error(tmp_path)
    assert "those of steps 3, 6, 9" in error(copy.folder, "--from", 4)
    assert "'to' is 10" in error(copy.folder, "--to", 10)
    assert "nothing to repeat" in error(copy.folder, "--from", 6, "--to", 3)
    copy.checkpoints[3].write_bytes(copy.checkpoints[3].read_bytes()[:-1] + b"?")
    assert "step-000000003.safetensors is damaged" in error(copy.folder)
    shutil.rmtree(copy.folder / "checkpoints")
    copy.model.unlink()
    assert "no checkpoint and no finished run" in error(copy.folder)
