"""What a run leaves, and the job's keys and overrides that shape it."""

import math
import socket

import numpy as np
import pytest
import safetensors

import jobs
from program import FIND_LEAKS, Run, evaluate, lockstep, parse_json, train


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return jobs.classifier(tmp_path_factory.mktemp("job"), jobs.CONVNET, jobs.samples(58))


@pytest.fixture(scope="module")
def run(job):
    return train(job, job.parent / "run", ranks=2, env=FIND_LEAKS)


def test_summary(run):
    summary = run.summary
    expected = {"status": "finished", "steps": 9, "resumed_from_step": 0, "ranks": 2, "workers": 6}
    assert {key: summary[key] for key in expected} == expected
    assert summary["device"] == "cpu"
    assert summary["samples_per_second"] > 0
    assert summary["test"]["samples"] == 31
    wrong = summary["test"]["metric"] * 31
    assert wrong == pytest.approx(round(wrong))


def test_the_training_loss_is_the_last_epochs_mean_over_samples(run):
    mean = np.average([line["loss"] for line in run.metrics[-3:]], weights=[24, 24, 10])
    assert run.summary["train"]["loss"] == pytest.approx(mean, rel=1e-6)


def test_bytes_are_sent_only_between_ranks(job, run, tmp_path):
    assert train(job, tmp_path).summary["bytes_sent"] == 0
    # Each of two ranks must learn, at each step, of as many values as there are parameters.
    parameters = sum(x.nbytes for name, x in run.tensors.items() if ".running_" not in name)
    assert run.summary["bytes_sent"] >= 9 * 2 * parameters


def test_metrics_have_a_line_for_each_step(run):
    assert [line["step"] for line in run.metrics] == list(range(1, 10))
    assert [line["epoch"] for line in run.metrics] == [1] * 3 + [2] * 3 + [3] * 3
    assert [line["rate"] for line in run.metrics] == [0.003] * 3 + [0.001] * 6
    assert run.metrics[-3]["loss"] < run.metrics[0]["loss"]


def test_the_model_has_torchs_names_and_layouts(run):
    statistics = ("weight", "bias", "running_mean", "running_var")
    assert {name: x.shape for name, x in run.tensors.items()} == {
        "conv_0.weight": (7, 2, 3, 3),
        "conv_0.bias": (7,),
        **{f"batch_norm_1.{name}": (7,) for name in statistics},
        "conv_4.weight": (19, 7, 3, 3),
        "conv_4.bias": (19,),
        "dense_6.weight": (37, 19 * 3 * 3),
        "dense_6.bias": (37,),
        **{f"batch_norm_7.{name}": (37,) for name in statistics},
        "scores.weight": (4, 37),
        "scores.bias": (4,),
    }


def test_the_model_holds_its_graph_and_nothing_of_the_run(run):
    with safetensors.safe_open(run.model, "numpy") as model:
        metadata = model.metadata()
    assert sorted(metadata) == ["lockstep.graph", "lockstep.model"]
    assert metadata["lockstep.model"] == "1"
    ops = [node["op"] for node in parse_json(metadata["lockstep.graph"])["nodes"]]
    layers = [op for op in ops if op not in ("input", "parameter")]
    assert layers == [layer["op"] for layer in jobs.CONVNET]
    for word in (str(run.folder.parent), ".npy", f'"{socket.gethostname()}"'):
        assert word not in metadata["lockstep.graph"]


def test_no_steps_write_the_initial_model(job, tmp_path):
    run = train(job, tmp_path, settings={"training.steps": 0})
    assert (run.summary["status"], run.summary["steps"], run.metrics) == ("finished", 0, [])
    tensors = run.tensors
    for name, fans in (("conv_4", 7 * 9 + 19 * 9), ("dense_6", 171 + 37)):
        weights = tensors[f"{name}.weight"] / math.sqrt(6 / fans)  # Glorot's bound
        assert -1 <= weights.min() < -0.98
        assert 0.98 < weights.max() <= 1
        assert weights.var() == pytest.approx(1 / 3, abs=0.045)  # five standard deviations
        assert not tensors[f"{name}.bias"].any()
    for name, value in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
        assert (tensors[f"batch_norm_1.{name}"] == value).all()


def test_the_saved_job_runs_again_from_anywhere(job, tmp_path):
    """Its paths were relative, and its workers and one value came from the command."""
    first = tmp_path / "first"
    settings = {"distributed": {}, "learner.eps": 1e-7}
    original = train(job.name, first, ranks=3, settings=settings, cwd=job.parent)
    (tmp_path / "elsewhere").mkdir()
    moved = tmp_path / "elsewhere" / "moved.yaml"
    moved.write_text((first / "job.yaml").read_text())
    assert train(moved, tmp_path / "second", cwd="/").digest == original.digest
    assert train(first / "job.yaml", first).summary["resumed_from_step"] == 9


def test_the_saved_job_has_the_defaults(run):
    saved = jobs.load(run.folder / "job.yaml")
    assert saved["precision"] == "float32"
    assert saved["training"]["on_non_finite"] == "stop"
    assert saved["checkpoint"] == {"every": "60s", "keep": 2, "fingerprints": False}
    expected = {"strategy": "all_reduce", "summation": "ordered", "timeout": "300s"}
    assert {key: saved["distributed"][key] for key in expected} == expected
    assert saved["model"]["layers"][0]["bias"] is True


