"""A small table with numbers, text and labels, and jobs on it."""

import csv
import io
import re

import numpy as np

import jobs
from program import lockstep

HEADER = ["size", "Größe b", "colour", "note", "kind"]
COLOURS = ["blue", "green, pale", "rosé"]
KINDS = ["Zebra", 'ant "red"', "émeu"]  # in the order of their bytes
COLUMNS = {"x": ["size", "colour", "Größe b"], "y": ["kind"]}


def rows(count=12, seed=0):
    """The kind follows from the size. The first rows do not show the names in their order."""
    random = np.random.default_rng(seed)
    return [
        [
            round(20 * (2 - i % 3) + 3 * random.random(), 2),
            (-0.5, 100000.0, 0.25, 7.0)[i % 4],
            COLOURS[(i // 2 + 1) % 3],
            f"two\nlines; {i}",
            KINDS[2 - i % 3],
        ]
        for i in range(count)
    ]


def text(table, header=HEADER, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, **({"lineterminator": "\n"} | dialect))
    writer.writerows([header, *table] if header else table)
    return out.getvalue()


def encoded(table):
    """What a model gets for COLUMNS."""
    x = [[row[0], *np.eye(3)[COLOURS.index(row[2])], row[1]] for row in table]
    return {"x": np.array(x), "y": np.eye(3)[[KINDS.index(row[4]) for row in table]]}


def source(folder, contents, name="train.csv", **options):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return [{"format": "csv", "path": name, "columns": COLUMNS} | options]


def classifier(folder, data, **changes):
    job = {
        "device": "cpu",
        "inputs": {"x": {"shape": [5]}, "y": {"classes": 3}},
        "data": data,
        "model": {
            "layers": [
                {"op": "dense", "in": "x", "units": 8, "activation": "tanh"},
                {"op": "dense", "units": 3, "name": "scores"},
            ]
        },
        "loss": {"op": "cross_entropy_with_softmax", "in": ["scores", "y"]},
        "metric": {"op": "classification_error", "in": ["scores", "y"]},
        "learner": {"type": "adam", "rate": 0.05},
        "training": {"minibatch": 10, "epochs": 15},
    }
    return jobs.save(folder, job | changes)


def refusal(*arguments, **options):
    """The message, without the name of the split that follows its place."""
    return re.sub(r"data\.(train|test): ", "", lockstep(*arguments, **options).error())
