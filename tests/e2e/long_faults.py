"""The long versions of the tests of faults, and those that are timed. They want an idle machine:

.venv/bin/python -m pytest -s tests/e2e/long_faults.py
"""

import re
import time

import pytest

import faults
import jobs
from program import Launch, Run, lockstep, survivors, train


@pytest.mark.parametrize("strategy", faults.STRATEGIES)
def test_fifty_kills(tmp_path, strategy):
    faults.check_kills(tmp_path, strategy, kills=50)


@pytest.mark.parametrize("victim", range(3))
def test_a_stopped_rank_ends_the_job_in_time(tmp_path, victim):
    job, run = faults.endless_job(tmp_path, every=50, timeout="5s"), Run(tmp_path / "run")
    usual_grace = {"OMPI_MCA_odls_base_sigkill_timeout": "1"}
    with Launch("train", job, "--out", run.folder, ranks=3, env=usual_grace) as launch:
        launch.wait_until(lambda: run.checkpoints)
        processes = launch.family()
        launch.rank(victim).suspend()
        start = time.monotonic()
        message = launch.finish().error(1)
        assert not survivors(processes)
        seconds = time.monotonic() - start
    print(f"\n{seconds:.1f} s: {message}")
    assert faults.unreachable_in(message) == [victim]
    assert seconds < 15


@pytest.mark.parametrize("victim", [0, 2])
def test_a_cut_ends_all_ranks_in_time(tmp_path, victim):
    faults.skip_without_hosts()
    errors, seconds = faults.cut_off(tmp_path, victim, "5s")
    print(f"\n{seconds:.1f} s: {errors}")
    assert seconds < 15


def test_a_job_that_is_suspended_whole_goes_on(tmp_path):
    job, run = faults.endless_job(tmp_path, every=50, timeout="3s"), Run(tmp_path / "run")
    with Launch("train", job, "--out", run.folder, ranks=3) as launch:
        launch.wait_until(lambda: run.checkpoints)
        processes = faults.started_ranks(launch)
        for process in processes:
            process.suspend()
        time.sleep(8)
        for process in processes:
            process.resume()
        time.sleep(4)
        processes[0].terminate()
        launch.finish().expect(75)


def test_a_step_of_twenty_seconds_is_left_alone(tmp_path):
    """One rank has the only worker, and the other waits for it."""

    def run_step(name, samples):
        layers = [{"op": "dense", "in": "image", "units": 2048}]
        layers += [{"op": "dense", "units": 2048, "activation": "relu", "repeat": 8}, jobs.SCORES]
        job = jobs.classifier(
            tmp_path / name,
            layers,
            jobs.samples(samples),
            threads=1,
            learner={"type": "sgd"},
            training={"minibatch": samples, "steps": 1},
            distributed={"workers": 1, "timeout": "5s"},
        )
        run = train(job, tmp_path / name / "run", ranks=2)
        return samples / run.summary["samples_per_second"], run.result.stderr

    samples = 1000
    seconds, log = run_step("trial", samples)
    while seconds < 20:
        samples = round(samples * 25 / seconds)
        seconds, log = run_step(str(samples), samples)
    print(f"\n{seconds:.1f} s:\n{log}")
    assert re.search(r"warning: slow: rank 0 on host \S+ \(now in step 1, computing\)", log)


def test_a_slow_link_is_no_fault(tmp_path):
    """Each step's gradients take several timeouts to cross it, and heartbeats queue behind them."""
    faults.skip_without_hosts()
    job = jobs.classifier(
        tmp_path,
        [{"op": "dense", "in": "image", "units": 20000}, jobs.SCORES],
        learner={"type": "sgd"},
        training={"minibatch": 24, "steps": 1},
        distributed={"workers": 2, "timeout": "3s"},
    )
    run = train(job, tmp_path / "run", hosts=2, env={"ACROSS_HOSTS_RATE": "10mbit"})
    assert 24 / run.summary["samples_per_second"] > 10


@pytest.mark.parametrize(
    ("rate", "speed", "strategy"),
    [("100mbit", 12.5, "block_momentum"), ("1gbit", 125, "quantized")],
)
def test_doctor_measures_a_shaped_link(rate, speed, strategy):
    faults.skip_without_hosts()
    report = lockstep("doctor", hosts=2, env={"ACROSS_HOSTS_RATE": rate}).expect(0).stdout
    print(f"\n{report}")
    assert float(re.search(r"bandwidth (\S+) MB/s", report)[1]) == pytest.approx(speed, rel=0.25)
    assert f"use the strategy {strategy}" in report
