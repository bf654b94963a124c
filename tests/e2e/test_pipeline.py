"""What lies between the files and the step: order, joins, bad records, holdout and the cache."""

import gzip
import json
import os
import shutil

import numpy as np
import pytest

import faults
import jobs
from program import Launch, Run, lockstep, parse_json, train

COUNT = 40
LENGTHS = np.random.default_rng(1).integers(1, 10, COUNT)


def read(job, *options, **more):
    result = lockstep("read", job, *options, **more).expect(0)
    return list(map(parse_json, result.stdout.splitlines()))


def summary(job, *options, **more):
    return parse_json(lockstep("read", job, "--summary", *options, **more).expect(0).stdout)


def data_job(folder, inputs, *sources, **data):
    return jobs.save(folder, {"inputs": inputs, "data": {"train": list(sources), **data}})


def marked_job(folder, data=None, **changes):
    """Sequence i has the mark 2^i, and that is the loss. So a step's loss names its sequences."""
    lines = [
        f"{i} |x {t / 7}" + (f" |mark {2**i}" if t == 0 else "")
        for i, length in enumerate(LENGTHS)
        for t in range(length)
    ]
    (folder / "a.ctf").write_text("\n".join(lines))
    layers = [
        {"op": "gru", "in": "x", "units": 2},
        {"op": "sequence_last"},
        {"op": "dense", "units": 1, "name": "y"},
        {"op": "stop_gradient", "name": "same"},
        {"op": "subtract", "in": ["y", "same"], "name": "zero"},
    ]
    job = {
        "device": "cpu",
        "precision": "float64",
        "inputs": {"x": {"shape": 1, "sequence": True}, "mark": {"shape": 1}},
        "data": {"train": [{"format": "ctf", "path": "a.ctf"}], **(data or {})},
        "model": {"layers": layers},
        "loss": {"op": "add", "in": ["zero", "mark"]},
        "learner": {"type": "sgd", "rate": 0.1},
        "training": {"minibatch": 6, "epochs": 2},
        "distributed": {"workers": 3},
    }
    return jobs.save(folder, job | changes)


def marks_of(mean):
    """The mean of n marks is a sum with n bits set, divided by n."""
    sums = [(n, round(mean * n)) for n in range(1, COUNT + 1)]
    total = next(total for n, total in sums if total.bit_count() == n and total / n == mean)
    return [i for i in range(COUNT) if total >> i & 1]


def epochs_of(run):
    last = run.metrics[-1]["epoch"]
    return [
        [marks_of(line["loss"]) for line in run.metrics if line["epoch"] == epoch + 1]
        for epoch in range(last)
    ]


TOKENS = {"minibatch": 25, "minibatch_unit": "tokens", "epochs": 2}
BATCHINGS = {
    "windows": ({"window": 9}, {}),
    "buckets": ({"bucket": 4}, {}),
    "tokens": ({}, {"training": TOKENS}),
    "tokens-in-buckets": ({"bucket": 3, "window": 30}, {"training": TOKENS}),
}


@pytest.mark.parametrize("case", BATCHINGS)
def test_each_sequence_comes_once_on_any_ranks_and_threads_and_after_a_resume(tmp_path, case):
    data, changes = BATCHINGS[case]
    job = marked_job(tmp_path, data | {"threads": 0}, **changes)
    run = train(job, tmp_path / "alone")
    first, second = epochs_of(run)
    assert first != second
    for steps in first, second:
        assert sorted(i for step in steps for i in step) == list(range(COUNT))
        if "training" in changes:
            assert max(LENGTHS[step].sum() for step in steps) <= 25
    train(job, tmp_path / "run", ranks=2, settings={"training.steps": 4, "data.threads": 1})
    resumed = train(job, tmp_path / "run", ranks=3, settings={"data.threads": 3})
    assert (resumed.digest, resumed.history) == (run.digest, run.history)
    assert not resumed.summary.get("ended_early")


