"""Ranks that are stuck, slow or out of reach. test_faults.py has those that are stopped."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import pytest

import faults
import jobs
from program import Launch, Run, lockstep, train

TIMEOUT = 3  # seconds


@pytest.fixture
def job(tmp_path):
    return jobs.classifier(tmp_path, distributed={"workers": 2, "timeout": TIMEOUT})


@pytest.fixture
def pipe(tmp_path):
    """Open at both ends, so that a reader waits for data, and not for a writer."""
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDWR), "wb", buffering=0) as end:
        yield end


def start_on_pipe(job, **options):
    """Rank 1 reads its images from the pipe."""
    wrapper = faults.setting_on_rank(1, "data.train.0.path", "pipe")
    return Launch("train", job, "--out", job.parent / "run", ranks=2, wrapper=wrapper, **options)


def await_reading(launch, job):
    def is_reading():
        for process in faults.started_ranks(launch):
            with contextlib.suppress(FileNotFoundError):  # it has just closed one of its files
                if str(job.parent / "pipe") in map(
                    os.readlink, Path(f"/proc/{process.pid}/fd").iterdir()
                ):
                    return True
        return False

    launch.wait_until(is_reading)


@pytest.mark.usefixtures("pipe")
def test_a_rank_stuck_in_a_read_is_named(job):
    with start_on_pipe(job) as launch:
        message = launch.finish().error(1)
    assert re.search(r"error: rank 1 on host \S+ is stuck while loading the data", message), message


def test_a_lone_process_stuck_in_a_write_names_the_step(job, tmp_path):
    checkpoints = tmp_path / "run" / "checkpoints"
    checkpoints.mkdir(parents=True)
    os.mkfifo(checkpoints / "step-000000002.safetensors.partial")
    # Its checkpoint is more than the pipe holds.
    settings = {"checkpoint.every": 2, "model.layers.0.units": 1000}
    result = lockstep("train", job, "--out", tmp_path / "run", settings=settings)
    assert "is stuck in step 4, writing a checkpoint" in result.error(1)
    assert len(Run(tmp_path / "run").metrics) == 4  # training went on beside the write


def test_a_slow_rank_is_logged_and_left_alone(job, pipe, tmp_path):
    rest = bytearray((tmp_path / "train-image.npy").read_bytes())
    with start_on_pipe(job) as launch:
        await_reading(launch, job)
        long_overdue = time.monotonic() + TIMEOUT + 2

        def trickle():
            pipe.write(bytes([rest.pop(0)]))
            return time.monotonic() > long_overdue and "slow: rank 1 on" in launch.output()[1]

        launch.wait_until(trickle)
        pipe.write(rest)
        pipe.close()
        assert "(now while loading the data)" in launch.finish().expect(0).stderr
    assert Run(tmp_path / "run").digest == train(job, tmp_path / "alone").digest


@pytest.mark.usefixtures("pipe")
@pytest.mark.parametrize("target", [0, 1], ids=["the-waiting-rank", "the-loading-rank"])
def test_a_signal_does_not_wait_for_the_data(job, target):
    with start_on_pipe(job, settings={"distributed.timeout": "1h"}) as launch:
        await_reading(launch, job)
        launch.rank(target).send_signal(signal.SIGUSR1)
        assert launch.finish().expect(75).stderr.count("stopped before the first step") == 1


def test_the_start_of_mpi_has_a_deadline(job, tmp_path):
    never_joins = faults.on_rank(1, "exec sleep 1000")
    options = {"ranks": 2, "wrapper": never_joins, "env": {"LOCKSTEP_START_TIMEOUT": "1s"}}
    message = lockstep("train", job, "--out", tmp_path / "run", **options).error(1)
    assert "waited 1 s for all ranks to start MPI" in message


def test_a_host_that_is_cut_off_is_named_from_both_sides(tmp_path):
    faults.skip_without_hosts()
    errors, _ = faults.cut_off(tmp_path, 1, TIMEOUT)
    (majority,), (minority,) = errors[0] + errors[2], errors[1]
    assert faults.unreachable_in(majority) == [1]
    assert re.search(r"rank 1 on host host2 \(last heard .* in step \d+, \w+", majority), majority
    assert faults.unreachable_in(minority) == [0, 2]


def test_hosts_that_cannot_connect_list_their_interfaces(job, tmp_path):
    faults.skip_without_hosts()
    dead_end = faults.shell(
        "PATH=$PATH:/usr/sbin:/sbin; ip link add name decoy up type veth peer name void;"
        'ip link set void up; ip address add "192.168.214.1$OMPI_COMM_WORLD_RANK/24" dev decoy;'
        "export OMPI_MCA_btl_tcp_if_include=decoy"
    )
    options = {"hosts": 2, "wrapper": dead_end, "env": {"LOCKSTEP_START_TIMEOUT": "5s"}}
    message = lockstep("train", job, "--out", tmp_path / "run", **options).error(1)
    assert "OMPI_MCA_btl_tcp_if_include" in message
    for rank in range(2):
        interfaces = re.search(f"host{rank + 1} has ([^;]*)", message)[1].split(", ")
        expected = {f"wire 192.168.213.{rank + 1}/24", f"decoy 192.168.214.1{rank}/24"}
        assert set(interfaces) == expected
