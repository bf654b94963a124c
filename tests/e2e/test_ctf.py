"""CNTK's text format: each way to write the same data trains the same model."""

import gzip
import re

import numpy as np
import pytest

import jobs
from program import lockstep, read, train
from sequence_jobs import EMBEDDING, SCORES, TAGS, ctf, sentences, tagger

LAYERS = [EMBEDDING, {"op": "concat", "in": ["embedded", "x"]}, {"op": "gru", "units": 3}, SCORES]
DATA = sentences([3] * 5)
TEXT = ctf(DATA)


def one_hot(match):
    return "|tag " + " ".join(str(int(k == int(match[1]))) for k in range(TAGS))


def own_lines(match):
    return f"{match[1]} |word {match[2]}\n|x"


FORMS = {
    "plain": TEXT.encode(),
    "windows": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode(),
    "carriage returns": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "tabs and no spaces": TEXT.replace(" |", "|").replace(" ", "\t").encode(),
    "no last newline": TEXT.rstrip().encode(),
    "blank lines": ("\n" + TEXT.replace("\n", "\n \n")).encode(),
    "comments": ("|# a title\n" + TEXT.replace("|x", "|# a |# pipe: 1 |x")).encode(),
    "latin-1 keys": re.sub(r"(?m)^", "é", TEXT.rstrip()).encode("latin-1"),
    "other streams": TEXT.replace("|x", "|unused what ever |x").encode(),
    "words as keys": re.sub(r"(?m)^(\d+)", r"utterance_\1", TEXT).encode(),
    "keys that return": re.sub(r"(?m)^(\d+)", lambda m: str(int(m[1]) % 2), TEXT).encode(),
    "lines without keys": re.sub(r"(\d+) \|word (\S+) \|x", own_lines, TEXT).encode(),
    "class indices": TEXT.replace(":1", "").encode(),
    "one-hot rows": re.sub(r"\|tag (\d):1", one_hot, TEXT).encode(),
    "sparse reals": re.sub(r"\|x (\S+) (\S+)", r"|x 1:\2 0:\1", TEXT).encode(),
}


def job_with(folder, contents):
    job = tagger(folder, LAYERS, training={"minibatch": 2, "epochs": 1})
    (folder / "train.ctf").write_bytes(contents)
    return job


@pytest.fixture(scope="module")
def from_arrays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    arrays = {name: np.stack([sentence[name] for sentence in DATA]) for name in DATA[0]}
    settings = {"data.train": jobs.npy_sources(folder, "train", arrays)}
    return train(job_with(folder, b""), folder / "run", settings=settings)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, from_arrays, form):
    assert train(job_with(tmp_path, FORMS[form]), tmp_path / "run").digest == from_arrays.digest


def test_missing_values_are_zeros_with_a_warning(tmp_path):
    short, padded = (
        train(job_with(tmp_path / name, text.encode()), tmp_path / name / "run")
        for name, text in (("a", "|word 1 |x 2 |tag 3\n"), ("b", "|word 1 |x 2 0 |tag 3\n"))
    )
    assert short.digest == padded.digest
    assert re.search(r"warning: .*train.ctf:1: 'x' has 1 of its 2 values", short.result.stderr)


GOOD = "0 |word 1:1 |x 1 2 |tag 1:1\n"
MISTAKES = {
    "a label too large": (
        GOOD + GOOD.replace("tag 1", "tag 5"),
        ":2:.*'tag' has the label 5.*raise",
    ),
    "an index too large": (GOOD.replace("x 1 2", "x 2:1"), ":1:.*index 2, but 'x' has 2 values"),
    "too many values": (GOOD.replace("1 2", "1 2 3"), ":1:.*has 3 values, but 'x' takes 2"),
    "not a number": (GOOD.replace("1 2", "1,5 2"), ":1:.*'1,5', which is not a finite number"),
    "nan": (GOOD.replace("1 2", "nan 2"), ":1:.*'nan'"),
    "cut short": (GOOD + GOOD[:-2], ":2:.*'tag' has ''"),
    "mixed forms": (GOOD.replace("1 2", "0:1 2"), ":1:.*'2' among values of the form"),
    "not one-hot": (GOOD.replace("tag 1:1", "tag 1:1 2:1"), ":1:.*adds up to 2"),
    "twice on a line": (GOOD.replace("|x", "|word 2:1 |x"), ":1:.*'word' comes twice"),
    "a missing stream": (GOOD + "1 |word 1:1 |X 1 2 |tag 1:1", ":2:.*no stream 'x'.*word, X, tag"),
    "a bare pipe": (GOOD.replace("|x", "| x"), ":1:.*no stream's name"),
    "unequal lengths": (GOOD + "0 |word 1:1 |x 1 2", "2 steps in 'word' and 1 in 'tag'"),
    "a bare name at the end": (GOOD + "0 |word 1:1 |tag 1:1 |x", ":2:.*'x'.*seems truncated"),
    "too large": (GOOD.replace("1 2", "1e39 2"), ":1:.*'1e39', which is too large for float32"),
    "half an index": (GOOD.replace("1 2", "0.5:2"), ":1:.*'0.5', which is not a whole number"),
    "a table": ("word,x,tag\n1,2,3\n", ":1:.*starts 'word,x,tag'; check 'format'"),
    "only comments": ("|# nothing\n", "holds no samples"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(tmp_path, name):
    text, says = MISTAKES[name]
    job = job_with(tmp_path, text.encode())
    assert re.search(says, lockstep("train", job, "--out", tmp_path / "run").error())


def test_an_input_without_steps_takes_one_sample(tmp_path):
    settings = {"inputs.x.sequence": False, "model.layers": [EMBEDDING, SCORES]}
    result = lockstep(
        "train", job_with(tmp_path, TEXT.encode()), "--out", tmp_path / "run", settings=settings
    )
    assert re.search(":2:.*second sample.*'x' with sequence: true", result.error())


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"max_errors": 1}, [[[0.5], [1e5]], [[5]]]),
        ({"max_errors": 1, "ignore_ids": True}, [[[0.5]], [[1e5]], [[3]], [[5]]]),
        ({"only_with": "z"}, [[[0.5], [1e5]]]),
    ],
)
def test_options_choose_the_sequences(tmp_path, options, want):
    (tmp_path / "a.ctf").write_text("1 |x .5\n1 |x 1.e5 |z\n2 |x 3\n2 |x four\n3 |x 5\n")
    data = {"train": {"format": "ctf", "path": "a.ctf"} | options}
    job = jobs.save(tmp_path, {"inputs": {"x": {"shape": [1], "sequence": True}}, "data": data})
    assert [sequence["x"] for sequence in read(job)] == want