def test_a_holdout_is_seeded_and_never_trained_on(tmp_path):
    job = marked_job(tmp_path, {"holdout": 0.2})

    def held_out(**options):
        return {
            int(line["mark"][0][0]).bit_length() - 1
            for line in read(job, "--split=validation", **options)
        }

    held, run = held_out(), train(job, tmp_path / "run", ranks=2)
    assert len(held) == 8
    assert held != held_out(settings={"seed": 1})
    for steps in epochs_of(run):
        assert sorted(i for step in steps for i in step) == sorted(set(range(COUNT)) - held)
    assert run.summary["validation"]["loss"] == sum(2**i for i in held) / 8


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"data.holdout": 0.001}, "leaves none to validate on"),
        ({"data.holdout": 0.5, "data.validation": {"format": "ctf", "path": "a"}}, "remove either"),
        ({"data.truncate": 2, "data.bucket": 2}, "does not go with data.bucket"),
        ({"training": TOKENS | {"minibatch": [5, 9]}}, "must be one number"),
        (
            {"data.join": "key", "data.train.1": {"format": "synthetic", "count": 1}},
            "no input left",
        ),
    ],
)
def test_mistakes(tmp_path, settings, says):
    job = marked_job(tmp_path)
    assert says in lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()


def test_a_sorted_file_of_four_windows_trains_like_a_shuffled_one(tmp_path):
    shuffled, test = jobs.samples(16384, shape=(40,)), jobs.samples(10000, 1, shape=(40,))
    by_class = {k: v[np.argsort(shuffled["label"])] for k, v in shuffled.items()}

    def error(name, arrays, **settings):
        learner, training = {"type": "sgd", "rate": 0.02}, {"minibatch": 64, "epochs": 2}
        layers = [jobs.SCORES]
        job = jobs.classifier(tmp_path, layers, arrays, test, learner=learner, training=training)
        return train(job, tmp_path / name, settings=settings).summary["test"]["metric"]

    best = error("shuffled", shuffled)
    assert error("sorted", by_class, **{"data.window": 4096}) == pytest.approx(best, abs=0.01)
    assert error("unshuffled", by_class, **{"data.shuffle": False}) > best + 0.03


def joined(folder, first, second, **data):
    (folder / "a.ctf").write_text(first)
    (folder / "b.ctf").write_text(second)
    sources = [{"format": "ctf", "path": f"{n}.ctf", "fields": {n: n}} for n in "ab"]
    return data_job(folder, {"a": {"shape": 1}, "b": {"shape": 1}}, *sources, **data)


KEYED = "x |a 1\ny |a 2\nz |a 3\n"
JOINS = {
    "by-key": ("z |b 30\nw |b 0\nx |b 10\ny |b 20", {}, [(1, 10), (2, 20), (3, 30)]),
    "without-keys": ("|b 30\n|b 10\n|b 20", {}, [(1, 30), (2, 10), (3, 20)]),
    "told-to": ("z |b 30\nx |b 10\ny |b 20", {"join": "position"}, [(1, 30), (2, 10), (3, 20)]),
    "missing-key": ("z |b 30\nx |b 10", {"max_errors": 1}, [(1, 10), (3, 30)]),
    "bad-record": ("|b 10\n|b what\n|b 30", {"max_errors": 1}, [(1, 10), (3, 30)]),
    "bad-keyed-record": ("z |b 30\ny |b ?\nx |b 10", {"max_errors": 1}, [(1, 10), (3, 30)]),
}


@pytest.mark.parametrize("case", JOINS)
def test_joins(tmp_path, case):
    second, data, pairs = JOINS[case]
    lines = read(joined(tmp_path, KEYED, second, **data))
    assert lines == [{"a": [[a]], "b": [[b]]} for a, b in pairs]


@pytest.mark.parametrize(
    ("second", "data", "says"),
    [
        ("z |b 3\nx |b 1", {}, ["a.ctf:2: ", "b.ctf has no record with the key"]),
        ("z |b 3", {"max_errors": 1}, ["a.ctf:2: ", "bad record 2, where 'max_errors' allows 1"]),
        ("z |b 3\nx |b 1\nz |b 2", {}, ["b.ctf:3: ", "the key of line 1"]),
        ("|b 1\n|b 2", {}, ["b.ctf has 2 samples, but", "a.ctf has 3"]),
        ("|b 1\n|b 2\n|b 3", {"join": "key"}, ["b.ctf gives no keys"]),
        ("|b x\n|b y\n|b z", {"max_errors": 5}, ["b.ctf: all of its records are bad"]),
    ],
)
def test_sources_that_do_not_join(tmp_path, second, data, says):
    message = lockstep("read", joined(tmp_path, KEYED, second, **data)).error()
    assert all(part in message for part in says), message


