"""verify, bench and train --profile on the test doubles, whose clocks run with their streams."""

import pytest
from test_program import HOST, JOB

import traces
from program import Run, lockstep, parse_json, train

BRIEF = {"training.steps": 4}
BRIEFLY = ("--warm-up", 2, "--repeats", 2, "--steps", 2, "--seconds", 1e-4, "--json")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(JOB, tmp_path_factory.mktemp("run"), settings=BRIEF, ranks=2, env=HOST)


def test_each_rank_accounts_for_its_time(run):
    assert (run.summary["device"], run.summary["transport"]) == ("gpu", "nccl")
    traces.check_accounts(run.summary)


def test_a_profile_changes_no_bit(run, tmp_path):
    arguments = ("train", JOB, "--out", tmp_path, "--profile")
    lockstep(*arguments, settings=BRIEF, ranks=2, env=HOST).expect(0)
    assert Run(tmp_path).digest == run.digest
    traces.check_trace(tmp_path, ranks=2, steps=range(1, 5))


def test_verify_confirms_the_gpus_bits_and_tells_the_cpus_from_them(run):
    assert parse_json(lockstep("verify", run.folder, env=HOST).expect(0).stdout)["same"]
    result = lockstep("verify", run.folder, settings={"device": "cpu"}, env=HOST).expect(1)
    assert {text.split()[0] for text in parse_json(result.stdout)["setup"]} == {
        "hardware",
        "libraries",
    }


def test_bench():
    report = parse_json(lockstep("bench", JOB, *BRIEFLY, ranks=2, env=HOST).expect(0).stdout)
    assert (report["device"], report["transport"]) == ("gpu", "nccl")
    assert report["device_memory"] > 0
    assert all(rank["seconds"]["compute"] > 0 for rank in report["by_rank"])
    assert report["prediction"]["by_ranks"][-1]["ranks"] == 1024