def test_the_default_folder_is_named_after_the_job(job, run, tmp_path):
    lockstep("train", job, cwd=tmp_path).expect(0)
    assert Run(tmp_path / "runs" / job.stem).digest == run.digest


def test_progress_stays_off_stdout(run):
    assert run.result.stderr
    assert not run.result.stdout or parse_json(run.result.stdout)["status"] == "finished"


def test_a_folder_that_cannot_be_made(job, tmp_path):
    (tmp_path / "file").touch()
    result = lockstep("train", job, "--out", tmp_path / "file" / "run", ranks=2)
    assert str(tmp_path / "file") in result.error(1)


@pytest.mark.parametrize(("model", "ranks"), [("folder", None), ("model", 4)])
def test_eval_repeats_the_summary(job, run, model, ranks):
    assert evaluate(job, getattr(run, model), ranks=ranks, env=FIND_LEAKS) == run.summary["test"]


def test_eval_takes_overrides(job, run):
    settings = {"data.test.0.path": "train-image.npy", "data.test.1.path": "train-label.npy"}
    assert evaluate(job, run.folder, settings=settings)["samples"] == 58


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("learner.rate=1e-2", lambda job: job["learner"].update(rate=0.01)),
        ("learner.rate=[0.1, 0]", lambda job: job["learner"].update(rate=[0.1, 0])),
        ("learner.rate.1=0.5", lambda job: job["learner"].update(rate=[0.003, 0.5])),
        (
            "learner={type: sgd, rate: 1}",
            lambda job: job.update(learner={"type": "sgd", "rate": 1}),
        ),
        ("model.layers.0.units=5", lambda job: job["model"]["layers"][0].update(units=5)),
        ("data.shuffle=false", lambda job: job["data"].update(shuffle=False)),
        ("precision=float64", lambda job: job.update(precision="float64")),
        (
            "data.train.0.path=other-image.npy",
            lambda job: job["data"]["train"][0].update(path="other-image.npy"),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_override_is_as_if_it_stood_in_the_file(tmp_path, setting, change):
    job = jobs.classifier(tmp_path)
    jobs.npy_sources(tmp_path, "other", jobs.samples(72, seed=7))
    edited = jobs.load(job)
    change(edited)
    expected = train(jobs.save(tmp_path, edited, "edited"), tmp_path / "edited")
    lockstep("train", job, "--set", setting, "--out", tmp_path / "set", cwd="/").expect(0)
    assert Run(tmp_path / "set").digest == expected.digest
    assert expected.digest != train(job, tmp_path / "plain").digest


def test_data_paths_follow_the_root(job, run, tmp_path):
    (tmp_path / "store").symlink_to(job.parent)
    moved = jobs.load(job)
    moved["data"]["root"] = "store"
    assert train(jobs.save(tmp_path, moved), tmp_path / "run", cwd="/").digest == run.digest


@pytest.mark.parametrize(
    ("limits", "steps"),
    [
        ({"epochs": 2}, 6),
        ({"steps": 11}, 11),
        ({"epochs": 2, "steps": 4}, 4),
        ({"epochs": 1, "steps": 50}, 3),
    ],
    ids=str,
)
def test_the_first_limit_ends_the_run(tmp_path, limits, steps):
    job = jobs.classifier(tmp_path, training={"minibatch": 24} | limits)
    assert train(job, tmp_path / "run").summary["steps"] == steps


def test_the_metric_may_be_left_out(tmp_path):
    job = jobs.classifier(tmp_path, metric=None)
    run = train(job, tmp_path / "run", ranks=2)
    assert run.summary["test"].get("metric") is None
    assert evaluate(job, run.folder)["loss"] == run.summary["test"]["loss"]


def test_the_first_of_several_metrics_is_reported(tmp_path):
    job = jobs.classifier(tmp_path)
    metrics = [jobs.load(job)["loss"], jobs.load(job)["metric"]]
    test = train(job, tmp_path / "run", settings={"metric": metrics}).summary["test"]
    assert test["metric"] == test["loss"]


def test_the_test_data_may_be_left_out(job, run, tmp_path):
    edited = jobs.load(job)
    del edited["data"]["test"]
    without = jobs.save(job.parent, edited, "without-test")
    other = train(without, tmp_path, ranks=2)
    assert other.digest == run.digest
    assert not other.summary.get("test")
    assert "test" in lockstep("eval", without.name, "--model", run.model, cwd=job.parent).error()


@pytest.mark.parametrize("ranks", [None, 3])
def test_workers_are_the_ranks_by_default(tmp_path, ranks):
    job = jobs.classifier(tmp_path, jobs.CONVNET, distributed=None)
    run = train(job, tmp_path / "run", ranks=ranks)
    assert run.summary["ranks"] == run.summary["workers"] == (ranks or 1)
    assert "worker" in run.result.stderr.replace(str(tmp_path), "")
    explicit = train(job, tmp_path / "explicit", settings={"distributed.workers": ranks or 1})
    assert run.digest == explicit.digest


def test_a_folder_of_the_users_own_files_is_left_alone(job, tmp_path):
    own = tmp_path / "job.yaml"
    own.write_text("# mine\n")
    assert "would replace its job.yaml" in lockstep("train", job, "--out", tmp_path).error()
    assert list(tmp_path.iterdir()) == [own]
    assert own.read_text() == "# mine\n"