def test_bad_records_are_skipped_alike_on_any_ranks(tmp_path):
    arrays = jobs.samples(72)
    good = {name: np.delete(values, [3, 50], axis=0) for name, values in arrays.items()}
    arrays["label"][[3, 50]] = 9
    clean = train(jobs.classifier(tmp_path / "clean", train=good), tmp_path / "clean" / "run")
    job, limit = jobs.classifier(tmp_path, train=arrays), "data.train.1.max_errors"
    run = train(job, tmp_path / "run", ranks=3, settings={limit: 2})
    assert run.digest == clean.digest
    assert run.summary["data"]["skipped"] == {"train": 2, "test": 0}
    assert run.result.stderr.count("sample 50 has the label 9") == 1
    refusal = lockstep("train", job, "--out", tmp_path / "no", ranks=2, settings={limit: 1})
    assert "sample 50" in refusal.error()


def token_job(folder, inputs, **options):
    source = {"format": "tokens", "path": "a.bin", "input": "x", "label": "y"} | options
    return data_job(folder, {"x": inputs, "y": inputs}, source)


IDS = {"shape": 1, "sequence": True}


@pytest.mark.parametrize(
    ("kind", "count", "options", "starts"),
    [
        ("uint8", 9, {}, [0, 4]),
        ("uint16", 11, {}, [0, 4, 8]),
        ("uint32", 10, {"stride": 3, "skip": 8}, [0, 3, 6]),
        ("uint16", 13, {"stride": 6}, [0, 6]),
        ("uint16", 3, {}, [0]),
    ],
)
def test_tokens_come_in_windows_with_the_next_as_labels(tmp_path, kind, count, options, starts):
    ids = np.random.default_rng(0).integers(min(np.iinfo(kind).max, 2**24), size=count, dtype=kind)
    (tmp_path / "a.bin").write_bytes(b"\xff" * options.get("skip", 0) + ids.tobytes())
    x, y = ids[:-1, None].tolist(), ids[1:, None].tolist()
    lines = read(token_job(tmp_path, IDS, type=kind, length=4, **options))
    assert lines == [{"x": x[at : at + 4], "y": y[at : at + 4]} for at in starts]


def test_tokens_as_whole_windows_say_what_is_left(tmp_path):
    (tmp_path / "a.bin").write_bytes(gzip.compress(bytes(range(9))))
    result = lockstep("read", token_job(tmp_path, {"shape": 3}, type="uint8", length=3)).expect(0)
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"x": [[0, 1, 2]], "y": [[1, 2, 3]]},
        {"x": [[3, 4, 5]], "y": [[4, 5, 6]]},
    ]
    assert "its last 2 tokens fill no window" in result.stderr


@pytest.mark.parametrize(
    ("contents", "inputs", "says"),
    [
        (b"", IDS, "the file is empty"),
        (bytes(7), IDS, "7 bytes are no whole number of uint16"),
        (bytes(2), IDS, "too few"),
        (bytes(10) + b"\5\0", {"classes": 5, "sequence": True}, "token 5 is 5, but 'y' takes"),
        (b"\x93NUMPY" + bytes(10), IDS, "npy file"),
        (bytes(20), {"classes": 5}, "cannot take windows"),
    ],
)
def test_bad_tokens(tmp_path, contents, inputs, says):
    (tmp_path / "a.bin").write_bytes(contents)
    assert says in lockstep("read", token_job(tmp_path, inputs, type="uint16", length=4)).error()


def test_a_language_model_has_the_same_bits_on_any_ranks(tmp_path):
    (np.arange(203, dtype="u2") ** 2 % 7).tofile(tmp_path / "a.bin")
    words = {"classes": 7, "sequence": True, "sparse": True}
    layers = [{"op": "gru", "in": "x", "units": 5}, {"op": "dense", "units": 7, "name": "z"}]
    model = {
        "model": {"layers": layers},
        "loss": {"op": "cross_entropy_with_softmax", "in": ["z", "y"]},
        "learner": {"type": "sgd", "rate": 0.5},
        "training": {"minibatch": 4, "epochs": 2},
        "distributed": {"workers": 3},
    }
    job = jobs.save(
        tmp_path, jobs.load(token_job(tmp_path, words, type="uint16", length=9)) | model
    )
    digests = {
        train(job, tmp_path / str(n), ranks=n, settings={"data.threads": n - 1}).digest
        for n in (1, 2, 3)
    }
    assert len(digests) == 1


