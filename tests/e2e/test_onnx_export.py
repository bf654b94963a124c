"""Trained models, exported, pass ONNX's checker and predict the same in ONNX Runtime.

graphs/test_export.py has every op. With LOCKSTEP_FULL_TRAINING set, the shared jobs run to their
ends, and not for a few steps.
"""

import gzip
import os
from pathlib import Path

import numpy as np
import onnx.helper
import onnx.numpy_helper
import pytest

import jobs
from exported import assert_agree, export
from program import SHARED, evaluate, lockstep, predict, train

STEPS = None if os.environ.get("LOCKSTEP_FULL_TRAINING") else 3
MOST = None if STEPS is None else 64  # of the test data's sequences


def ops_of(path):
    return {node.op_type for node in onnx.load(str(path)).graph.node}


def trained(name, folder):
    job = SHARED / "jobs" / f"{name}.yaml"
    if not job.exists():
        pytest.skip(f"there is no {job}")
    settings = {"training.steps": STEPS, "data.test": None} if STEPS else {}
    return job, train(job, folder / "run", settings=settings, timeout=1800)


@pytest.mark.parametrize("name", ["fashion-mlp", "fashion-convnet"])
def test_fashion_mnist(name, tmp_path):
    job, run = trained(name, tmp_path)
    root = Path(jobs.load(job)["data"]["root"])
    pixels = gzip.decompress((root / "t10k-images-idx3-ubyte.gz").read_bytes())
    session = export(run.folder, tmp_path / "model.onnx")
    (port,) = session.get_inputs()
    assert (port.name, port.shape[0]) == ("image", "batch")
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, *port.shape[1:])[:MOST]
    (want,) = predict(run.folder, tmp_path, {"image": images})
    for count in (1, len(images)):
        (got,) = session.run(["scores"], {"image": images[:count].astype(np.float32)})
        assert_agree(got, want[:count])
    assert np.array_equal(got.argmax(-1), want.argmax(-1))


def test_atis(tmp_path):
    job, run = trained("atis-lstm", tmp_path)
    outputs = ["--output=word", "--output=scores"]
    lockstep("predict", run.folder, "--job", job, *outputs, "--out", tmp_path).expect(0)
    words, want, lengths = (
        np.load(tmp_path / f"{name}.npy", "r")[:MOST]
        for name in ("output_0", "output_1", "lengths_1")
    )
    plain = export(run.folder, tmp_path / "plain.onnx")
    assert "LSTM" in ops_of(tmp_path / "plain.onnx")
    for row, length in enumerate(lengths[:20]):
        (got,) = plain.run(None, {"word": words[row : row + 1, :length]})
        assert_agree(got[0], want[row, :length])
    ragged = export(run.folder, tmp_path / "ragged.onnx", "--lengths", "--indices")
    (got,) = ragged.run(None, {"word": words.argmax(-1), "lengths": lengths})
    assert_agree(got, want)
    assert np.array_equal(got.argmax(-1), want.argmax(-1))


@pytest.fixture(scope="module")
def convnet(tmp_path_factory):
    layers = [*jobs.CONVNET, {"op": "random_normal_like"}, {"op": "random_uniform_like"}]
    layers += [{"op": "add", "in": ["random_normal_like_9", "random_uniform_like_10"]}]
    job = jobs.classifier(
        tmp_path_factory.mktemp("job"), layers, training={"minibatch": 24, "steps": 2}
    )
    return train(job, job.parent / "run")


@pytest.mark.parametrize("options", [[], ["--external-data"]])
def test_an_export_comes_back_with_its_names(convnet, tmp_path, options):
    path, images = tmp_path / "model.onnx", jobs.samples(5)["image"]
    session = export(convnet.model, path, "--output=scores", *options)
    assert ops_of(path) >= {"Conv", "BatchNormalization", "MaxPool"}
    assert path.with_suffix(".onnx.data").exists() == bool(options)
    names = ["--output=scores", "--output=conv_4"]
    want = predict(convnet.model, tmp_path, {"image": images}, *names)
    assert_agree(session.run(None, {"image": images})[0], want[0])
    for got, wanted in zip(predict(path, tmp_path, {"image": images}, *names), want, strict=True):
        assert_agree(got, wanted)
    scores = evaluate(convnet.folder / "job.yaml", path)
    assert scores == pytest.approx(convnet.summary["test"], 1e-5)
    lockstep("convert", path, tmp_path / "back.safetensors", "--weights", convnet.model).expect(0)


def test_all_ops_without_an_export_are_named_at_once(convnet, tmp_path):
    message = lockstep("convert", convnet.model, tmp_path / "model.onnx").error()
    assert "random_normal_like (as 'random_normal_like_9'), random_uniform_like" in message
    assert not list(tmp_path.iterdir())


def test_a_fixed_batch_is_freed_and_a_job_stops_at_its_cut(tmp_path):
    make, real = onnx.helper, onnx.TensorProto.FLOAT
    weight = np.random.default_rng(0).normal(size=(200, jobs.CLASSES)).astype(np.float32)
    nodes = [
        make.make_node("Flatten", ["x"], ["flat"]),
        make.make_node("MatMul", ["flat", "w"], ["scores"]),
        make.make_node("Unheard", ["scores"], ["y"]),
    ]
    ends = [
        [make.make_tensor_value_info(*end)]
        for end in [("x", real, [1, 2, 10, 10]), ("y", real, [1, 4])]
    ]
    graph = make.make_graph(nodes, "fixed", *ends, [onnx.numpy_helper.from_array(weight, "w")])
    onnx.save(make.make_model(graph), str(tmp_path / "fixed.onnx"))
    images = jobs.samples(5)["image"]
    want = images.reshape(5, -1) @ weight

    def run(*options, count):
        session = export(
            tmp_path / "fixed.onnx", tmp_path / "out.onnx", "--output=scores", *options
        )
        assert_agree(session.run(None, {"x": images[:count]})[0], want[:count])

    run(count=1)
    run("--shape=x=-1,2,10,10", count=5)
    model = {"file": "fixed.onnx", "bind": {"x": "image"}}
    job = jobs.classifier(tmp_path, model=model, training={"minibatch": 24, "steps": 0})
    assert_agree(predict(train(job, tmp_path / "run").model, tmp_path, {"image": images})[0], want)
