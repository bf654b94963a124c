"""Jobs and data that could train to the end, and give something other than what was meant."""

import re
import signal

import numpy as np
import pytest

import jobs
from program import Launch, Run, evaluate, lockstep, train

ONE_HOT = np.eye(jobs.CLASSES)[jobs.samples(72)["label"]]


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def data_with(**arrays):
    return jobs.samples(72) | arrays


REFUSED = {
    "loss-without-gradient": (
        {"loss": {"op": "classification_error", "in": ["scores", "label"]}},
        r"job.yaml:\d+: no gradient of the loss, classification_error",
    ),
    "label-before-scores": (
        {"loss": {"op": "cross_entropy_with_softmax", "in": ["label", "scores"]}},
        r"job.yaml:\d+: .*swap them",
    ),
    "one-hot-out-of-range": (
        {"train": data_with(label=changed(ONE_HOT, (5, 2), 7))},
        "train-label.npy: sample 5 holds 7",
    ),
    "one-hot-without-a-class": (
        {"train": data_with(label=changed(ONE_HOT, 6, 0))},
        "train-label.npy: sample 6 adds up to 0",
    ),
    "quoted-number": ({"seed": "1"}, "remove the quotes"),
    "seed-too-large": ({"seed": 2**64 - 1}, r"below 2\^63"),
}

WARNED = {
    "layer-after-the-loss": (
        {"layers": [*jobs.PERCEPTRON, {"op": "dense", "units": 2, "name": "late"}]},
        "no gradient of the loss reaches 'late.weight'",
    ),
    "one-sample-a-worker": (
        {"layers": jobs.CONVNET, "training": {"minibatch": 6, "steps": 1}},
        "too few for the batch statistics of 'batch_norm_7.running_mean'",
    ),
    "too-large-for-float32": (
        {
            "train": data_with(image=changed(np.zeros((72, 2, 10, 10)), (9, 1, 2, 3), 1e300)),
            "training": {"minibatch": 24, "steps": 0},
        },
        "train-image.npy: sample 9 of 'image' holds a value that is not finite as float32",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(tmp_path, case):
    changes, says = REFUSED[case]
    result = lockstep("train", jobs.classifier(tmp_path, **changes), "--out", tmp_path / "run")
    assert re.search(says, result.error()), result.stderr


@pytest.mark.parametrize("case", WARNED)
def test_warned_of(tmp_path, case):
    changes, says = WARNED[case]
    stderr = train(jobs.classifier(tmp_path, **changes), tmp_path / "run").result.stderr
    (warning,) = [line for line in stderr.splitlines() if "warning:" in line]
    assert says in warning


def test_a_sound_job_gets_no_warning_and_soft_labels_are_sound(tmp_path):
    job = jobs.classifier(tmp_path, jobs.CONVNET, data_with(label=0.8 * ONE_HOT + 0.05))
    assert "warning" not in train(job, tmp_path / "run").result.stderr


def test_a_model_that_overflowed_in_the_last_step_is_not_written(tmp_path):
    learner, training = {"type": "sgd", "rate": 1e39}, {"minibatch": 24, "steps": 1}
    job = jobs.classifier(tmp_path, learner=learner, training=training)
    run = Run(tmp_path / "run")
    assert "overflow" in lockstep("train", job, "--out", run.folder).error(1)
    assert run.summary["status"] == "failed"
    assert not run.model.exists()


def test_rates_may_change_for_epochs_that_have_not_begun(tmp_path):
    job = jobs.classifier(tmp_path)
    longer = {"learner.rate": [0.01, 0.01, 0.002]}
    run = train(job, tmp_path / "run", settings={"learner.rate": 0.01, "training.steps": 4})
    refused = lockstep("train", job, "--out", run.folder, settings={"learner.rate": [0.01, 0.02]})
    assert "learner.rate was 0.01 and is now 0.02 in epoch 2" in refused.error()
    train(job, run.folder, settings=longer)
    assert run.summary["resumed_from_step"] == 4
    assert run.digest == train(job, tmp_path / "whole", settings=longer).digest


def test_a_resume_on_other_instructions_is_warned_of(tmp_path):
    job = jobs.classifier(tmp_path)
    run = train(job, tmp_path / "run", settings={"training.steps": 2})
    if "baseline" in run.summary["hardware"]:
        pytest.skip("this processor has only the baseline instructions")
    resumed = train(job, run.folder, env={"LOCKSTEP_CPU_ISA": "baseline"})
    assert "warning: hardware was" in resumed.result.stderr


def test_data_rewritten_during_a_run_and_the_model_of_an_earlier_end(tmp_path):
    job = jobs.classifier(tmp_path, checkpoint={"every": 50})
    run = train(job, tmp_path / "run")
    assert "warning" not in lockstep("eval", job, "--model", run.folder).expect(0).stderr
    with Launch("train", job, "--out", run.folder, settings={"training.epochs": 10**8}) as launch:
        launch.wait_until(lambda: max(run.checkpoints) >= 50)
        (tmp_path / "train-image.npy").write_bytes(b"")
        later = max(run.checkpoints) + 100
        launch.wait_until(lambda: max(run.checkpoints) >= later)
        launch.process.send_signal(signal.SIGUSR1)
        launch.finish().expect(75)
    assert "has not finished" in lockstep("eval", job, "--model", run.folder).expect(0).stderr
    checkpoint = run.checkpoints[max(run.checkpoints)]
    assert "this is a checkpoint" in lockstep("eval", job, "--model", checkpoint).error()


def test_eval_needs_no_end_of_training_and_null_removes_an_input(tmp_path):
    job = jobs.classifier(tmp_path)
    run = train(job, tmp_path / "run")
    spare = jobs.load(job)
    spare["inputs"]["spare"] = {"shape": [3]}
    settings = {"training.epochs": None, "inputs.spare": None}
    result = evaluate(jobs.save(tmp_path, spare, "spare"), run.folder, settings=settings)
    assert result == run.summary["test"]