def test_read_gives_the_shortest_exact_numbers_and_sums_them_up(tmp_path):
    values = np.random.default_rng(0).normal(1000, 2, (5, 3, 2)).astype("f4")
    values[0, 0] = 0.1, np.inf
    sources = jobs.npy_sources(tmp_path, "train", {"x": values, "k": np.array([2, 0, 2, 2, 0])})
    job = data_job(tmp_path, {"x": {"shape": 2, "sequence": True}, "k": {"classes": 3}}, *sources)
    first, second = read(job, "--limit", "2", ranks=2)
    assert first["x"][0] == [0.1, None]
    assert np.array_equal(np.float32(second["x"]), values[1])
    assert second["k"] == [[1, 0, 0]]

    found, finite = summary(job), values[np.isfinite(values)].astype(float)
    x, k = found["inputs"].values()
    assert (found["sequences"], x["samples"], x["non_finite"], x["length"]["max"]) == (5, 15, 1, 3)
    assert list(x["values"].values()) == pytest.approx(
        [finite.min(), finite.max(), finite.mean(), finite.std()], rel=1e-12
    )
    assert (k["classes"], k["absent_classes"]) == ({"0": 2, "1": 0, "2": 3}, 1)
    assert "needs 'data.test'" in lockstep("read", job, "--split", "test").error()
    assert "did you mean 'train'" in lockstep("read", job, "--split", "trian").error()


def test_an_input_of_integers_takes_no_fractions(tmp_path):
    sources = jobs.npy_sources(tmp_path, "train", {"x": np.array([[1.0], [2.5]])})
    job = data_job(tmp_path, {"x": {"shape": 1, "type": "int32"}}, *sources)
    assert "sample 1 holds 2.5, but 'x' is of type int32" in lockstep("read", job).error()


ROWS, WIDTH = 1100, 16384  # just over 64 MiB, from where a file is read in place


@pytest.fixture
def large(tmp_path):
    values = np.zeros((ROWS, WIDTH), "f4")
    values[:, 0] = np.arange(ROWS)
    targets = np.zeros((ROWS, 1), "f4")
    layers = [{"op": "dense", "in": "x", "units": 1, "name": "y"}]
    training, learner = {"minibatch": 8, "steps": faults.ENDLESS}, {"type": "sgd", "rate": 0}
    folder = tmp_path / "data"
    yield jobs.regression(folder, values, targets, layers, True, training=training, learner=learner)
    shutil.rmtree(tmp_path)


def overwrite_keeping_times(path, value):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-ROWS * WIDTH * 4, os.SEEK_END)
        file.write(np.float32(value).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_large_index_is_cached_until_its_file_changes(large, tmp_path):
    cache, path = tmp_path / "cache", large.parent / "train-x.npy"

    def start(folder=cache, **settings):
        env = {"LOCKSTEP_CACHE": str(folder), "TMPDIR": str(tmp_path)}
        result = lockstep("read", large, "--summary", "--limit=2", env=env, settings=settings)
        return parse_json(result.expect(0).stdout), "indexing" in result.stderr

    files = sorted(large.parent.iterdir())
    first, was_indexed = start()
    assert was_indexed
    assert start() == (first, False)
    assert sorted(large.parent.iterdir()) == files

    (entry,) = (cache / "data").iterdir()
    entry.write_bytes(b"\1" + entry.read_bytes()[1:])
    assert start() == (first, True)

    no_folder = path / "below-a-file"
    assert [start(no_folder), start(no_folder)] == [(first, True), (first, False)]

    packed = tmp_path / "elsewhere.gz"
    packed.write_bytes(gzip.compress(path.read_bytes(), 1))
    moved = {"data.train.0.path": str(packed)}
    assert [start(**moved), start(**moved)] == [(first, True), (first, False)]

    overwrite_keeping_times(path, 7)
    changed, was_indexed = start()
    assert was_indexed
    assert changed["inputs"]["x"]["values"]["max"] == 7
    assert changed["hash"] != first["hash"]


def test_a_file_that_changes_under_a_run_ends_it(large, tmp_path):
    run, env = Run(tmp_path / "run"), {"LOCKSTEP_CACHE": str(tmp_path / "cache")}
    settings = {"checkpoint.every": 3}
    with Launch("train", large, "--out", run.folder, ranks=2, env=env, settings=settings) as launch:
        launch.wait_until(lambda: run.checkpoints)
        os.truncate(large.parent / "train-x.npy", 1000)
        assert "train-x.npy has changed since the run began" in launch.finish().error()
