"""Ranks that differ at the start, where they sit, and the doctor's report."""

import os
import platform
import re
import shlex
import subprocess

import numpy as np
import pytest

import faults
import jobs
from program import FIND_LEAKS, PROGRAM, TIMEOUT, Launch, Run, lockstep, train


@pytest.fixture
def job(tmp_path):
    return jobs.classifier(tmp_path)


def refusal(job, wrapper, status=2):
    result = lockstep("train", job, "--out", job.parent / "run", ranks=2, wrapper=wrapper)
    assert not (job.parent / "run").exists()
    return result.error(status)


def test_another_job_is_refused_by_name(job):
    message = refusal(job, faults.setting_on_rank(1, "learner.eps", 0.5))
    assert re.search("rank 1: .*learner.eps was 1e-06 and is now 0.5", message), message


def test_other_data_are_refused_by_name(job, tmp_path):
    np.save(tmp_path / "other.npy", np.load(tmp_path / "test-image.npy") + 1)
    message = refusal(job, faults.setting_on_rank(1, "data.test.0.path", "other.npy"))
    assert "rank 1: data.test on host" in message


def test_another_build_is_refused_by_name(job, tmp_path):
    library = PROGRAM.with_name("liblockstep.so.0")
    notes = subprocess.check_output(["readelf", "--notes", library], text=True, timeout=TIMEOUT)
    own = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
    (tmp_path / library.name).write_bytes(library.read_bytes().replace(own, own[::-1]))
    elsewhere = faults.on_rank(1, f"export LD_LIBRARY_PATH={shlex.quote(str(tmp_path))}")
    message = refusal(job, elsewhere, status=1)
    assert re.search(f"rank 1 .*{own[::-1][:8].hex()}.*rank 0 .*{own[:8].hex()}", message), message


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it has one instruction set")
def test_processors_take_their_common_instructions(job, tmp_path):
    older = faults.on_rank(1, "export LOCKSTEP_CPU_ISA=baseline OPENBLAS_CORETYPE=Prescott")
    # A checkpoint compares the replicas.
    run = train(job, tmp_path / "run", ranks=2, wrapper=older, settings={"checkpoint.every": 1})
    assert run.summary["hardware"].endswith("(baseline)")
    assert re.search(r"warning: rank 1 on host \S+ has .*Prescott", run.result.stderr)
    alike = {"LOCKSTEP_CPU_ISA": "baseline", "DNNL_MAX_CPU_ISA": "SSE41"}
    if "oneDNN" in run.summary["versions"]["libraries"]:  # or else OpenBLAS has the products
        assert run.digest == train(job, tmp_path / "alike", env=alike).digest
    resumed = train(job, run.folder, settings={"training.epochs": 4})
    assert re.search(r"warning: hardware was .*\(baseline\)", resumed.result.stderr)


def test_ranks_of_another_mpi_are_refused(job, tmp_path):
    foreign = {"PMI_RANK": "0", "PMI_SIZE": "2", "OMPI_MCA_ess_singleton_isolated": "1"}
    foreign |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self", "LSAN_OPTIONS": "detect_leaks=0"}
    message = lockstep("train", job, "--out", tmp_path / "run", env=foreign).error(1)
    assert "2 ranks were started without a PMI" in message


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="it needs processors 0 and 1")
def test_ranks_are_bound_to_their_numa_nodes(tmp_path):
    job, run = faults.endless_job(tmp_path), Run(tmp_path / "run")
    two_nodes = faults.shell(
        "export HWLOC_SYNTHETIC='package:2 [numa] core:1 pu:1' HWLOC_THISSYSTEM=1"
    )
    with Launch("train", job, "--out", run.folder, ranks=2, wrapper=two_nodes) as launch:
        launch.wait_until(lambda: run.checkpoints)
        assert [launch.rank(rank).cpu_affinity() for rank in range(2)] == [[0], [1]]
        launch.rank(0).terminate()
        launch.finish().expect(75)


def test_doctor_describes_the_ranks_and_warns_of_their_seats():
    core = min(os.sched_getaffinity(0))
    crowded = faults.shell(f'set -- taskset --cpu-list {core} "$@"')
    report = lockstep("doctor", "--set", "device=strict", ranks=2, wrapper=crowded, env=FIND_LEAKS)
    expected = [
        r"warning: on host \S+, 2 threads of 2 ranks, from rank 0, share 1 processor;",
        *(
            rf"rank {r}: host {platform.node()}, 1 core; strict: .*Lockstep .*Open MPI"
            for r in "01"
        ),
        r"link from rank 0 to rank 1 .*latency [\d.]+ us, bandwidth [\d.]+ MB/s",
        "all-reduce: correct on all ranks",
        "advice: use the strategy all_reduce",
    ]
    for pattern, line in zip(expected, report.expect(0).stdout.splitlines(), strict=True):
        assert re.match(pattern, line), line
