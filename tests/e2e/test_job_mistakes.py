"""A mistake gives status 2 and one message, with the place, the value and the likely fix."""

import re

import numpy as np
import pytest

import jobs
from program import FIND_LEAKS, lockstep, train

JOB = """\
seed: 1
device: cpu
inputs:
  image: {shape: [2, 10, 10]}
  label: {classes: 4}
data:
  train:
    - {format: npy, path: train-image.npy, input: image}
    - {format: npy, path: train-label.npy, input: label}
  test:
    - {format: npy, path: test-image.npy, input: image}
    - {format: npy, path: test-label.npy, input: label}
model:
  layers:
    - {op: conv, in: image, filters: 3, kernel: 3, activation: relu, name: features}
    - {op: max_pool, window: 2}
    - {op: dropout, rate: 0.25}
    - {op: dense, units: 4, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: 0.01}
training:
  minibatch: 8
  epochs: 1
distributed: {strategy: all_reduce, workers: 3}
checkpoint: {every: 60s}
"""

# What is replaced, by what, the lines that may be blamed, the offending value, and the fix.
# The last two are regular expressions.
MISTAKES = {
    "top-key": ("learner:", "lerner:", [21], "lerner", "'learner'"),
    "nested-key": ("minibatch:", "minibach:", [23], "minibach", "'minibatch'"),
    "layer-key": ("filters:", "filter:", [15], "'filter'", "'filters'"),
    "input-key": ("classes:", "clases:", [5], "clases", "'classes'"),
    "source-key": ("path: test-image", "pth: test-image", [11], "pth", "'path'"),
    "learner-key": ("rate: 0.01", "rate: 0.01, beta: 0.9", [21], "'beta'", "'betas'"),
    "distributed-key": ("workers:", "worker:", [25], "'worker'", "'workers'"),
    "checkpoint-key": ("every:", "evry:", [26], "evry", "'every'"),
    "repeated-key": ("device: cpu", "seed: 2", [2], "seed", "remove"),
    "missing-key": ("units: 4, ", "", [18], "dense", "units"),
    "op": ("op: max_pool", "op: maxpool", [16], "maxpool", "'max_pool'"),
    "loss-op": ("with_softmax", "with_softmx", [19], "softmx", "'cross_entropy_with_softmax'"),
    "learner": ("type: adam", "type: adan", [21], "adan", "'adam'"),
    "format": ("npy, path: train-label", "npz, path: train-label", [9], "npz", "'npy'"),
    "strategy": ("all_reduce", "allreduce", [25], "allreduce", "all_reduce"),
    "device": ("device: cpu", "device: cpus", [2], "cpus", "'cpu'"),
    "activation": ("relu", "rellu", [15], "rellu", "'relu'"),
    "name-in-layer": ("in: image", "in: imag", [15], "'imag'", "'image'"),
    "name-in-loss": ("softmax, in: [scores", "softmax, in: [score", [19], "'score'", "'scores'"),
    "name-in-metric": ("error, in: [scores", "error, in: [scors", [20], "scors", "'scores'"),
    "name-in-source": ("label.npy, input: label", "label.npy, input: lable", [9], "lable", "label"),
    "cycle": ("window: 2", "window: 2, in: scores", [16], "scores", "no delay.*'dropout_2'"),
    "later-layer": (
        "window: 2}",
        "window: 2, in: late}\n    - {op: relu, in: features, name: late}",
        [16],
        "late",
        "move that layer up",
    ),
    "name-twice": ("window: 2", "window: 2, name: features", [16], "features", "name"),
    "text-for-number": ("minibatch: 8", "minibatch: many", [23], "many", "whole number"),
    "fraction-for-count": ("units: 4", "units: 4.5", [18], r"4\.5", "whole number"),
    "list-for-number": ("seed: 1", "seed: [1, 2]", [1], r"\[1, 2\]", "whole number"),
    "number-for-mapping": ("{type: adam, rate: 0.01}", "0.01", [21], r"0\.01", "mapping"),
    "zero-minibatch": ("minibatch: 8", "minibatch: 0", [23], r"\b0\b", "1 or more"),
    "negative-workers": ("workers: 3", "workers: -3", [25], "-3", "1 or more"),
    "negative-rate": ("rate: 0.01", "rate: [0.01, -0.5]", [21], r"-0\.5", "0 or more|above 0"),
    "dropout-rate": ("rate: 0.25", "rate: 1.5", [17], r"1\.5", "from 0"),
    "duration": ("60s", "soon", [26], "soon", "such as"),
    "kernel-too-large": ("kernel: 3", "kernel: 11", [15], r"11.*\[2, ?10, ?10\]", "smaller"),
    "not-an-image": ("[2, 10, 10]", "[200]", [15], r"\[200\]", "shape"),
    "units-and-classes": ("units: 4", "units: 5", [19], r"\[5\].*\[4\]", "units"),
    "operands": ("dropout, rate: 0.25", "add, in: [features, image]", [17], "3, ?8, ?8", "equal"),
    "file-and-input": ("[2, 10, 10]", "[2, 10, 9]", [8], r"train-image\.npy", "shape"),
    "missing-file": ("train-image.npy", "nowhere.npy", [8], r"nowhere\.npy", "path|root"),
    "missing-test-file": ("test-label.npy", "nowhere.npy", [12], r"nowhere\.npy", "path|root"),
    "label-out-of-range": ("train-label.npy", "large.npy", [9], r"large\.npy.*\b77\b", "classes"),
    "test-label-out-of-range": ("test-label.npy", "large.npy", [12], r"\b77\b", "classes"),
    "unequal-lengths": ("train-label.npy", "short.npy", [8, 9], "29.*23|23.*29", "; ."),
    "input-fed-twice": ("label.npy, input: label", "image.npy, input: image", [9], "image", "; ."),
    "input-not-fed": ("- {format: npy, path: train-l", "# ", [5, 7, 8], "label", "source"),
    "syntax": ("window: 2}", "window: 2", [16, 17], "YAML", "brackets"),
    "tab": ("  epochs", "\tepochs", [24], "YAML", "spaces"),
}

