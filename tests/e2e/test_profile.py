"""Where a run's time goes: the summary's account of each rank, and train --profile."""

import pytest

import jobs
import traces
from program import FIND_LEAKS, Run, lockstep, parse_json, train

NAME = 'the "first" \\ layer'
LAYERS = [jobs.PERCEPTRON[0] | {"name": NAME}, jobs.SCORES]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    job = jobs.load(jobs.classifier(folder, LAYERS, checkpoint={"every": 4}))
    job["data"]["validation"] = job["data"]["test"]
    return jobs.save(folder, job)


def profiled(job, folder, **options):
    return Run(folder, lockstep("train", job, "--out", folder, "--profile", **options).expect(0))


@pytest.fixture(scope="module")
def plain(job):
    return train(job, job.parent / "plain")


@pytest.fixture(scope="module")
def run(job):
    return profiled(job, job.parent / "profiled", ranks=2, env=FIND_LEAKS)


def test_each_rank_accounts_for_its_time_and_bytes(run, plain):
    for summary in (run.summary, plain.summary):
        traces.check_accounts(summary)
        total = sum(summary["by_rank"][0]["seconds"][phase] for phase in traces.STEP_PHASES)
        assert total == pytest.approx(3 * 72 / summary["samples_per_second"])
    for rank in run.summary["by_rank"]:
        assert all(rank["seconds"][phase] > 0 for phase in ("validation", "checkpoints"))


def test_a_profile_changes_no_bit_and_is_made_only_on_request(run, plain):
    assert (run.digest, run.metrics) == (plain.digest, plain.metrics)
    assert not {"profile.json", "trace.json"} & {path.name for path in plain.folder.iterdir()}


def test_time_by_op(run):
    profile = parse_json((run.folder / "profile.json").read_text())
    assert profile["steps"] == 8
    products = {row["layer"]: row for row in profile["layers"] if row["kernel"] == "product"}
    # Rank 0 has 3 workers of 4 samples. The first layer needs no gradient of its input.
    assert {name: (row["op"], row["calls"], row["flops"]) for name, row in products.items()} == {
        NAME: ("dense", 8 * 3 * 2, 8 * 2 * (2 * 12 * 200 * 19)),
        "scores": ("dense", 8 * 3 * 3, 8 * 3 * (2 * 12 * 19 * 4)),
    }
    seconds = [row["seconds"] for row in profile["ops"]]
    assert seconds == sorted(seconds, reverse=True)
    assert sum(seconds) == pytest.approx(sum(row["seconds"] for row in profile["layers"]))
    assert 0 < sum(seconds) < profile["seconds"]
    assert "time by op" in run.result.stderr


def test_the_trace_has_every_rank_and_agrees_with_the_summary(run):
    work = traces.check_trace(run.folder, ranks=2, steps=range(1, 10))
    for slices, rank in zip(work, run.summary["by_rank"], strict=True):
        assert {NAME, "communication: the gradients"} <= {each["name"] for each in slices}
        for phase in rank["seconds"].keys() - {"other"}:
            traced = 1e-6 * sum(each["dur"] for each in slices if each["cat"] == phase)
            assert traced == pytest.approx(rank["seconds"][phase], abs=0.125e-6 * len(slices))


def test_a_resumed_start_traces_its_own_steps(job, tmp_path):
    train(job, tmp_path, settings={"training.steps": 5})
    profiled(job, tmp_path)
    traces.check_trace(tmp_path, ranks=1, steps=range(6, 10))
    assert "made no step" in profiled(job, tmp_path).result.stderr
