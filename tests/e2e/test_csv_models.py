"""A model keeps what its training table taught, and answers in the user's names and units."""

import csv
import json
import shutil

import numpy as np
import safetensors

import tables
from program import evaluate, lockstep, predict, train
from tables import HEADER, encoded, refusal, source, text

ROWS, OTHERS = tables.rows(60), tables.rows(7, seed=1)[1:]


def predicted(run, job, folder, **options):
    lockstep("predict", run.model, "--job", job, "--out", folder, **options).expect(0)
    with open(folder / "output_0.csv", newline="") as file:
        return list(csv.reader(file)), np.load(folder / "output_0.npy")


def legend_of(run):
    with safetensors.safe_open(run.model, "numpy") as file:
        return json.loads(file.metadata()["lockstep.notes"])["data"]


def test_classes_come_back_by_name_without_the_training_table(tmp_path):
    data = {
        "train": source(tmp_path, text(ROWS), standardize=True),
        "test": source(tmp_path, text(OTHERS), "test.csv"),
    }
    job = tables.classifier(tmp_path, data)
    run = train(job, tmp_path / "run")
    (tmp_path / "train.csv").unlink()
    scores = evaluate(job, run.model)
    assert (scores["metric"], scores["loss"]) == (0, run.summary["test"]["loss"])

    (tmp_path / "test.csv").write_text(text([row[:4] for row in OTHERS], HEADER[:4]))
    table, outputs = predicted(run, job, tmp_path / "from-job")
    assert table == [["kind"], *([row[4]] for row in OTHERS)]
    (from_array,) = predict(run.model, tmp_path / "from-array", {"x": encoded(OTHERS)["x"]})
    np.testing.assert_array_equal(from_array, outputs)


def test_a_new_head_learns_new_classes_and_keeps_the_features_legend(tmp_path):
    job = tables.classifier(tmp_path, {"train": source(tmp_path, text(ROWS), standardize=True)})
    first = train(job, tmp_path / "first")
    fewer = [[*row[:4], "large" if row[0] > 30 else "small"] for row in ROWS if row[2] != "blue"]
    data = source(tmp_path, text(fewer), columns={"z": tables.COLUMNS["x"], "y": "kind"})
    head = {"op": "dense", "in": "dense_0", "units": 2, "name": "scores"}
    job = tables.classifier(
        tmp_path,
        {"train": data, "test": data},
        inputs={"z": {"shape": [5]}, "y": {"classes": 2}},
        model={"file": str(first.model), "bind": {"x": "z"}, "layers": [head]},
    )
    second = train(job, tmp_path / "second")
    assert legend_of(second)["z"] == legend_of(first)["x"]
    assert predicted(second, job, tmp_path / "out")[0][1:] == [row[4:] for row in fewer]


def test_the_steps_of_sequences_are_numbered(tmp_path):
    steps = [
        ["a", -1, "low"],
        ["b", 1, "high"],
        ["b", -1, "low"],
        ["b", 1, "high"],
        ["c", 1, "high"],
    ]
    data = source(tmp_path, text(steps, ["id", "x", "y"]), columns=None, key="id")
    inputs = {"x": {"shape": [1], "sequence": True}, "y": {"classes": 3, "sequence": True}}
    job = tables.classifier(tmp_path, {"train": data, "test": data}, inputs=inputs)
    table, _ = predicted(train(job, tmp_path / "run"), job, tmp_path / "out")
    assert list(map(",".join, table)) == [
        "sequence,step,y",
        "0,0,low",
        "1,0,high",
        "1,1,low",
        "1,2,high",
        "2,0,high",
    ]


def test_numbers_come_back_in_their_units(tmp_path):
    def houses(count, seed):
        sizes = np.random.default_rng(seed).uniform(30, 200, count)
        return np.stack([sizes, 50000 + 3000 * sizes], axis=1)

    options = {"columns": {"x": "area", "y": "price, €"}, "standardize": True}
    data = {
        name: source(tmp_path, text(rows.tolist(), ["area", "price, €"]), f"{name}.csv", **options)
        for name, rows in (("train", houses(40, 0)), ("test", houses(5, 1)))
    }
    job = tables.classifier(
        tmp_path,
        data,
        inputs={"x": {"shape": [1]}, "y": {"shape": [1]}},
        model={"layers": [{"op": "dense", "in": "x", "units": 1, "name": "guess"}]},
        loss={"op": "squared_error", "in": ["guess", "y"]},
        metric=None,
        learner={"type": "sgd", "rate": 0.2},
    )
    table, outputs = predicted(train(job, tmp_path / "run"), job, tmp_path / "out")
    np.testing.assert_allclose(outputs[:, 0], houses(5, 1)[:, 1], rtol=1e-5)
    assert table[0] == ["price, €"]
    np.testing.assert_array_equal(np.array(table[1:], np.float32), outputs)


def test_ranks_skip_the_same_bad_rows(tmp_path):
    """The bad rows count in no statistic, so the model is that of a table without them."""
    bad = [[1e6, "", "black", "", "yak"], [1e6, 1, "black"]]
    changes = {"distributed": {"workers": 3}, "training": {"minibatch": 7, "epochs": 2}}
    data = {"train": source(tmp_path, text(ROWS), standardize=True), "window": 16}
    job = tables.classifier(tmp_path, data, **changes)
    clean = train(job, tmp_path / "run").digest
    (tmp_path / "train.csv").write_text(text([*ROWS[:9], bad[0], *ROWS[9:], bad[1]]))
    error = refusal("train", job, "--out", tmp_path / "failed", ranks=2)
    assert "train.csv:20: the column 'Größe b' is empty" in error
    for ranks in (2, 3):
        shutil.rmtree(tmp_path / "run")
        settings = {"data.max_errors": 2, "data.threads": ranks}
        assert train(job, tmp_path / "run", ranks=ranks, settings=settings).digest == clean