# One of each kind that ranks could meet at different times.
ON_MANY_RANKS = [
    ("top-key", 2),
    ("syntax", 3),
    ("op", 3),
    ("name-in-loss", 2),
    ("text-for-number", 4),
    ("units-and-classes", 3),
    ("missing-file", 7),
    ("missing-test-file", 2),
    ("label-out-of-range", 4),
    ("test-label-out-of-range", 3),
    ("unequal-lengths", 3),
]


def changed(old, new):
    assert old in JOB
    return JOB.replace(old, new, 1)


def nested(depth):
    """The job's own mapping is the first level."""
    return changed("seed: 1", f"seed: {'[' * (depth - 1)}{']' * (depth - 1)}")


def padded(size):
    return JOB + "#" * (size - len(JOB))


@pytest.fixture
def job(tmp_path):
    arrays = jobs.samples(29)
    for split in ("train", "test"):
        jobs.npy_sources(tmp_path, split, arrays)
    np.save(tmp_path / "large.npy", np.append(arrays["label"][:-1], 77))
    np.save(tmp_path / "short.npy", arrays["label"][:23])
    path = tmp_path / "job.yaml"
    path.write_text(JOB)
    return path


def refusal(job, *arguments, **options):
    result = lockstep("train", job, "--out", job.parent / "run", *arguments, **options)
    assert result.stdout == ""
    assert not (job.parent / "run" / "model.safetensors").exists()
    # The folder is named after the test, so it could supply the very words that are looked for.
    return result.error().replace(f"{job.parent}/", "")


@pytest.mark.parametrize("text", [JOB, padded(1 << 20)], ids=["plain", "exactly-1-MiB"])
def test_the_job_itself_is_right(job, text):
    job.write_text(text)
    assert train(job, job.parent / "run").summary["steps"] == 4


@pytest.mark.parametrize(("case", "ranks"), [(case, None) for case in MISTAKES] + ON_MANY_RANKS)
def test_mistakes(job, case, ranks):
    old, new, lines, value, fix = MISTAKES[case]
    job.write_text(changed(old, new))
    message = refusal(job, ranks=ranks)
    place = re.search(r"job\.yaml:(\d+)", message)
    assert place, message
    assert int(place[1]) in lines, message
    assert re.search(value, message[place.end() :]), message
    assert re.search(fix, message[place.end() :]), message


ALIAS_CHAIN = "".join(f"k{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(20))

LIMITS = {
    "no-bytes": ("", "empty"),
    "only-comments": ("# to come\n\n---\n", "empty"),
    "over-1-MiB": (padded((1 << 20) + 1), "1 MiB"),
    "65-deep": (nested(65), r"\b64\b"),
    "100000-deep": (nested(100_000), r"\b64\b"),
    "aliases": (f"k0: &a0 [1]\n{ALIAS_CHAIN}", "limit"),
    "huge-weights": (changed("dropout, rate: 0.25", "dense, units: 4000000, repeat: 3"), "memory"),
    "huge-values": (changed("kernel: 3", "kernel: 3, pad: 400000"), "memory"),
    "size-overflows": (changed("dropout, rate: 0.25", f"dense, units: {2**62}"), "memory"),
}


@pytest.mark.parametrize(
    ("case", "ranks"),
    [(case, None) for case in LIMITS]
    + [(case, 3) for case in ("no-bytes", "over-1-MiB", "65-deep", "huge-weights")],
)
def test_limits(job, case, ranks):
    text, says = LIMITS[case]
    job.write_text(text)
    message = refusal(job, ranks=ranks)
    assert re.search(says, message), message


def test_64_levels_are_within_the_limit(job):
    job.write_text(nested(64))
    assert "whole number" in refusal(job)


@pytest.mark.parametrize("content", [b"- a\n- list\n", b"just words", b"\x93NUMPY\x01\x00\xff"])
def test_a_file_that_is_no_job(job, content):
    job.write_bytes(content)
    assert "job.yaml" in refusal(job)


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_missing_job(job, ranks):
    job.unlink()
    assert "job.yaml" in refusal(job, ranks=ranks, env=FIND_LEAKS)


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("learner.rat=0.1", ["--set learner.rat", "'rate'"]),
        ("trainig.steps=1", ["--set trainig.steps", "'training'"]),
        ("training.minibatch=lots", ["--set training.minibatch", "lots", "whole number"]),
        ("model.layers.3.op=dens", ["--set model.layers.3.op", "'dense'"]),
        ("data.train.0.path=nowhere.npy", ["nowhere.npy"]),
        ("data.train.5.path=a.npy", ["--set data.train.5.path"]),
        ("seed.low=1", ["--set seed.low"]),
        ("learner.rate=[0.1", ["--set learner.rate", "YAML"]),
        ("seed", ["--set seed", "="]),
    ],
    ids=str,
)
def test_mistakes_in_overrides(job, setting, says):
    message = refusal(job, "--set", setting)
    assert [words for words in says if words not in message] == [], message


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["trian", "job.yaml"], "trian"),
        (["train"], "JOB|job"),
        (["train", "job.yaml", "--output", "run"], "--output"),
        (["train", "job.yaml", "--out"], "--out"),
        (["eval", "job.yaml"], "--model"),
    ],
    ids=str,
)
def test_mistakes_in_arguments(job, arguments, says, ranks):
    assert re.search(says, lockstep(*arguments, cwd=job.parent, ranks=ranks).error())
