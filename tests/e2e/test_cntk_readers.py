"""CNTK's own test files for ctf and cbf give the values that CNTK expects."""

import numpy as np
import pytest

import jobs
from program import SHARED, read
from tables import refusal

FOLDER = SHARED / "data" / "cntk" / "reader"
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason=f"{FOLDER} is absent")

# The streams' widths, negative for sparse ones.
STREAMS = {
    "Simple_dense": {"F": 2, "L": 2},
    "10x10_dense": {"F0": 5},
    "10x10_sparse": {"F0": -100},
    "50x20_jagged_sequences_dense": {"F0": 3},
    "3x5_MI_sparse": {"F0": -2, "F1": -20, "F2": -200},
    "empty_samples": {"F0": 10, "F1": -10},
    "ref_data_with_escape_sequences": {"F0": -100, "F1": 3},
    "missing_trailing_newline": {"features": 1},
    "contains_blank_lines": {"features": 1},
}
CBF = ["10x10_dense", "10x10_sparse", "50x20_jagged_sequences_dense"]


def job_for(folder, streams, source, precision="float32"):
    inputs = {
        name: {"shape": [abs(width)], "sparse": width < 0, "sequence": name}
        for name, width in streams.items()
    }
    return jobs.save(folder, {"precision": precision, "inputs": inputs, "data": {"train": source}})


def packed(sequences):
    """CNTK's order: by time, with each sequence in the first row that has room for it."""
    width, rows = max(map(len, sequences)), []
    for sequence in sequences:
        row = next((row for row in rows if len(row) + len(sequence) <= width), None)
        if row is None:
            rows.append(row := [])
        row += sequence
    return [row[step] for step in range(width) for row in rows if step < len(row)]


def expect_control(sequences, name, precision):
    """What is too large for float32 becomes infinite, which `read` prints as null."""
    size = 250 if name == "Simple_dense" else len(sequences)
    got = [
        value
        for first in range(0, len(sequences), size)
        for stream in STREAMS[name]
        for sample in packed([sequence[stream] for sequence in sequences[first : first + size]])
        for value in sample
    ]
    control = FOLDER / "expected" / f"{name.removeprefix('contains_')}.txt"
    want, limits = np.array(control.read_text().split(), float), np.finfo(precision)
    want[abs(want) > limits.max] = np.nan
    np.testing.assert_allclose(
        np.array(got, float), want, rtol=1e-5, atol=limits.smallest_subnormal
    )


@pytest.mark.parametrize("name", STREAMS)
def test_ctf(tmp_path, name):
    source = {"format": "ctf", "path": str(FOLDER / "ctf" / f"{name}.txt")}
    precision = "float64" if name in CBF[1:] else "float32"
    expect_control(read(job_for(tmp_path, STREAMS[name], source, precision)), name, precision)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("name", CBF)
def test_cbf(tmp_path, name, precision):
    path = str(FOLDER / "cbf" / f"{name}.bin")
    source = {"format": "cbf", "path": path, "fields": {"F0": "features"}}
    expect_control(read(job_for(tmp_path, STREAMS[name], source, precision)), name, precision)


def test_a_stream_twice_on_a_line_fails(tmp_path):
    source = {"format": "ctf", "path": str(FOLDER / "ctf" / "duplicate_inputs.txt")}
    error = refusal("read", job_for(tmp_path, {"F1": 1, "F2": 1}, source))
    assert "duplicate_inputs.txt:1: the stream 'F2' comes twice" in error
