"""Tables: however they are saved they read alike, and what is in doubt gets a message."""

import csv
import gzip
import re

import numpy as np
import pytest

import jobs
import tables
from program import read
from tables import HEADER, KINDS, encoded, refusal, source, text

ROWS = tables.rows()
TEXT = text(ROWS)
NUMBERED = {"columns": {"x": [0, 2, 1], "y": 4}}


def spelled(spell):
    return [[spell(cell) if isinstance(cell, float) else cell for cell in row] for row in ROWS]


COMMAS = spelled(lambda x: str(x).replace(".", ","))
FORMS = {
    "plain": TEXT,
    "windows": "\ufeff" + text(ROWS, lineterminator="\r\n"),
    "carriage returns": TEXT.replace("\n", "\r"),
    "doubled carriage returns": text(ROWS, lineterminator="\r\r\n"),
    "Excel's Unicode text": text(ROWS, delimiter="\t").encode("utf-16"),
    "latin-1": TEXT.encode("latin-1"),
    "gzip": gzip.compress(TEXT.encode()),
    "no last newline": TEXT.rstrip(),
    "blank rows": "\n" + text(ROWS, lineterminator='\n \n,,,,\n"",""\n') + "\x1a",
    "short numbers": TEXT.replace("-0.5", "-.5").replace("100000.0", "1.e5").replace("7.0", "+7."),
    "all quoted": text(ROWS, quoting=csv.QUOTE_ALL),
    "semicolons": text(ROWS, delimiter=";"),
    "decimal commas": text(COMMAS, delimiter=";"),
    "quoted decimal commas": text(COMMAS),
    "thousands": text(spelled("{:,.2f}".format)),
    "pipes": text(ROWS, delimiter="|"),
    "spaces": text(ROWS, delimiter=" "),
    "padded cells": text(spelled(" {} ".format)),
    "titles": "Sizes, by kind\nMade,2024\n,,,,\nkind,,,,\n\n" + TEXT,
    "sep=": "sep=;\n" + text(COMMAS, delimiter=";"),
    "a loose header": text(ROWS, [" SIZE", "GRÖßE  B ", "Colour", "note", "Kind\xa0"]),
    "NumPy's header": "# " + TEXT,
    "trailing delimiters": text(ROWS, lineterminator=",\n"),
    "other order": text([row[::-1] for row in ROWS], HEADER[::-1]),
    "joined files": text(ROWS[:5]) + "\ufeff" + text(ROWS[5:]),
    "numbers": (TEXT, NUMBERED),
    "numbers under a title": ("Sizes\n\n" + text(COMMAS, delimiter=";"), NUMBERED),
    "numbers and no header": (text(COMMAS, None, delimiter=";"), NUMBERED),
    "ranges": (TEXT, {"columns": {"x": ["..size", "2..2", "größe b..1"], "y": "4.."}}),
    "all stated": (
        "1,2\n" + text(ROWS, None, delimiter=":"),
        NUMBERED | {"skip": 1, "header": False, "delimiter": ":", "decimal": "point"},
    ),
    "filled": (TEXT.replace("7.0", "").replace("blue", ""), {"fill": {"x": 7, "colour": "blue"}}),
    "words for nothing": (TEXT.replace("7.0", "N/A"), {"fill": 7}),
}


def job_for(folder, form, **changes):
    contents, options = form if isinstance(form, tuple) else (form, {})
    return tables.classifier(folder, {"train": source(folder, contents, **options)}, **changes)


def expect_samples(sequences, want, dtype=np.float32):
    for name, values in want.items():
        got = np.array([sequence[name][0] for sequence in sequences], dtype)
        np.testing.assert_array_equal(got, np.array(values, dtype), name)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, form):
    expect_samples(read(job_for(tmp_path, FORMS[form])), encoded(ROWS))


