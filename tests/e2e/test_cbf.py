"""CNTK's binary format: `convert` writes it as it is specified, and damage gets a message."""

import re
import struct

import pytest

import jobs
from program import lockstep, read, train
from sequence_jobs import EMBEDDING, SCORES, tagger
from tables import refusal

INPUTS = {"x": {"shape": [2], "sequence": True}, "y": {"shape": [9], "sparse": True}}
CTF = "a |x 1 2 |y 7:0.5 3:4\na |x 3 4\nb |x 5 6 |y\n"
X = [struct.pack("<I4f", 2, 1, 2, 3, 4), struct.pack("<I2f", 1, 5, 6)]
Y = [struct.pack("<Ii2f2ii", 1, 2, 4, 0.5, 3, 7, 2), struct.pack("<Iii", 1, 0, 0)]
SEQUENCES = [
    {"x": [[1, 2], [3, 4]], "y": [[0, 0, 0, 4, 0, 0, 0, 0.5, 0]]},
    {"x": [[5, 6]], "y": [[0] * 9]},
]


def cbf(x=X, y=Y, chunks=((0, 1),), claim=0):
    """Built from the specification. Each chunk lists its sequences."""
    data, table = b"nib_ktnc" + struct.pack("<I", 1), b""
    for chunk in chunks:
        lengths = [len(SEQUENCES[i]["x"]) for i in chunk]
        table += struct.pack("<qII", len(data), claim or len(chunk), sum(lengths))
        data += struct.pack(f"<{len(chunk)}I", *lengths)
        data += b"".join(stream[i] for stream in (x, y) for i in chunk)
    streams = struct.pack("<BIcBIBIcBI", 0, 1, b"x", 0, 2, 1, 1, b"y", 0, 9)
    header = b"nib_ktnc" + struct.pack("<II", len(chunks), 2) + streams + table
    return data + header + struct.pack("<q", len(data))


def job_with(folder, contents, inputs=INPUTS, **options):
    (folder / "data").write_bytes(contents)
    source = {"format": "cbf", "path": "data"} | options
    return jobs.save(folder, {"inputs": inputs, "data": {"train": source}})


def test_convert_writes_the_specified_bytes(tmp_path):
    job = job_with(tmp_path, CTF.encode(), format="ctf")
    lockstep("convert", job, tmp_path / "out.cbf").expect(0)
    assert (tmp_path / "out.cbf").read_bytes() == cbf()

    (tmp_path / "data").write_text(CTF + "c |x 1 z |y")
    assert "data:4: the stream 'x' has 'z'" in refusal("convert", job, tmp_path / "out.cbf")
    assert [path.read_bytes() for path in tmp_path.glob("out.cbf*")] == [cbf()]


def test_chunks_follow_each_other_for_any_number_of_inputs(tmp_path):
    contents = cbf(chunks=[(0,), (), (1, 0)])
    want = [*SEQUENCES, SEQUENCES[0]]
    assert read(job_with(tmp_path, contents)) == want
    fields = dict(zip("abcdef", "xyxyxy", strict=True))
    inputs = {name: INPUTS[stream] for name, stream in fields.items()}
    assert read(job_with(tmp_path, contents, inputs, fields=fields)) == [
        {name: sequence[stream] for name, stream in fields.items()} for sequence in want
    ]


HUGE = 2**32 - 1
MISTAKES = {
    "another format": (CTF.encode(), {}, "does not start as a cbf file does"),
    "a later version": (cbf().replace(b"c\1", b"c\2", 1), {}, "version 2"),
    "cut short": (cbf()[:-5], {}, "truncated"),
    "no chunks": (cbf(chunks=[]), {}, "holds no samples"),
    "too many sequences": (cbf(claim=HUGE), {}, "claims 48.0 GiB more"),
    "too many samples": (cbf([struct.pack("<I", HUGE), X[1]]), {}, "claims 32.0 GiB more"),
    "bytes left over": (cbf(y=[Y[0], Y[1] + bytes(4)]), {}, "chunk 0 holds more"),
    "an index too large": (
        cbf(y=[Y[0], struct.pack("<Iifii", 1, 1, 1, 9, 1)]),
        {},
        "in sequence 1, the stream 'y' has the index 9",
    ),
    "counts that disagree": (
        cbf(y=[Y[0], struct.pack("<Iii", 1, 0, -1)]),
        {},
        "in sequence 1, the stream 'y' has 0 entries",
    ),
    "another width": (cbf(), {"x": {"shape": [3]}}, "'x' has 2 values, but 'x' takes 3"),
    "no such stream": (cbf(), {"xx": {"shape": [2]}}, "no stream 'xx'.*did you mean 'x'"),
    "steps for one sample": (cbf(), {"x": {"shape": [2]}}, "'x' has 2 samples.*sequence: true"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(tmp_path, name):
    contents, inputs, says = MISTAKES[name]
    assert re.search(
        f"data: .*{says}", refusal("read", job_with(tmp_path, contents, INPUTS | inputs))
    )


def test_ranks_train_the_same_on_a_file_and_on_its_conversion(tmp_path):
    changes = {"distributed": {"workers": 3}, "training": {"minibatch": 5, "epochs": 2}}
    job = tagger(tmp_path, [EMBEDDING, SCORES], **changes)
    lockstep("convert", job, tmp_path / "train.cbf", ranks=2).expect(0)
    converted = {"data.train": [{"format": "cbf", "path": "train.cbf"}]}
    runs = [
        train(job, tmp_path / f"run-{k}", ranks=ranks, settings=data | {"data.window": 8})
        for k, (data, ranks) in enumerate([({}, None), ({}, 3), (converted, 2)])
    ]
    assert len({run.digest for run in runs}) == 1
