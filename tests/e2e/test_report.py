"""The report, read as markup. long_viewers.py opens it in a browser."""

import json
import shutil

import numpy as np
import pytest

import watching
from program import lockstep


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return watching.runs_to_compare(tmp_path_factory.mktemp("runs"))


def report(folder, *arguments):
    lockstep("report", *arguments, cwd=folder).expect(0)
    return watching.Page((folder / "report.html").read_text()).root


@pytest.fixture(scope="module")
def page(runs):
    plain, marked, live = runs
    return report(live.parent, plain.folder, marked.folder, live, "--title", watching.MARKUP)


def drawn(page, title, shape="polyline"):
    """Each line's steps and values, read off the chart by the labels of its axes."""
    (figure,) = [one for one in page.all("figure") if one.all("h3")[0].text.startswith(title)]
    is_logarithmic = "logarithmic" in figure.all("h3")[0].text

    def scale(axis, of_label):
        labels = [text for text in figure.all("text") if text.attributes["class"] == axis]
        places = [float(label.attributes[axis]) for label in labels]
        return np.poly1d(np.polyfit(places, [of_label(label.text) for label in labels], 1))

    x = scale("x", lambda text: float(text.removeprefix("step ").replace("k", "e3")))
    y = scale("y", lambda text: np.log(float(text)) if is_logarithmic else float(text))
    lines = []
    for line in figure.all(shape):
        points = np.array([pair.split(",") for pair in line.attributes["points"].split()], float)
        values = y(points[:, 1])
        lines.append((x(points[:, 0]), np.exp(values) if is_logarithmic else values))
    return lines


def with_metrics(run, folder, losses):
    shutil.copytree(run.folder, folder)
    lines = [{"step": step + 1, "loss": loss, "rate": 0} for step, loss in enumerate(losses)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def test_names_stay_text(runs, page):
    watching.check_names_are_text(page, [runs[0].folder, runs[1].folder, runs[2]])
    assert page.all("h1")[0].text == page.all("title")[0].text == watching.MARKUP
    assert "url(" not in page.all("style")[0].text


def test_outcomes(runs, page):
    titles, *rows = page.table("runs")
    plain, marked, live = (dict(zip(titles, row, strict=True)) for row in rows)
    assert [plain["Status"], marked["Ranks"], live["Status"]] == ["finished", "2", "unfinished"]
    assert [plain["Steps"], live["Steps"], live["Test loss"]] == ["9", "5", "\N{EN DASH}"]
    assert float(marked["Test loss"]) == pytest.approx(runs[1].summary["test"]["loss"], rel=1e-3)


def test_curves_show_the_metrics(runs, page):
    histories = [runs[0].metrics, runs[1].metrics, runs[0].metrics[:5]]
    for (steps, values), history in zip(drawn(page, "Training loss"), histories, strict=True):
        np.testing.assert_allclose(steps, [line["step"] for line in history], atol=0.01)
        np.testing.assert_allclose(values, [line["loss"] for line in history], atol=0.01)
    steps, values = drawn(page, "Validation loss")[1]
    np.testing.assert_allclose(steps, [3, 6, 9], atol=0.01)
    assert values[-1] == pytest.approx(runs[1].summary["validation"]["loss"], abs=0.01)
    np.testing.assert_allclose(drawn(page, "Learning rate")[1][1], 0.05, atol=1e-4)


def test_times_and_bytes(runs, page):
    cards = [one for one in page.all("div") if one.attributes.get("class") == "card times"]
    bars = [[row.all("span") for row in card.all("tr")[1:]] for card in cards]
    assert list(map(len, bars)) == [1, 2, 0]
    for spans, rank in zip(bars[1], runs[1].summary["by_rank"], strict=True):
        widths = {
            span.attributes["title"].split(":")[0]: float(
                span.attributes["style"].split(":")[-1][:-1]
            )
            for span in spans
        }
        total = sum(rank["seconds"].values())
        shares = {phase: 100 * time / total for phase, time in rank["seconds"].items() if time > 0}
        assert widths == pytest.approx(shares, abs=0.01)
    sent = runs[1].summary["bytes_sent"] / 1024
    assert page.table("bytes")[2][3:] == [f"{sent / 9:.1f} KiB", f"{sent:.1f} KiB"]


def test_only_differences_are_listed(page):
    rows = {key: values for key, *values in page.table("job-differences")[1:]}
    assert list(rows) == ["data.root", "model.layers.0.name", "metric.name", "learner.rate"]
    assert list(map(json.loads, rows["learner.rate"])) == [[0.003, 0.001], 0.05, [0.003, 0.001]]
    assert ["ranks", "1", "2", "\N{EN DASH}"] in page.table("other-differences")


def test_a_long_run_is_drawn_as_means_and_ranges(runs, tmp_path):
    def trend(step):
        return np.exp(-step / 2000)

    steps = np.arange(1, 12801)
    folder = with_metrics(runs[0], tmp_path / "long", trend(steps) * (1 + 0.1 * (-1.0) ** steps))
    page = report(tmp_path, folder)
    ((at, means),) = drawn(page, "Training loss (logarithmic)")
    assert len(at) == 200
    np.testing.assert_allclose(means, trend(at), rtol=0.01)
    ((at, edges),) = drawn(page, "Training loss", "polygon")
    extremes = [1.1 * trend(-30.5)] * 200 + [0.9 * trend(30.5)] * 200  # of 64 steps
    np.testing.assert_allclose(edges / trend(at), extremes, rtol=0.01)


def test_a_run_that_diverges_does_not_flatten_the_others(runs, tmp_path):
    wild = with_metrics(runs[0], tmp_path / "wild", [2, 1e3, 1e30, None])
    page = report(tmp_path, runs[0].folder, wild)
    (_, calm), (_, cut) = drawn(page, "Training loss (logarithmic) (cut off at the top)")
    np.testing.assert_allclose(calm, [line["loss"] for line in runs[0].metrics], rtol=0.005)
    assert 20 <= cut[1] == cut[2] < 30


@pytest.mark.parametrize(
    "losses", [[], [None], [0.0], [-3.0, -3.0], [1e299, -1e299, 1e308], [5e-324, 1e299], [5e-324]]
)
def test_any_values_can_be_drawn(runs, tmp_path, losses):
    page = report(tmp_path, with_metrics(runs[0], tmp_path / "run", losses))
    for element in page.all("line", "text", "circle", "polyline"):
        words = " ".join([*element.attributes.values(), element.text])
        assert "nan" not in words
        assert "inf" not in words


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("metrics.jsonl", '{"step": 1}\n{"step"\n', "metrics.jsonl:2: not valid JSON"),
        ("metrics.jsonl", '{"step": 2}\n{"step": 1}\n', "metrics.jsonl:2: its 'step'"),
        ("summary.json", "{", "summary.json: not valid JSON"),
        ("job.yaml", "", "this is no job"),
    ],
)
def test_a_damaged_run_leaves_the_old_report(runs, tmp_path, name, text, says):
    folder = shutil.copytree(runs[0].folder, tmp_path / "run")
    (folder / name).write_text(text)
    (tmp_path / "old.html").write_text("old")
    assert says in lockstep("report", folder, "--out", tmp_path / "old.html").error()
    assert (tmp_path / "old.html").read_text() == "old"


def test_mistakes(runs, tmp_path):
    assert "report needs" in lockstep("report").error()
    assert "is no folder" in lockstep("report", tmp_path / "absent").error()
    assert "is not a run's folder" in lockstep("report", tmp_path).error()
    assert "cannot write" in lockstep("report", runs[2], "--out", tmp_path / "a/b.html").error(1)