PLAIN = {"inputs": {"x": {"shape": [2]}, "y": {"classes": 3}}}
AB = {"columns": {"x": ["a", "b"], "y": "c"}}
FIRST = {"columns": {"x": [0, 1], "y": 2}}
GOOD = "a,b,c\n1,2,0\n3,4,1\n"
MISTAKES = {
    "an empty cell": (GOOD + "5,,1\n", AB, ":4: the column 'b' is empty; give a 'fill'"),
    "a word for nothing": (GOOD + "5,NaN,1\n", AB, ":4: the column 'b' has no number, but 'NaN'"),
    "an empty label": (GOOD + "5,6,\n", AB | {"fill": 0}, ":4: the column 'c' is empty"),
    "a slip": (GOOD + "\n5,6o,1\n", AB, ":5: the column 'b' has '6o', which is not a finite"),
    "infinity": (GOOD + "5,inf,1\n", AB, ":4:.*'inf', which is not a finite"),
    "too large": (GOOD + "5,1e39,1\n", AB, ":4:.*too large for float32"),
    "money": ("a,b,c\n$1,2,0\n$3,4,1\n", AB, r":2: the column 'a' has '\$1'"),
    "a short row": (GOOD + "5,6\n7,8,0\n", AB, ":4: this row has 2 cells, but the header has 3"),
    "a long row": (GOOD + "5,5,6,1\n", AB, ":4: this row has 4 cells.*in quotes"),
    "cut short": (GOOD + "5,6", AB, ":4:.*truncated"),
    "an open quote": (GOOD + '5,"6,1\n7,8,0\n', AB, ":4: the column 'b' opens a quote"),
    "after a long cell": ('a,b,c,d\n1,2,0,"\n\n"\n3,x,1,\n4,5,1,\n', AB, ":5:.*'x'"),
    "a label too large": (GOOD + "5,6,3\n", AB, ":4: the column 'c' has the label 3.*categorical"),
    "a class too many": (
        "a,b,c\n" + "1,2,ant\n1,2,bee\n1,2,cat\n" * 2 + "1,2,Cat\n",
        AB,
        ":8: the column 'c' names 4 classes.*'y' has 3.*rarest is 'Cat'",
    ),
    "text that widens": (
        "a,b,c\nu,2,0\nv,4,1\n",
        AB,
        r"give 3 values, but it takes 2.*'a' is text, and gives 2 \(u, v\)",
    ),
    "bad rows hide a category": (
        "a,c\nu,0\nv,1,5\nu,1\n",
        {"columns": {"x": "a", "y": "c"}},
        ":3: this row has 3 cells",
    ),
    "thousands or decimals": ("a\tb\tc\n1,234\t2\t0\n", AB, "1,234.*decimals or thousands"),
    "the same with points": ("a;b;c\n1.234;2;0\n", AB, "1.234.*decimals or thousands"),
    "both marks": ("a;b;c\n1,5;2,5;0\n1.234;2;0\n", AB, ":3:.*'1.234'.*decimal mark"),
    "a misspelt column": (
        TEXT.replace("colour", "color"),
        {},
        ":1:.*'colour'; did you mean 'color'",
    ),
    "a column twice": ("a,b,B,b,c\n1,2,3,4,0\n", AB, ":1: 2 columns are named 'b'"),
    "names and no header": ("1,2,0\n", AB, "no header names a column 'a'"),
    "a column too far": ("1,2\n3,4\n", FIRST, "no column 2: the table has 2"),
    "a header of numbers": ("0,1,2\n3,4,1\n", FIRST, ":1:.*may be a header or data"),
    "only words": ("a,b,c\nd,e,f\n", FIRST, ":1:.*may be a header or data"),
    "a bad first row": ("1,x,0\n3,4,1\n5,6,1\n", FIRST, ":1: column 1 has 'x'.*header: true"),
    "a row of units": ("a,b,c\ncm,kg,\n3,4,1\n5,6,1\n", FIRST, ":2: the column 'a' has 'cm'"),
    "a short first row": ("1,0\n3,4,1\n5,6,1\n", FIRST, ":1: this row has 2 cells"),
    "only a header": ("a,b,c\n,,\n", AB, "holds a header, but no samples"),
    "only blanks": ("\n \n", AB, "holds no samples"),
    "nothing": ("", AB, "empty"),
    "nothing to scale": (GOOD, AB | {"standardize": ["z"]}, "'standardize'.*no column 'z'"),
    "a wrong fill": (GOOD, AB | {"fill": {"a": "none"}}, "'a' holds numbers.*cannot fill"),
    "no columns": (GOOD, {"columns": {"x": [], "y": 2}}, "'x' has .* but takes columns"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(tmp_path, name):
    contents, options, says = MISTAKES[name]
    job = job_for(tmp_path, (contents, options), **PLAIN)
    assert re.search(says, refusal("read", job))


def test_numbers_are_rounded_once(tmp_path):
    """The first lies just above a tie of float32, and rounds onto it as a float64."""
    form = "a,b,c\n1.00000005960464477539062500001,0.1,2\n", AB
    expect_samples(read(job_for(tmp_path, form, **PLAIN)), {"x": [[1 + 2**-23, 0.1]]})
    job = job_for(tmp_path, form, precision="float64", **PLAIN)
    expect_samples(read(job), {"x": [[1 + 2**-24, 0.1]]}, np.float64)


def test_a_mark_that_comes_twice_groups_thousands(tmp_path):
    form = "a;b;c\n1.000.000;-1 234,5;2\n", AB
    expect_samples(read(job_for(tmp_path, form, **PLAIN)), {"x": [[1e6, -1234.5]]})


def test_numbers_can_be_names_and_flags_are_not_scaled(tmp_path):
    options = AB | {"categorical": "y", "standardize": True, "fill": "mean"}
    job = job_for(tmp_path, ("a,b,c\n1,0,-1\n,1,7\n5,1,10\n", options), **PLAIN)
    expect_samples(read(job), {"x": [[-1, 0], [0, 1], [1, 1]], "y": np.eye(3)[[0, 2, 1]]})


def test_other_splits_use_what_the_training_split_taught(tmp_path):
    others = [row for row in tables.rows(seed=1) if row[4] == KINDS[2]]
    data = {
        "train": source(tmp_path, TEXT, standardize=["size"]),
        "test": source(tmp_path, text(others), "test.csv"),
    }
    job, want = tables.classifier(tmp_path, data), encoded(others)
    sizes = encoded(ROWS)["x"][:, 0]
    want["x"][:, 0] = (want["x"][:, 0] - sizes.mean()) / sizes.std()
    expect_samples(read(job, "--split", "test"), want)

    (tmp_path / "test.csv").write_text(text(others).replace("rosé", "rose"))
    error = refusal("read", job, "--split", "test")
    assert re.search(r"test.csv:\d+: the column 'colour' has 'rose'.*lack", error)
    want["x"][:, 3] = 0
    expect_samples(read(job, "--split", "test", settings={"data.test.0.unknown": "zeros"}), want)


def test_a_range_in_another_order_is_refused(tmp_path):
    columns = {"x": "a..d", "y": "e"}
    data = {
        "train": source(tmp_path, "a,b,c,d,e\n1,2,3,4,0\n", columns=columns),
        "test": source(tmp_path, "a,c,b,d,e\n1,3,2,4,0\n", "test.csv", columns=columns),
    }
    job = tables.classifier(tmp_path, data, inputs={"x": {"shape": [4]}, "y": {"classes": 3}})
    error = refusal("read", job, "--split", "test")
    assert "test.csv:1: 'x' gets 'c' where the training data had 'b'" in error


def test_keys_make_sequences_and_join_tables(tmp_path):
    steps = 'id,x,w,note\nb,1,5,"\n"\n\nb,2,5,\na,3,6,\n'
    data = source(tmp_path, steps, columns={"x": "x", "w": "w"}, key="id")
    data += source(tmp_path, "y\tid\n2\ta\n0\tb\n", "y.tsv", format="tsv", columns=None, key=1)
    inputs = {"x": {"shape": [1], "sequence": True}, "w": {"shape": [1]}, "y": {"classes": 3}}
    job = jobs.save(tmp_path, {"inputs": inputs, "data": {"train": data}})
    assert read(job) == [
        {"x": [[1], [2]], "w": [[5]], "y": [[1, 0, 0]]},
        {"x": [[3]], "w": [[6]], "y": [[0, 0, 1]]},
    ]
    (tmp_path / "train.csv").write_text(steps.replace("2,5", "2,4"))
    assert "train.csv:5: the column 'w' changes within a sequence" in refusal("read", job)


def test_rows_cross_the_edges_of_what_is_read_at_once(tmp_path):
    """Rows of 16 bytes put a CRLF across each 256 KiB, and one row is longer than that."""
    lines = ["a,b,c" + " " * 10, *(f"{i:9},1,0" + " " for i in range(20000))]
    lines += ["1," + " " * 300000 + "2,1", "1,x,1"]
    job = job_for(tmp_path, ("\r\n".join(lines), AB), **PLAIN)
    assert f"train.csv:{len(lines)}: the column 'b' has 'x'" in refusal("read", job)
