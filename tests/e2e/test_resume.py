"""Checkpoints: when they are written, and what happens on the next start."""

import signal

import numpy as np
import pytest
import safetensors.numpy

import jobs
from program import FIND_LEAKS, Launch, Run, lockstep, train

ENDLESS = 10**8


@pytest.fixture
def job(tmp_path):
    training = {"minibatch": 24, "steps": 5}
    return jobs.classifier(tmp_path, jobs.CONVNET, jobs.samples(52), training=training)


def start_endless(job, run, every, ranks=None):
    settings = {"training.steps": ENDLESS, "checkpoint.every": every}
    return Launch("train", job, "--out", run.folder, ranks=ranks, settings=settings)


def assert_resumes(job, run, step, ranks=None):
    """It goes on from `step` just as a run that never stopped."""
    settings = {"training.steps": step + 4}
    resumed = train(job, run.folder, ranks=ranks, settings=settings, env=FIND_LEAKS)
    assert (resumed.summary["status"], resumed.summary["resumed_from_step"]) == ("finished", step)
    assert [line["step"] for line in resumed.metrics] == list(range(1, step + 5))
    unbroken = train(job, job.parent / "unbroken", settings=settings)
    assert resumed.digest == unbroken.digest
    assert resumed.history == unbroken.history
    assert resumed.summary["train"] == unbroken.summary["train"]
    return resumed


@pytest.mark.parametrize(
    ("checkpoint", "steps"),
    [
        ({"every": "1h"}, [11]),
        ({"every": 3}, [9, 11]),
        ({"every": 3, "keep": 1}, [11]),
        ({"every": 4, "keep": 5}, [4, 8, 11]),
    ],
    ids=str,
)
def test_which_checkpoints_remain(job, tmp_path, checkpoint, steps):
    run = train(job, tmp_path / "run", settings={"training.steps": 11, "checkpoint": checkpoint})
    assert list(run.checkpoints) == steps
    assert sorted((run.folder / "checkpoints").iterdir()) == list(run.checkpoints.values())
    assert safetensors.numpy.load_file(run.checkpoints[11])


def test_more_epochs_resume(tmp_path):
    job = jobs.classifier(tmp_path, jobs.CONVNET)
    train(job, tmp_path / "run", settings={"training.epochs": 1})
    run = train(job, tmp_path / "run", ranks=2)
    assert (run.summary["resumed_from_step"], run.summary["steps"]) == (3, 9)
    assert run.digest == train(job, tmp_path / "unbroken").digest


def test_a_finished_run_stays_as_it_is(job, tmp_path):
    run = train(job, tmp_path / "run")
    before = (run.digest, run.history, run.summary["train"], run.summary["test"])
    train(job, run.folder, ranks=2)
    assert (run.digest, run.history, run.summary["train"], run.summary["test"]) == before
    assert run.summary["resumed_from_step"] == 5


def test_workers_are_remembered_from_the_first_start(tmp_path):
    job = jobs.classifier(tmp_path, jobs.CONVNET, distributed=None)
    train(job, tmp_path / "run", ranks=3, settings={"training.steps": 4})
    run = train(job, tmp_path / "run", ranks=2, settings={"training.steps": 9})
    assert (run.summary["workers"], run.summary["resumed_from_step"]) == (3, 4)
    assert run.digest == train(job, tmp_path / "unbroken", ranks=3).digest


@pytest.mark.parametrize(
    ("key", "value", "ranks"),
    [
        ("seed", 6, None),
        ("precision", "float64", None),
        ("learner.eps", 0.1, 3),
        ("learner.rate", 0.5, None),
        ("training.minibatch", 12, None),
        ("distributed.workers", 2, 2),
        ("data.shuffle", False, None),
        ("model.layers.5.rate", 0.5, None),
        ("model.layers.6.units", 8, None),
    ],
)
def test_a_change_to_the_bits_is_refused_by_name(job, tmp_path, key, value, ranks):
    run = train(job, tmp_path / "run")

    def contents():
        return {path: path.read_bytes() for path in run.folder.rglob("*.*")}

    before = contents()
    settings = {key: value, "training.steps": 9}
    message = lockstep("train", job, "--out", run.folder, settings=settings, ranks=ranks).error()
    assert key.split(".")[-1] in message.replace(str(tmp_path), "")
    assert contents() == before


