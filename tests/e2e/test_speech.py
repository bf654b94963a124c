"""HTK features, SCP lists and master label files."""

import gzip
import struct

import numpy as np
import pytest

import jobs
from program import SHARED, lockstep, parse_json, train

AN4 = SHARED / "data" / "cntk" / "an4"
USER, MFCC, COMPRESSED, CHECKSUM = 9, 6, 0o2000, 0o10000
STATES = ["sil", "é", "b", "c"]

# An utterance's segments, as (class, frames). A frame's first value is its number among all.
SEGMENTS = {
    "one": [(0, 2), (1, 3), (1, 1)],
    "two": [(2, 1)],
    "three": [(3, 4), (0, 0), (2, 5)],
    "four": [(1, 2), (3, 2)],
    "five": [(0, 3), (2, 4)],
    "six": [(3, 1), (1, 2)],
}
LABELS = [np.repeat(*zip(*parts, strict=True)) for parts in SEGMENTS.values()]
ENDS = np.cumsum(list(map(len, LABELS)))
FRAMES = np.stack([np.arange(ENDS[-1]), np.concatenate(LABELS) * 0.25 - 1], 1).astype(np.float32)
UTTERANCES = np.split(FRAMES, ENDS[:-1])

SCP = "".join(
    f"set/{name}.mfc=all.htk[{end - len(labels)},{end - 1}]\n"
    for name, labels, end in zip(SEGMENTS, LABELS, ENDS, strict=True)
)


def htk(frames, order=">", kind=USER, period=100_000):
    count, width = frames.shape
    if not kind & COMPRESSED:
        header = struct.pack(f"{order}iihh", count, period, 4 * width, kind)
        return header + frames.astype(f"{order}f4").tobytes()
    factors, offsets = 4.0 * 2 ** np.arange(width), 3.0 - np.arange(width)
    header = struct.pack(f"{order}iihh", count + 4, period, 2 * width, kind)
    scales = np.concatenate([factors, offsets]).astype(f"{order}f4")
    codes = (frames * factors - offsets).astype(f"{order}i2")
    return header + scales.tobytes() + codes.tobytes() + b"##" * bool(kind & CHECKSUM)


def mlf(segment=lambda c: f"{STATES[c]} -1.5 word", unit=100_000, folder="set"):
    """The utterances are in another order than the list's."""
    lines = ["#!MLF!#"]
    for name, parts in sorted(SEGMENTS.items()):
        times = np.cumsum([0] + [length * unit for _, length in parts])
        lines.append(f'"{folder}/{name}.lab"')
        lines += [f"{times[i]} {times[i + 1]} {segment(c)}" for i, (c, _) in enumerate(parts)]
        lines.append(".")
    return "\n".join(lines) + "\n"


FILES = {"all.htk": htk(FRAMES), "list": SCP, "labels": mlf(), "states": "\n".join(STATES) + "\n"}


def write_job(folder, files=None, features=None, labels=None, width=2, sequence=True, **changes):
    folder.mkdir(exist_ok=True)
    for name, content in (FILES | (files or {})).items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    sources = [
        {"format": "htk", "path": "list", "input": "x"} | (features or {}),
        {"format": "mlf", "path": "labels", "states": "states", "input": "y"} | (labels or {}),
    ]
    job = {
        "device": "cpu",
        "inputs": {
            "x": {"shape": width, "sequence": sequence},
            "y": {"classes": 4, "sequence": changes.pop("label_axis", sequence)},
        },
        "data": {"train": sources} | changes.pop("data", {}),
    }
    return jobs.save(folder, job | changes)


def read(job):
    lines = list(map(parse_json, lockstep("read", job).expect(0).stdout.splitlines()))
    return [line["x"] for line in lines], [line["y"] for line in lines]


def windows(frames, before, after):
    places = np.arange(len(frames))[:, None] + np.arange(-before, after + 1)
    return frames[places.clip(0, len(frames) - 1)].reshape(len(frames), -1)


def one_hot(labels):
    return np.eye(4)[labels].tolist()


def resaved(change):
    return {name: change(FILES[name]) for name in ("list", "labels", "states")}


