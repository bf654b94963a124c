"""The program on the test doubles, which CTest puts in LD_LIBRARY_PATH."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import learner_jobs
from program import PROGRAM, ROOT, evaluate, lockstep, train

JOB = Path(__file__).with_name("small-convnet.yaml")
STEPS = 18

# The C tests look for the plug-ins' leaks. Here that would mean unwinding every malloc() of NVRTC.
HOST = {"LK_DOUBLE_GPUS": "90,90,90", "ASAN_OPTIONS": "detect_leaks=0", "LSAN_OPTIONS": ""}


def train_counted(folder, *, ranks=None, settings=None, **host):
    """The run, and what each of its processes asked of the doubles."""
    counts = folder.with_suffix(".counts")
    env = HOST | {"LK_DOUBLE_COUNTS": str(counts)} | host
    run = train(JOB, folder, ranks=ranks, settings=settings, env=env)
    return run, [json.loads(line) for line in counts.read_text().splitlines()]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    run, _ = train_counted(tmp_path_factory.mktemp("alone") / "run")
    assert (run.summary["device"], run.summary["steps"]) == ("gpu", STEPS)
    return run


@pytest.mark.parametrize(
    ("ranks", "settings", "host", "transport", "cards"),
    [
        (2, {}, {}, "nccl", [0, 1]),
        (3, {}, {}, "nccl", [0, 1, 2]),
        (2, {"distributed.transport": "mpi", "exclude_gpus": [1]}, {}, "mpi", [0, 2]),
        (3, {}, {"LK_DOUBLE_GPUS": "90,90"}, "mpi", [0, 0, 1]),
        (2, {"distributed.transport": "nccl"}, {"LK_DOUBLE_GPUS": "90"}, "nccl", [0, 0]),
        (None, {}, {"LOCKSTEP_CUDA_GRAPHS": "off"}, "mpi", [0]),
    ],
)
def test_same_bytes(alone, tmp_path, ranks, settings, host, transport, cards):
    run, counts = train_counted(tmp_path / "run", ranks=ranks, settings=settings, **host)
    assert run.summary["transport"] == transport
    assert sorted(count["card"] for count in counts) == cards
    assert all((count["nccl_groups"] > 0) == (transport == "nccl") for count in counts)
    assert all(count["live_allocations"] == count["live_communicators"] == 0 for count in counts)
    assert run.digest == alone.digest
    assert run.history == alone.history


def test_a_resumed_run_gives_the_same_bytes(alone, tmp_path):
    train(JOB, tmp_path, settings={"training.steps": 7}, env=HOST)
    run = train(JOB, tmp_path, ranks=2, env=HOST)
    assert (run.summary["resumed_from_step"], run.digest) == (7, alone.digest)


def test_the_cpu_scores_the_model_alike(alone):
    scores = evaluate(JOB, alone.model, settings={"device": "cpu"})
    assert scores["loss"] == pytest.approx(alone.summary["test"]["loss"], rel=1e-5)


@pytest.mark.parametrize("summation", ["ordered", "native"])
def test_training_follows_the_cpu_in_float64(tmp_path, summation):
    settings = {"precision": "float64", "distributed.summation": summation}
    gpu, counts = train_counted(tmp_path / "gpu", ranks=2, settings=settings)
    cpu = train(JOB, tmp_path / "cpu", settings=settings | {"device": "cpu"})
    assert all((count["nccl_all_reduces"] > 0) == (summation == "native") for count in counts)
    assert gpu.tensors.keys() == cpu.tensors.keys()
    for name, values in cpu.tensors.items():
        np.testing.assert_allclose(gpu.tensors[name], values, rtol=0, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(
    ("learners", "ranks"),
    [(learner_jobs.WHOLE, None)]
    + [(learner_jobs.STRIPED, 3)] * bool(os.environ.get("LOCKSTEP_LONG_TESTS")),
)
def test_learners_follow_the_cpu(tmp_path, learners, ranks):
    job = learner_jobs.write(tmp_path, learners, precision="float64")
    gpu = train(job, tmp_path / "gpu", ranks=ranks, settings={"device": "gpu"}, env=HOST)
    for name, values in train(job, tmp_path / "cpu").tensors.items():
        np.testing.assert_allclose(gpu.tensors[name], values, rtol=0, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    "strategy",
    [
        {"strategy": "quantized", "bits": 1, "warm_start": 1},
        {"strategy": "block_momentum", "block": 3, "bits": 4},
    ],
    ids=["quantized", "blocks"],
)
def test_strategies_follow_the_cpu_over_nccl(tmp_path, strategy):
    settings = {f"distributed.{key}": value for key, value in strategy.items()}
    settings |= {"precision": "float64", "training.steps": 4}
    gpu, counts = train_counted(tmp_path / "gpu", ranks=2, settings=settings)
    assert all(count["nccl_groups"] > count["live_allocations"] == 0 for count in counts)
    cpu = train(JOB, tmp_path / "cpu", settings=settings | {"device": "cpu"})
    for name, values in cpu.tensors.items():
        np.testing.assert_allclose(gpu.tensors[name], values, rtol=0, atol=1e-10, err_msg=name)


def test_bfloat16_has_the_same_bytes_and_follows_the_cpu(tmp_path):
    settings = {"precision": "bfloat16", "training.steps": 4, "data.test": None}
    one, _ = train_counted(tmp_path / "one", settings=settings, LOCKSTEP_CUDA_GRAPHS="off")
    recomputed = settings | {"training.recompute": "auto"}
    two, _ = train_counted(tmp_path / "two", ranks=2, settings=recomputed)
    assert two.digest == one.digest
    cpu = train(JOB, tmp_path / "cpu", settings=settings | {"device": "cpu"})
    # Before any update, the two differ by a few of bfloat16's roundings.
    assert one.metrics[0]["loss"] == pytest.approx(cpu.metrics[0]["loss"], rel=2**-7)


def test_tf32_is_used_only_when_asked_for(alone, tmp_path):
    run = train(JOB, tmp_path, settings={"precision": "tf32", "training.steps": 1}, env=HOST)
    assert "TF32" in run.summary["hardware"]
    exact, rounded = alone.metrics[0]["loss"], run.metrics[0]["loss"]
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=2**-9)


def test_a_steady_step_only_replays_graphs(tmp_path):
    def totals(steps):
        settings = {"data.train.0.count": 1000, "training.steps": steps}
        _, counts = train_counted(tmp_path / str(steps), ranks=2, settings=settings)
        return {key: sum(count[key] for count in counts) for key in counts[0]}

    few, many = totals(12), totals(24)
    assert {key for key in few if few[key] != many[key]} <= {
        "graph_launches",
        "nccl_groups",
        "compilations",  # the first run fills the cache
    }
    assert many["graph_launches"] >= few["graph_launches"] + 2 * 12


@pytest.mark.parametrize(
    ("fault", "says"), [("nccl-error", "NCCL failed"), ("nccl-stall", "distributed.timeout")]
)
def test_a_fault_of_nccl_ends_the_run(alone, tmp_path, fault, says):
    env = HOST | {"LK_DOUBLE_FAULT": fault}
    settings = {"distributed.timeout": "5s", "distributed.transport": "nccl"}
    result = lockstep("train", JOB, "--out", tmp_path, ranks=2, settings=settings, env=env)
    assert says in result.expect(1).stderr
    assert "a rule was broken" not in result.stderr


def test_a_job_too_large_for_the_card_names_its_need(tmp_path):
    env = HOST | {"LK_DOUBLE_MEMORY": str(20 << 20)}
    settings = {"training.minibatch": 30000, "data.train.0.count": 30000}
    message = lockstep("train", JOB, "--out", tmp_path, settings=settings, env=env).error()
    assert "MiB" in message
    assert "training.minibatch" in message


def test_doctor_goes_through_nccl_and_warns_of_a_shared_card():
    env = HOST | {"LK_DOUBLE_GPUS": "90"}
    settings = {"distributed.transport": "nccl"}
    report = lockstep("doctor", ranks=2, settings=settings, env=env).expect(0).stdout
    for words in ("rank 0 and rank 1 share the GPU", "; gpu: ", "by nccl", "all-reduce: correct"):
        assert words in report


def test_devices_are_listed():
    lines = (
        lockstep("devices", env=HOST | {"LK_DOUBLE_GPUS": "90,61"}).expect(0).stdout.splitlines()
    )
    assert lines[0].startswith("cpu: ")
    assert lines[1] == "gpu 0: Test double, sm_90, 1.0 GiB, at 0000:00:00.0"
    assert "unusable: the card is sm_61" in lines[2]
    assert "no gpu: " in lockstep("devices", env={"LK_DOUBLE_GPUS": ""}).expect(0).stdout


def test_with_no_driver_auto_is_silent_and_gpu_says_so(tmp_path):
    env = {"LD_LIBRARY_PATH": ""}
    if "driver is not installed" not in lockstep("devices", env=env).stdout:
        pytest.skip("this host has a driver")
    run = train(JOB, tmp_path / "auto", env=env | {"LD_DEBUG": "files"})
    assert run.summary["device"] == "cpu"
    assert "libcuda.so.1" in run.result.stderr
    assert not any(word in run.result.stderr for word in ("lockstep-cuda", "cublas", "GPU"))
    result = lockstep("train", JOB, "--out", tmp_path / "gpu", settings={"device": "gpu"}, env=env)
    assert "the NVIDIA driver is not installed" in result.error(1)


def without_plugins(folder, *names):
    """An environment in which the program finds a copy of the library with fewer plug-ins."""
    folder.mkdir()
    for path in [PROGRAM.parent / "liblockstep.so.0", *PROGRAM.parent.glob("lockstep-*.so")]:
        if path.name not in names:
            shutil.copy(path, folder)
    return HOST | {"LD_LIBRARY_PATH": f"{folder}:{os.environ['LD_LIBRARY_PATH']}"}


def test_with_no_cuda_plugin_auto_warns_and_gpu_fails(tmp_path):
    env = without_plugins(tmp_path / "lib", "lockstep-cuda.so")
    run = train(JOB, tmp_path / "auto", env=env)
    assert run.summary["device"] == "cpu"
    assert "warning: using the CPU, not a GPU: the plug-in" in run.result.stderr
    result = lockstep("train", JOB, "--out", tmp_path / "gpu", settings={"device": "gpu"}, env=env)
    assert "lockstep-cuda.so is missing" in result.error(1)


def test_with_no_nccl_mpi_serves_unless_nccl_is_forced(alone, tmp_path):
    env = without_plugins(tmp_path / "lib", "lockstep-nccl.so")
    run = train(JOB, tmp_path / "auto", ranks=2, env=env)
    assert (run.summary["transport"], run.digest) == ("mpi", alone.digest)
    settings = {"distributed.transport": "nccl"}
    result = lockstep("train", JOB, "--out", tmp_path / "nccl", ranks=2, settings=settings, env=env)
    assert "lockstep-nccl.so is missing" in result.error(1)


def gpu_check(folder, *arguments, **env):
    command = [ROOT / "scripts" / "gpu-check", "-B", PROGRAM.parent, "--out", folder, *arguments]
    done = subprocess.run(command, env=os.environ | HOST | env, check=False, timeout=300)
    return done.returncode, (folder / "report.txt").read_text()


def test_gpu_check_does_not_take_the_doubles_for_a_gpu(tmp_path):
    _, report = gpu_check(tmp_path, "host")
    assert "cpu: " in report
    assert "Test double" not in report


def test_gpu_check_goes_on_past_a_failure_and_reports_each_step(tmp_path):
    env = {"LK_DOUBLE_FAULT": "forced-tf32", "LOCKSTEP_FASHION_MNIST": str(tmp_path / "absent")}
    status, report = gpu_check(tmp_path, "--doubles", "kernels", "accuracy", "host", **env)
    assert status == 1
    verdicts = [line.split()[:2] for line in report.splitlines()[:3]]
    assert verdicts == [["kernels", "FAILED"], ["accuracy", "skipped"], ["host", "passed"]]
    assert "failed its comparison with the CPU" in report