def test_changed_data_are_refused(job, tmp_path):
    run = train(job, tmp_path / "run")
    images = np.load(tmp_path / "train-image.npy")
    images[-1, -1, -1, -1] += 1
    np.save(tmp_path / "train-image.npy", images)
    result = lockstep("train", job, "--out", run.folder, settings={"training.steps": 9})
    assert "data" in result.error().replace(str(tmp_path), "")


def test_changes_that_keep_the_bits_are_accepted(job, tmp_path):
    run = train(job, tmp_path / "run")
    (tmp_path / "moved.npy").write_bytes((tmp_path / "train-image.npy").read_bytes())
    settings = {
        "training.steps": 9,
        "threads": 3,
        "checkpoint": {"every": 1, "keep": 3},
        "distributed.timeout": "100s",
        "distributed.fan_in": 2,
        "data.train.0.path": "moved.npy",
    }
    train(job, run.folder, settings=settings)
    assert run.summary["resumed_from_step"] == 5
    assert run.digest == train(job, tmp_path / "unbroken", settings={"training.steps": 9}).digest


DAMAGES = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "header": lambda content: content[:8] + b"x" + content[9:],
    "one-bit": lambda content: content[:-999] + bytes([content[-999] ^ 1]) + content[-998:],
}


@pytest.mark.parametrize(("damage", "ranks"), [*((name, None) for name in DAMAGES), ("one-bit", 3)])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(job, tmp_path, damage, ranks):
    run = train(job, tmp_path / "run", settings={"checkpoint.every": 3})
    newest = run.checkpoints[5]
    newest.write_bytes(DAMAGES[damage](newest.read_bytes()))
    assert newest.name in assert_resumes(job, run, 3, ranks).result.stderr


def test_a_torn_line_of_metrics_is_dropped(job, tmp_path):
    run = train(job, tmp_path / "run")
    with (run.folder / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 6, "ep')
    assert_resumes(job, run, 5)


@pytest.mark.parametrize(
    ("sent", "ranks", "target"),
    [
        (signal.SIGINT, None, 0),
        (signal.SIGTERM, 3, 2),
        (signal.SIGUSR1, 2, 0),
        (signal.SIGUSR1, 7, 6),  # a rank without workers
        (signal.SIGUSR1, 2, "mpirun"),
    ],
    ids=str,
)
def test_a_signal_gives_a_checkpoint(job, tmp_path, sent, ranks, target):
    run = Run(tmp_path / "run")
    with start_endless(job, run, "50ms", ranks) as launch:
        launch.wait_until(lambda: run.checkpoints)
        (launch.process if target == "mpirun" else launch.rank(target)).send_signal(sent)
        launch.finish().expect(75)
    step = run.summary["steps"]
    assert run.summary["status"] == "interrupted"
    assert step == max(run.checkpoints) == len(run.metrics)
    assert_resumes(job, run, step)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_run_resumes(job, tmp_path, victim):
    run = Run(tmp_path / "run")
    with start_endless(job, run, 7, ranks=2) as launch:
        launch.wait_until(lambda: run.checkpoints)
        launch.rank(victim).kill()
        assert launch.finish().status != 0
    assert_resumes(job, run, max(run.checkpoints), ranks=3)


def test_a_folder_in_use_is_refused(job, tmp_path):
    run = Run(tmp_path / "run")
    with start_endless(job, run, 7) as launch:
        launch.wait_until(lambda: run.checkpoints)
        launch.rank(0).suspend()
        second = lockstep("train", job, "--out", run.folder, ranks=2)
        launch.rank(0).terminate()
        launch.rank(0).resume()
        launch.finish().expect(75)
    assert str(run.folder) in second.error(1)
    assert "another" in second.error(1)
    assert_resumes(job, run, run.summary["steps"])