SEPARATE = {f"{name}.htk": htk(x, "<") for name, x in zip(SEGMENTS, UTTERANCES, strict=True)}
SAME_DATA = {
    "clean": {},
    "compressed": {"files": {"all.htk": htk(FRAMES, kind=USER | COMPRESSED | CHECKSUM)}},
    "little-endian, compressed": {"files": {"all.htk": htk(FRAMES, "<", USER | COMPRESSED)}},
    "a file each, as HTK lists them": {
        "files": SEPARATE
        | {"list": "".join(f"...\\{name}\n" for name in SEPARATE), "labels": mlf(folder="*")}
    },
    "keys without folders": {
        "files": {"labels": mlf(folder="/elsewhere")},
        "features": {"keys": "name"},
        "labels": {"keys": "name"},
    },
    "frames and numbers": {
        "files": {"labels": mlf(lambda c: f"name {c}" if c % 2 else c, unit=1)},
        "labels": {"states": None},
    },
    "another period": {"files": {"labels": mlf(unit=50_000)}, "labels": {"period": 50_000}},
    "Windows": {"files": resaved(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))},
    "UTF-16": {"files": resaved(lambda text: text.encode("utf-16"))},
    "untidy": {"files": resaved(lambda text: text.replace("\n", " \n\n\t").rstrip())},
    "Latin-1 labels": {"files": {"labels": mlf().encode("latin-1")}},
    "gzip": {
        "files": resaved(lambda text: gzip.compress(text.encode()))
        | {"all.htk": gzip.compress(htk(FRAMES))}
    },
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_utterances(form, tmp_path):
    x, y = read(write_job(tmp_path, **SAME_DATA[form]))
    assert x == [frames.tolist() for frames in UTTERANCES]
    assert y == list(map(one_hot, LABELS))


@pytest.mark.parametrize(("context", "sides"), [(5, (2, 2)), ([3, 0], (3, 0))])
def test_frames_in_context(context, sides, tmp_path):
    wanted = np.concatenate([windows(frames, *sides) for frames in UTTERANCES])
    features = {"context": context}
    x, y = read(write_job(tmp_path, features=features, width=wanted.shape[1], sequence=False))
    assert x == wanted[:, None].tolist()
    assert y == one_hot(np.concatenate(LABELS)[:, None])


def test_labels_for_ctc(tmp_path):
    tokens = [[c for c, _ in parts] for parts in SEGMENTS.values()]
    by_segment = {"labels": {"labels": "segments"}, "label_axis": "tokens"}
    assert read(write_job(tmp_path, **by_segment))[1] == list(map(one_hot, tokens))

    untimed = "\n".join((line.split() * 3)[2] for line in mlf().splitlines())
    assert read(write_job(tmp_path, {"labels": untimed}, **by_segment))[1] == list(
        map(one_hot, tokens)
    )

    marked = read(write_job(tmp_path, labels={"labels": "boundaries"}))[1]
    assert np.max(marked[0], 1).tolist() == [2, 1, 2, 1, 1, 2]
    assert [np.argmax(rows, 1).tolist() for rows in marked] == [y.tolist() for y in LABELS]


def changed(name, old, new):
    assert old in FILES[name]
    return {name: FILES[name].replace(old, new, 1)}


def second_file(content):
    return changed("list", "all.htk[6,6]", "b.htk") | {"b.htk": content}


