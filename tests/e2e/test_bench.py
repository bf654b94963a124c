"""What lockstep bench counts, and how its figures follow from each other. None is a speed."""

import statistics

import pytest

import jobs
import traces
from program import FIND_LEAKS, lockstep, parse_json, train

BRIEFLY = ("--warm-up", 2, "--repeats", 3, "--steps", 3, "--seconds", 1e-4)
WIDE = [{"op": "dense", "in": "image", "units": 500, "activation": "tanh"}, jobs.SCORES]
PARAMETERS = 201 * 500 + 501 * 4


def bench(*arguments, **options):
    return parse_json(lockstep("bench", *arguments, "--json", **options).expect(0).stdout)


def predicted(report):
    return {row["ranks"]: row for row in report["prediction"]["by_ranks"]}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return jobs.classifier(tmp_path_factory.mktemp("job"), WIDE, distributed=None)


@pytest.fixture(scope="module")
def table(job):
    out = job.parent / "bench.json"
    return lockstep("bench", job, *BRIEFLY, "--out", out, ranks=2, env=FIND_LEAKS).expect(0).stdout


@pytest.fixture(scope="module")
def report(job, table):
    return parse_json((job.parent / "bench.json").read_text())


def test_the_figures_follow_from_the_repeats(report):
    rate, step = report["samples_per_second"], report["step_seconds"]
    for figure in (rate, step):
        values = figure["repeats"]
        assert len(values) == 3
        assert (figure["median"], figure["least"]) == (statistics.median(values), min(values))
        assert figure["spread"] == pytest.approx((max(values) - min(values)) / figure["median"])
    assert rate["median"] * step["median"] == pytest.approx(24)
    phases = report["by_rank"][0]["seconds"]
    assert tuple(phases) == traces.STEP_PHASES
    assert sum(phases.values()) == pytest.approx(statistics.mean(step["repeats"]))
    flops = report["flops"]
    assert flops["per_sample"] == 2 * (2 * 200 * 500 + 3 * 500 * 4)
    assert flops["share_of_peak"] * flops["peak"] == pytest.approx(
        flops["per_sample"] * rate["median"]
    )


def test_the_table_has_every_part(table, report):
    median = report["step_seconds"]["median"]
    for part in (f"{1e3 * median:.3f}", "measured peak", "communication", "peak host memory"):
        assert part in table
    measured, prediction = table.split("PREDICTION")
    assert "all-reduce alone" in measured
    assert "\n1,024 " in prediction


def test_the_report_has_the_job_and_a_trainings_bytes(report, tmp_path):
    (tmp_path / "again.yaml").write_text(report["job"])
    summary = train(tmp_path / "again.yaml", tmp_path / "run", ranks=2).summary
    assert (report["data"], report["workers"]) == (summary["data"]["train"], 2)
    sent = [rank["bytes_sent"] for rank in report["by_rank"]]
    assert [9 * each for each in sent] == [rank["bytes_sent"] for rank in summary["by_rank"]]


def test_predicted_bytes_are_those_that_more_ranks_send(job, report):
    more = bench(job, *BRIEFLY, ranks=4, settings={"distributed.fan_in": 2})
    sent = statistics.mean(rank["bytes_sent"] for rank in more["by_rank"])
    assert predicted(report)[4]["bytes_sent"] == pytest.approx(sent, rel=0.01)


def test_bytes_in_shared_memory_take_no_time_on_the_link(report):
    """Four ranks would be two hosts: a rank reads one of its three peers' gradients in place."""
    row, link = predicted(report)[4], report["prediction"]
    waits = 3 * link["latency"] + 9 * link["message"]
    on_the_link = (row["step_seconds"] - link["work_seconds"] - waits) * link["bandwidth"]
    assert on_the_link == pytest.approx(row["bytes_sent"] * 5 / 6, rel=1e-3)


def test_a_prediction_for_given_links(job):
    assert "no link" in bench(job, *BRIEFLY)["no_prediction"]
    report = bench(job, *BRIEFLY, "--latency", 1e-3, "--bandwidth", 1e6)
    rows, work = predicted(report), report["prediction"]["work_seconds"]
    assert list(rows) == [2**power for power in range(11)]
    # Groups of eight merge in a stage. The sums go up, then the vote, and the parameters down.
    for ranks, stages in {1: 0, 2: 1, 8: 1, 16: 2, 1024: 4}.items():
        sent = rows[ranks]["bytes_sent"]
        assert sent == pytest.approx(2 * 4 * PARAMETERS * (ranks - 1) / ranks, rel=0.02)
        seconds = work + 3 * stages * 1e-3 + sent / 1e6
        assert rows[ranks]["step_seconds"] == pytest.approx(seconds)
        assert rows[ranks]["samples_per_second"] == pytest.approx(24 * ranks / seconds)


def test_without_a_job_it_chooses_its_steps(tmp_path):
    small = {"model.layers.0.units": 8, "device": "cpu"}
    report = bench("--seconds", 1e-9, "--warm-up", 1, settings=small, cwd=tmp_path)
    assert (report["name"], report["options"]["steps"]) == ("the standard job", 1)
    assert not list(tmp_path.iterdir())


def test_a_repeat_holds_whole_blocks(job):
    blocks = {"distributed": {"strategy": "block_momentum", "block": 2}}
    assert bench(job, *BRIEFLY, settings=blocks)["options"]["steps"] == 4


def test_mistakes(job, tmp_path):
    assert "'repeats'" in lockstep("bench", job, "--repeats", 0).error()
    assert "'seconds'" in lockstep("bench", job, "--seconds", "soon").error()
    assert "no step" in lockstep("bench", job, settings={"training.steps": 0}).error()
    assert "is a folder" in lockstep("bench", job, "--out", tmp_path).error()
    assert "absent" in lockstep("bench", job, "--out", tmp_path / "absent" / "x.json").error(1)
