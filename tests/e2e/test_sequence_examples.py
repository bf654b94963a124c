"""The examples on CNTK's data, and the ATIS job, trained to the end."""

import collections
import subprocess

import pytest

from program import PROGRAM, ROOT, SHARED, TIMEOUT, evaluate, train

DATA = SHARED / "data" / "cntk"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no {DATA}")


def train_example(name, data, folder, **settings):
    job = ROOT / "examples" / f"{name}.yaml"
    return train(job, folder / "run", ranks=2, settings={"data.root": str(data)} | settings)


def hold_out(source, folder):
    """Writes all but every tenth sequence under the same name, and those as test.ctf."""
    parts = [[], []]
    for line in source.read_text().splitlines(keepends=True):
        parts[int(line.split()[0]) % 10 == 0].append(line)
    for name, lines in zip((source.name, "test.ctf"), parts, strict=True):
        (folder / name).write_text("".join(lines))
    return parts[1]


def test_atis(tmp_path):
    """The same model in PyTorch gets 2.2% wrong."""
    job = SHARED / "jobs" / "atis-lstm.yaml"
    run = train(job, tmp_path, ranks=2, timeout=800)
    assert run.summary["test"]["samples"] == 10_984
    assert run.summary["test"]["metric"] <= 0.026
    assert evaluate(job, run.folder) == run.summary["test"]


def test_simple2d(tmp_path):
    """CNTK's own run gets 31 wrong. The classes overlap, so a few more or fewer are chance."""
    test = train_example("simple2d", DATA / "simple2d", tmp_path).summary["test"]
    assert test["samples"] == 603
    assert test["metric"] <= 36 / 603


def test_sequence_classifier(tmp_path):
    """CNTK's ends with a fifth of its training data wrong; the commonest label alone, 44.7%."""
    run = train_example("sequence-classifier", DATA / "seqclass", tmp_path)
    assert run.summary["train"]["metric"] <= 0.2


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        before, row = row, [i]
        for k, y in enumerate(b):
            row.append(min(before[k] + (x != y), before[k + 1] + 1, row[k] + 1))
    return row[-1]


def test_pronounce(tmp_path):
    mapping = DATA / "cmudict" / "cmudict-0.7b.mapping"
    symbols = mapping.read_text().split()
    words = collections.defaultdict(lambda: {"S0": [], "S1": []})
    for line in hold_out(DATA / "cmudict" / "cmudict-0.7b.train-dev-1-21.ctf", tmp_path):
        key, *fields = line.split("|")
        for name, entry in (field.split() for field in fields if field.startswith("S")):
            words[key.strip()][name].append(symbols[int(entry.split(":")[0])].lstrip("~"))
    run = train_example("pronounce", tmp_path, tmp_path)
    spelt = ["".join(word["S0"][1:-1]) for word in words.values()]
    command = [PROGRAM.with_name("pronounce"), run.model, mapping, *spelt]
    lines = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=True)
    spoken = [line.split()[1:] for line in lines.stdout.splitlines()]
    truths = [word["S1"][1:-1] for word in words.values()]
    edits = [edit_distance(*pair) for pair in zip(spoken, truths, strict=True)]
    share = sum(edits) / sum(map(len, truths))
    print(
        f"{len(edits)} words: {share:.1%} of phonemes and {sum(map(bool, edits))} words are wrong"
    )
    assert share <= 0.2
