"""The batch script, and ranks under a real Slurm."""

import os
import shlex
import subprocess
import time

import pytest

import faults
import jobs
from program import (
    ENVIRONMENT,
    MPI_ENVIRONMENT,
    PROGRAM,
    ROOT,
    TIMEOUT,
    Result,
    Run,
    lockstep,
    train,
)


class Cluster:
    """A shell on the login node."""

    def __init__(self, shell, folder):
        self.shell, self.folder = shell, folder

    def run(self, *command):
        stdout, stderr = self.folder / "stdout", self.folder / "stderr"
        line = shlex.join(map(str, ["timeout", TIMEOUT, *command]))
        print(f"{line} </dev/null >stdout 2>stderr; echo $?", file=self.shell.stdin, flush=True)
        return Result(int(self.shell.stdout.readline()), stdout.read_text(), stderr.read_text())

    def submit(self, job, run, *options):
        script = job.with_name("job.sbatch")
        arguments = ["--out", run.folder, "--tasks-per-node", 2, *options]
        log = ["--", "--output", job.with_name("slurm log")]
        script.write_text(lockstep("sbatch", job, *arguments, *log).expect(0).stdout)
        return self.run("sbatch", "--parsable", script).expect(0).stdout.strip()

    def facts(self, number):
        words = self.run("scontrol", "show", "job", number).expect(0).stdout.split()
        return dict(word.split("=", 1) for word in words if "=" in word)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("login")
    with subprocess.Popen(
        [ROOT / "tests" / "rigs" / "in-slurm", "bash", "-c", "echo ready; exec bash"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | ENVIRONMENT | MPI_ENVIRONMENT | {"OMPI_MCA_pml": "ob1"},
        text=True,
    ) as shell:
        if not shell.stdout.readline():
            assert shell.wait() == 77
            pytest.skip("Slurm cannot run here")
        yield Cluster(shell, folder)


def test_a_signalled_job_requeues_and_ends_as_an_undisturbed_one(cluster, tmp_path):
    job, run = faults.endless_job(tmp_path, every=20), Run(tmp_path / "it's a run")
    number = cluster.submit(job, run, "--time", "1:00:00", "--cpus-per-task", 1)
    wait_until(lambda: run.checkpoints)
    # The second start reads the job from a pipe, and so learns of an end that it has not passed.
    ending = jobs.load(job)
    job.unlink()
    os.mkfifo(job)
    cluster.run("scancel", "--batch", "--signal=USR1", number).expect(0)
    wait_until(lambda: cluster.facts(number)["Restarts"] == "1")
    stopped_at = max(run.checkpoints)
    ending["training"]["steps"] = stopped_at + 5
    final = jobs.save(tmp_path, ending, "final")
    cluster.run("cp", final, job).expect(0)
    wait_until(lambda: cluster.facts(number)["JobState"] in {"COMPLETED", "FAILED"})

    assert cluster.facts(number)["ExitCode"] == "0:0"
    assert f"stopped after step {stopped_at}, with a" in (tmp_path / "slurm log").read_text()
    assert (run.summary["ranks"], run.summary["resumed_from_step"]) == (2, stopped_at)
    unbroken = train(final, tmp_path / "unbroken", settings={"checkpoint.every": "1h"})
    assert (run.digest, run.history) == (unbroken.digest, unbroken.history)


def test_a_cancelled_job_stays_cancelled(cluster, tmp_path):
    job, run = faults.endless_job(tmp_path, every=20), Run(tmp_path / "run")
    number = cluster.submit(job, run)
    wait_until(lambda: run.checkpoints)
    cluster.run("scancel", number).expect(0)
    wait_until(lambda: cluster.facts(number)["JobState"] not in {"RUNNING", "COMPLETING"})
    assert (cluster.facts(number)["JobState"], cluster.facts(number)["Restarts"]) == (
        "CANCELLED",
        "0",
    )


def test_ranks_without_pmi_are_refused(cluster, tmp_path):
    command = [PROGRAM, "train", jobs.classifier(tmp_path), "--out", tmp_path / "run"]
    assert "srun --mpi=pmix" in cluster.run("srun", "--mpi=none", "--ntasks=2", *command).error(1)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "directives"),
    [
        ([], ["--nodes=1", "--ntasks-per-node=1", "--signal=B:USR1@120"]),
        (["--gpus-per-node", "h100:4"], ["--gpus-per-node=h100:4", "--ntasks-per-node=4"]),
        (["--nodes=3", "--time", "1-0"], ["--nodes=3", "--time=1-0", "--signal=B:USR1@120"]),
        (["--time", "2"], ["--signal=B:USR1@20"]),
        (["--time", "0:3:30"], ["--signal=B:USR1@35"]),
        (["--", "-p", "gpu", "--comment=a b"], ["-p gpu", '"--comment=a b"']),
    ],
    ids=str,
)
def test_options_become_directives(tmp_path, options, directives):
    lines = lockstep("sbatch", jobs.classifier(tmp_path), *options).expect(0).stdout.splitlines()
    assert {f"#SBATCH {directive}" for directive in directives} <= set(lines)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--nodes", "0"], "--nodes is '0'"),
        (["--cpus-per-task", "-2"], "--cpus-per-task is '-2'"),
        (["--time", "2h"], "--time is '2h'"),
        (["--time", "1:2:3:4"], "--time is"),
        (["--partition", "gpu"], "after --"),
        (["--", "gpu"], "but got 'gpu'"),
        (["--set", "learner.rat=1"], "did you mean 'rate'"),
    ],
    ids=str,
)
def test_a_mistake_does_not_wait_in_the_queue(tmp_path, options, says):
    result = lockstep("sbatch", jobs.classifier(tmp_path), *options)
    assert says in result.error()
    assert not result.stdout
