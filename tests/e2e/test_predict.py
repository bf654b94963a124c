"""`lockstep predict` gives what NumPy computes from the stored weights, on any number of ranks."""

import numpy as np
import pytest

import jobs
from program import FIND_LEAKS, lockstep, predict, train

ONE_STEP = {"minibatch": 24, "steps": 1}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return jobs.classifier(tmp_path_factory.mktemp("job"), training=ONE_STEP)


@pytest.fixture(scope="module")
def run(job):
    return train(job, job.parent / "run")


def perceptron(run, images):
    weights = run.tensors
    flat = images.reshape(len(images), -1)
    hidden = np.tanh(flat @ weights["dense_0.weight"].T + weights["dense_0.bias"])
    return hidden, hidden @ weights["scores.weight"].T + weights["scores.bias"]


IMAGES = jobs.samples(150, seed=3)["image"]


@pytest.mark.parametrize(
    ("name", "images"),
    [
        ("image", IMAGES),
        ("0", IMAGES[:1]),
        ("image", np.asfortranarray(IMAGES.astype(">f8"))),
        ("image", IMAGES.reshape(150, -1).astype(np.float16)),
        ("image", IMAGES > 0),
    ],
    ids=["plain", "position", "foreign", "flat-half", "bool"],
)
def test_outputs(run, tmp_path, name, images):
    (scores,) = predict(run.folder, tmp_path, {name: images})
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, perceptron(run, images)[1], atol=1e-5)


def test_chosen_nodes_have_the_same_bytes_on_any_ranks(run, tmp_path):
    options = ["--minibatch", 7, "--output", "dense_0", "--output=output_0", "--output", "image"]
    alone = predict(run.model, tmp_path / "alone", {"image": IMAGES}, *options)
    for got, want in zip(alone, [*perceptron(run, IMAGES), IMAGES], strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)
    three = predict(run.model, tmp_path / "3", {"image": IMAGES}, *options, ranks=3, env=FIND_LEAKS)
    assert [array.tobytes() for array in three] == [array.tobytes() for array in alone]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    words = np.random.default_rng(0).integers(5, size=(24, 3))
    arrays = {"word": words, "label": words % jobs.CLASSES, "big": words[:, 0]}
    job = {
        "device": "cpu",
        "inputs": {
            "word": {"classes": 5, "sequence": True},
            "label": {"classes": jobs.CLASSES, "sequence": True},
            "big": {"shape": [], "type": "int64"},
        },
        "data": {"train": jobs.npy_sources(folder, "train", arrays)},
        "model": {
            "layers": [
                {"op": "add", "in": ["big", 1], "name": "next"},
                {"op": "less", "in": ["big", 0], "name": "negative"},
                {"op": "unpack_batch", "in": "big", "name": "together"},
                {"op": "embedding", "in": "word", "units": jobs.CLASSES, "name": "embedded"},
                {"op": "past_value", "name": "scores"},
            ]
        },
        "loss": {"op": "cross_entropy_with_softmax", "in": ["scores", "label"]},
        "learner": jobs.LEARNERS["sgd"],
        "training": ONE_STEP,
    }
    return train(jobs.save(folder, job), folder / "run")


def test_sequences_of_indices_or_one_hot_rows(tagger, tmp_path):
    words = np.random.default_rng(1).integers(5, size=(70, 4))
    want = np.zeros((70, 4, jobs.CLASSES), np.float32)
    want[:, 1:] = tagger.tensors["embedded.weight"][words[:, :-1]]
    for given in (words, np.eye(5)[words]):
        np.testing.assert_array_equal(predict(tagger.model, tmp_path, {"word": given})[0], want)


def test_integers_are_exact_and_a_batch_that_an_op_needs_stays_whole(tagger, tmp_path):
    big = np.array([2**62 + 1, -(2**60) - 3, 0])
    options = ["--minibatch=2", "--output=next", "--output=negative", "--output=together"]
    got = predict(tagger.model, tmp_path, {"big": big}, *options)
    assert [array.dtype for array in got] == [np.int64, bool, np.int64]
    assert [array.tolist() for array in got] == [(big + 1).tolist(), list(big < 0), big.tolist()]


WORDS = np.ones((2, 3), int)


@pytest.mark.parametrize(
    ("inputs", "options", "says"),
    [
        ({}, [], "'word' [batch, time, 5] needs an array"),
        ({"wort": WORDS}, [], "did you mean 'word'"),
        ({"word": WORDS, "0": WORDS}, [], "given twice"),
        ({"word": WORDS[0]}, [], "it is [3], but 'word' takes [batch, time, 5]"),
        ({"word": WORDS[:0]}, [], "has no values"),
        ({"word": WORDS * 5}, [], "from 0 to 4"),
        ({"word": WORDS}, ["--output=embeded"], "did you mean 'embedded'"),
        ({"big": np.array([0.5])}, ["--output=next"], "whole numbers"),
        ({"word": WORDS, "big": WORDS[0]}, ["--output=next", "--output=scores"], "big.npy of 3"),
        ({}, ["--input", "word"], "NAME=VALUE"),
    ],
)
def test_mistakes_write_nothing(tagger, tmp_path, inputs, options, says):
    for name, array in inputs.items():
        np.save(tmp_path / name, array)
        options = [*options, "--input", f"{name}={tmp_path / name}.npy"]
    assert says in lockstep("predict", tagger.model, *options, "--out", tmp_path / "out").error()
    assert not (tmp_path / "out").exists()


def test_a_jobs_data(job, run, tmp_path):
    """The labels are not needed, and so not read."""
    settings = {"data.test.1.path": "nowhere.npy"}
    lockstep("predict", run.folder, "--job", job, "--out", tmp_path, settings=settings).expect(0)
    want = perceptron(run, np.load(job.parent / "test-image.npy"))[1]
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), want, atol=1e-5)
    refused = lockstep("predict", run.folder, "--job", job, "--split=validation", "--out", tmp_path)
    assert "data.validation" in refused.error()


def test_sequences_of_a_job_are_padded_and_in_order(tagger, tmp_path):
    sentences = [[1, 2], [4], [0, 3, 3, 1], [2, 2, 0], [1]]
    lines = [f"{key} |word {word}:1\n" for key, words in enumerate(sentences) for word in words]
    (tmp_path / "words.ctf").write_text("".join(lines))
    want = np.zeros((5, 4, jobs.CLASSES), np.float32)
    for row, words in zip(want, sentences, strict=True):
        row[: len(words)] = tagger.tensors["embedded.weight"][words]
    command = ["predict", tagger.model, "--job", tagger.folder / "job.yaml", "--split=train"]
    command += ["--output=embedded", "--minibatch=2", "--out", tmp_path]
    settings = {"data.train": [{"format": "ctf", "path": str(tmp_path / "words.ctf")}]}
    lockstep(*command, settings=settings, ranks=2, env=FIND_LEAKS).expect(0)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), want)
    assert np.load(tmp_path / "lengths_0.npy").tolist() == list(map(len, sentences))