MISTAKES = [
    ({"list": "\n"}, "list: it is empty"),
    ({"list": htk(FRAMES)}, "'path' must name the list"),
    (changed("list", "[6,6]", "[6,5]"), "list:2: input 'x': '[6,5]' is no range"),
    (changed("list", "[27,29]", "[27,30]"), "list:6: input 'x': the range ends at frame 30"),
    (changed("list", "two", "one"), "list:2: input 'x': the key 'set/one' is that of line 1"),
    (changed("list", "all.htk[6,6]", "lost.htk"), "list:2: input 'x': "),
    (second_file(htk(FRAMES)[:-3]), "b.htk: it is truncated: it has 249 bytes"),
    (second_file(b"\x7f\xff\xff\xff" + htk(FRAMES)[4:]), "header claims 17,179,869,188"),
    (second_file(htk(FRAMES[:0])), "b.htk is empty"),
    (second_file(htk(FRAMES[:1, :1])), "b.htk has 1 values a frame"),
    (second_file(htk(FRAMES[:1], kind=MFCC)), "b.htk has the kind 06"),
    (second_file(htk(FRAMES[:1], kind=0)), "holds a waveform"),
    (second_file(b"RIFF....WAVEfmt "), "not an HTK feature file"),
    ({"labels": SCP}, "labels:1: the first line of a master label file"),
    ({"labels": mlf()[:-2]}, "labels:24: input 'y': this utterance is truncated"),
    (changed("labels", " b ", " z "), "labels:4: input 'y': the state 'z' is not in"),
    (changed("labels", "300000 700000", "400000 700000"), "labels:4: input 'y': this segment st"),
    (changed("labels", "300000 700000", "0.03 0.07"), "labels:4: input 'y': '0.03 0.07 b"),
    (changed("labels", "700000", "9" * 17), "labels:4: input 'y': an utterance may have at most"),
    (changed("labels", '"set/four.lab"', "four"), "labels:6: this line must be an utterance's"),
    (changed("labels", "700000", "800000"), "labels:2: sequence 4 has 7 steps in 'x' and 8 in"),
    (changed("labels", "five", "ten"), "list:5: "),
    (changed("states", "c", "b"), "states:4: the state list: the state 'b' is listed twice"),
    (changed("states", "c", "c\nd"), "states:5: the state list: it has more states than"),
]


@pytest.mark.parametrize(("files", "says"), MISTAKES, ids=[says for _, says in MISTAKES])
def test_mistakes(files, says, tmp_path):
    assert says in lockstep("read", write_job(tmp_path, files)).error().replace("data.train: ", "")


def test_bad_utterances_are_skipped(tmp_path):
    files = changed("list", "[6,6]", "[6,60]") | changed("labels", " b ", " z ")
    x, y = read(write_job(tmp_path, files, data={"max_errors": 2}))
    assert x == [UTTERANCES[i].tolist() for i in (0, 2, 3, 5)]
    assert y == [one_hot(LABELS[i]) for i in (0, 2, 3, 5)]


def tagger(*hidden):
    scores = {"op": "dense", "units": 4, "name": "scores"}
    return {
        "model": {"layers": [{"op": "multiply", "in": ["x", 0.1]}, *hidden, scores]},
        "loss": {"op": "cross_entropy_with_softmax", "in": ["scores", "y"]},
        "learner": {"type": "sgd", "rate": 0.1},
        "training": {"minibatch": 3, "epochs": 2},
        "distributed": {"workers": 3},
    }


def test_a_bad_record_ends_all_ranks_with_one_message(tmp_path):
    job = write_job(tmp_path, changed("labels", " b ", " z "), **tagger())
    assert "labels:4: " in lockstep("train", job, "--out", tmp_path / "run", ranks=2).error()


@pytest.mark.parametrize("sequence", [False, True], ids=["frames", "utterances"])
def test_each_frame_counts_once_on_any_ranks(sequence, tmp_path):
    """Each frame has a weight of its own, which loses 1 whenever the frame comes."""
    layers = [
        {"op": "dense", "in": "x", "units": 4, "name": "scores"},
        {"op": "cross_entropy_with_softmax", "in": ["scores", "y"], "name": "fit"},
        {"op": "slice", "in": "x", "end": 1},
        {"op": "one_hot", "classes": len(FRAMES)},
        {"op": "dense", "units": 1, "bias": False, "init": 0, "name": "visits"},
        {"op": "add", "in": ["fit", "visits"], "name": "both"},
    ]
    changes = {
        "model": {"layers": layers},
        "loss": {"op": "sequence_reduce_sum" if sequence else "alias", "in": "both"},
        "learner": {"type": "sgd", "rate": 3},
    }
    job = write_job(tmp_path, sequence=sequence, **tagger() | changes)
    alone = train(job, tmp_path / "1", settings={"data.threads": 1})
    shared = train(job, tmp_path / "n", settings={"data.threads": 3}, ranks=2 + sequence)
    np.testing.assert_allclose(alone.tensors["visits.weight"], -2, 1e-6)
    assert shared.digest == alone.digest


