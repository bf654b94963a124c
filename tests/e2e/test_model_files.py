"""A damaged or unsuitable model file is refused, with status 2."""

import json
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import jobs
from program import PROGRAM, evaluate, lockstep, train


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return jobs.classifier(tmp_path_factory.mktemp("job"), jobs.CONVNET)


@pytest.fixture(scope="module")
def run(job):
    return train(job, job.parent / "run")


def split(content):
    (size,) = struct.unpack_from("<Q", content)
    return json.loads(content[8 : 8 + size]), content[8 + size :]


def joined(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def in_header(change):
    def damage(content):
        header, data = split(content)
        change(header)
        return joined(header, data)

    return damage


def in_bias(**fields):
    return in_header(lambda header: header["scores.bias"].update(fields))


def in_metadata(key, change):
    def change_entry(header):
        header["__metadata__"][key] = change(header["__metadata__"][key])

    return in_header(change_entry)


def in_graph(old, new):
    def replace(graph):
        assert old in graph
        return graph.replace(old, new, 1)

    return in_metadata("lockstep.graph", replace)


DAMAGES = {
    "empty": lambda content: b"",
    "text": lambda content: b"version https://git-lfs.github.com/spec/v1\n",
    "cut-in-size": lambda content: content[:5],
    "cut-in-header": lambda content: content[:100],
    "cut-in-data": lambda content: content[:-1],
    "huge-header-size": lambda content: b"\xff" * 8 + content[8:],
    "header-not-json": lambda content: content[:8] + b"x" + content[9:],
    "header-a-list": lambda content: joined([], b""),
    "no-metadata": in_header(lambda header: header.pop("__metadata__")),
    "missing-tensor": in_header(lambda header: header.pop("scores.bias")),
    "offsets-past-the-end": in_bias(data_offsets=[2**40, 2**40 + 16]),
    "offsets-reversed": in_bias(data_offsets=[16, 0]),
    "offsets-negative": in_bias(data_offsets=[-16, 0]),
    "shape-of-other-size": in_bias(shape=[5]),
    "shape-of-same-size": in_bias(shape=[2, 2]),
    "shape-negative": in_bias(shape=[-2, -2]),
    "shape-overflows": in_bias(shape=[2**62 + 1, 4]),
    "shape-of-many-axes": in_bias(shape=[1] * 100 + [4]),
    "unknown-type": in_bias(dtype="F31"),
    "integer-type": in_bias(dtype="I32"),
    "newer-version": in_metadata("lockstep.model", lambda version: "999"),
    "graph-cut": in_metadata("lockstep.graph", lambda graph: graph[: len(graph) // 2]),
    "graph-empty": in_metadata("lockstep.graph", lambda graph: "{}"),
    "graph-nested": in_metadata("lockstep.graph", lambda graph: "[" * 100_000),
    "unknown-op": in_graph('"max_pool"', '"mux_pool"'),
    "unknown-attribute": in_graph('"window"', '"widow"'),
}


@pytest.mark.parametrize(("damage", "ranks"), [*((name, None) for name in DAMAGES), ("empty", 3)])
def test_damaged(job, run, tmp_path, damage, ranks):
    path = tmp_path / "damaged.safetensors"
    path.write_bytes(DAMAGES[damage](run.model.read_bytes()))
    assert str(path) in lockstep("eval", job, "--model", path, ranks=ranks).error()


def test_a_file_that_safetensors_rewrote_is_read(job, run, tmp_path):
    """So the refusals above are for the damage, and not for another writer's layout."""
    metadata = split(run.model.read_bytes())[0]["__metadata__"]
    path = tmp_path / "rewritten.safetensors"
    safetensors.numpy.save_file(run.tensors, path, metadata)
    assert evaluate(job, path) == run.summary["test"]

    blank = {name: np.zeros_like(run.tensors[name]) for name in ("scores.weight", "scores.bias")}
    safetensors.numpy.save_file(run.tensors | blank, path, metadata)
    assert evaluate(job, path)["loss"] == pytest.approx(np.log(jobs.CLASSES))


@pytest.mark.parametrize("name", ["nowhere.safetensors", "."])
def test_missing(job, tmp_path, name):
    assert str(tmp_path) in lockstep("eval", job, "--model", tmp_path / name).error()


def test_a_model_for_other_inputs(run, tmp_path):
    arrays = jobs.samples(8, shape=(2, 12, 12))
    other = jobs.classifier(tmp_path, jobs.CONVNET, arrays, arrays)
    assert "image" in lockstep("eval", other, "--model", run.model).error()


def graph_file(*nodes, tensors=None, data=b""):
    """Each node is (op, inputs, attributes), and perhaps its target. The last is the output."""
    listed = [("input", [], {"shape": [2], "sequence": True}), *nodes]
    keys = ("op", "in", "attributes", "target")
    listed = [dict(zip(keys, node, strict=False), name=f"n{i}") for i, node in enumerate(listed)]
    graph = {"seed": 0, "precision": "float32", "nodes": listed, "outputs": [len(nodes)]}
    metadata = {"lockstep.model": "1", "lockstep.graph": json.dumps(graph)}
    return joined({"__metadata__": metadata} | (tensors or {}), data)


HUGE = 2**40
KILOBYTE = {"dtype": "F32", "shape": [256], "data_offsets": [0, 1024]}
HOSTILE = {
    "a cycle with no delay": graph_file(("placeholder", [0], {}, 2), ("relu", [1], {})),
    "runs through": graph_file(
        *[("placeholder", [0], {}, 0)] * 20000, ("placeholder", [0], {}, 20001)
    ),
    "before it is defined": graph_file(("relu", [1], {})),
    "'n1' is missing": graph_file(("parameter", [], {"shape": [HUGE]})),
    "lacks its parameters": graph_file(("dense", [0], {"units": HUGE})),
    "memory": graph_file(("tile", [0], {"copies": HUGE})),
    "overlap": graph_file(tensors={f"t{i}": KILOBYTE for i in range(9)}, data=bytes(1024)),
    "too many": struct.pack("<Q", 2**24 + 7) + b'{"a":[' + b"0," * 2**23 + b"]}",
}


@pytest.mark.parametrize("says", HOSTILE)
def test_cyclic_and_oversized(tmp_path, says):
    (tmp_path / "model").write_bytes(HOSTILE[says])
    np.save(tmp_path / "x.npy", np.ones((1, 1, 2)))
    options = ["--input", f"0={tmp_path}/x.npy", "--out", tmp_path]
    assert says in lockstep("predict", tmp_path / "model", *options).error()


def test_a_file_larger_than_memory_is_judged_by_its_start(run, tmp_path):
    path = tmp_path / "sparse"
    for start, says in [(b"", "not a model"), (struct.pack("<Q", 2**39) + b"{", "does not fit")]:
        path.write_bytes(start)
        os.truncate(path, HUGE)
        assert says in lockstep("inspect", path).error()
    path.unlink()
    assert "not a model" in lockstep("inspect", "/dev/zero").error()
    piped = lockstep("inspect", "/dev/stdin", wrapper=["sh", "-c", 'cat "$0" | "$@"', run.model])
    assert "scores" in piped.expect(0).stdout


def test_loading_runs_no_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "old.pt").write_bytes(pickle.dumps(Marker(), protocol=2))
    with zipfile.ZipFile(tmp_path / "new.pt", "w") as archive:
        archive.write(tmp_path / "old.pt", "archive/data.pkl")
    for name in ("old.pt", "new.pt"):
        assert "pickle" in lockstep("inspect", tmp_path / name).error()
    assert not (tmp_path / "ran").exists()

    # A plug-in beside the model is not loaded for its op's name, nor for its own.
    (tmp_path / "huber.so").symlink_to(PROGRAM.with_name("huber_plugin.so"))
    for op in ("huber", "./huber.so"):
        (tmp_path / "model").write_bytes(graph_file((op, [0, 0], {})))
        assert f"unknown op '{op}'" in lockstep("inspect", "model", cwd=tmp_path).error()