def test_truncated_pieces_keep_their_context(tmp_path):
    """It trains as on a text file that holds the windows."""
    lines = [
        f"{number} |x {' '.join(map(str, window))} |y {label}:1\n"
        for number, (frames, labels) in enumerate(zip(UTTERANCES, LABELS, strict=True))
        for window, label in zip(windows(frames, 2, 1), labels, strict=True)
    ]
    job = write_job(
        tmp_path,
        {"text": "".join(lines)},
        {"context": [2, 1]},
        width=8,
        data={"truncate": 2, "shuffle": False},
        **tagger({"op": "gru", "units": 3}),
    )
    from_text = train(
        job, tmp_path / "a", settings={"data.train": {"format": "ctf", "path": "text"}}
    )
    assert train(job, tmp_path / "b", ranks=2).digest == from_text.digest


def test_both_kinds_of_ctc_labels_train_alike(tmp_path):
    files = {"labels": mlf().replace("400000 400000 sil -1.5 word\n", "")}
    files["labels"] = files["labels"].replace("500000 600000 é", "500000 600000 b")

    def losses(labels, axis):
        loss = {"op": "ctc_loss", "in": ["five", "y"], "aligned": labels == "boundaries"}
        changes = tagger({"op": "dense", "units": 5, "name": "five"}) | {"loss": loss}
        job = write_job(
            tmp_path / labels, files, labels={"labels": labels}, label_axis=axis, **changes
        )
        return [line["loss"] for line in train(job, tmp_path / labels / "run").metrics]

    by_segment = losses("segments", "tokens")
    assert len(by_segment) == 4
    assert losses("boundaries", True) == by_segment


@pytest.mark.skipif(not AN4.is_dir(), reason=f"{AN4} is absent")
def test_an4(tmp_path):
    """Its features are not there, so each frame's is its class, as parsed here."""
    states = {name: i for i, name in enumerate((AN4 / "state.list").read_text().split())}
    classes = {}
    for entry in (AN4 / "glob_0000.mlf").read_text().split('\n"')[1:]:
        name, *segments = (line.split() for line in entry.splitlines() if line[0] not in ".#")
        lengths = [(int(end) - int(start)) // 100_000 for start, end, *_ in segments]
        classes[name[0].split(".")[0]] = np.repeat([states[s[2]] for s in segments], lengths)
    listed = [classes[line.split(".")[0]] for line in (AN4 / "glob_0000.scp").read_text().split()]
    (tmp_path / "Features").mkdir()
    (tmp_path / "Features" / "000000000.chunk").write_bytes(htk(np.concatenate(listed)[:, None]))

    sources = [
        {"format": "htk", "path": f"{AN4}/glob_0000.scp", "folder": ".", "input": "x"},
        {"format": "mlf", "path": f"{AN4}/glob_0000.mlf", "states": f"{AN4}/state.list"},
    ]
    layers = [
        {"op": "one_hot", "in": "x", "classes": 132},
        {"op": "reshape", "shape": 132},
        {"op": "prelu", "name": "scores"},
    ]
    job = {
        "inputs": {"x": {"shape": 1, "sequence": True}, "y": {"classes": 132, "sequence": True}},
        "data": {"train": sources, "test": sources},
        "model": {"layers": layers},
        "metric": {"op": "classification_error", "in": ["scores", "y"]},
        "training": {"minibatch": 120, "steps": 1},
    }
    path = jobs.save(tmp_path, tagger() | job)
    summary = parse_json(lockstep("read", path, "--summary").expect(0).stdout)
    assert (summary["sequences"], summary["inputs"]["y"]["samples"]) == (948, 252_734)
    tested = train(path, tmp_path / "run").summary["test"]
    assert (tested["samples"], tested["metric"]) == (252_734, 0)
