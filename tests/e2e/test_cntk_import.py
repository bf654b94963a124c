"""CNTK v2 models through the program: published ones, and files that are odd or damaged."""

import json

import numpy as np
import pytest

import cntk_files as cntk
import jobs
from cntk_files import SEQUENCE, block, function, given, model, parameter
from exported import assert_agree, export
from program import ROOT, SHARED, evaluate, lockstep, predict, train

PUBLISHED = SHARED / "data" / "cntk-models"
ANSWERS = json.loads((ROOT / "tests" / "graphs" / "cntk" / "published.json").read_text())
needs_published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason=f"{PUBLISHED} is absent")


def waves(shape):
    return np.abs(np.sin(np.arange(np.prod(shape)) * 0.37)).reshape(shape).astype(np.float32)


def read_iris(name):
    """Each is [samples, one step, values]."""
    columns = {"NumFeatures": [], "species": []}
    for line in (PUBLISHED / name).read_text().splitlines():
        for stream, *values in map(str.split, line.split("|")[1:]):
            columns[stream].append([list(map(float, values))])
    return [np.float32(column) for column in columns.values()]


@needs_published
@pytest.mark.parametrize("name", ANSWERS)
def test_published_models_give_cntks_values(name, tmp_path):
    inputs = {key: waves(shape) for key, shape in ANSWERS[name]["inputs"].items()}
    outputs = predict(PUBLISHED / f"{name}.model", tmp_path, inputs)
    for got, want in zip(outputs, ANSWERS[name]["outputs"], strict=True):
        np.testing.assert_allclose(got.ravel()[-40:], want, 1e-5, 1e-6 * max(1, *np.abs(want)))


@needs_published
@pytest.mark.parametrize(("name", "right", "count"), [("train", 108, 130), ("valid", 17, 20)])
def test_iris_scores_as_cntk_logged(name, right, count, tmp_path):
    features, species = read_iris(f"iris_{name}.ctf")
    (shares,) = predict(PUBLISHED / "iris_dense.model", tmp_path, {"NumFeatures": features})
    assert (np.sum(shares.argmax(-1) == species.argmax(-1)), len(shares)) == (right, count)


@needs_published
def test_digits_are_read(tmp_path):
    files = [(PUBLISHED / f"digit_{digit}.bmp").read_bytes()[-28 * 28 :] for digit in (4, 9)]
    images = np.float32([list(pixels) for pixels in files]).reshape(2, 1, 28, 28)[:, :, ::-1]
    (shares,) = predict(PUBLISHED / "mnist_conv.model", tmp_path, {"input": images})
    assert shares.argmax(-1).tolist() == [4, 9]


def retraining(folder, name, inputs, sources, **changes):
    job = {
        "device": "cpu",
        "inputs": inputs,
        "data": {"train": sources, "test": sources},
        "model": {"file": str(PUBLISHED / name)},
        "learner": {"type": "adam", "rate": 0.01},
        "distributed": {"workers": 2},
    }
    return jobs.save(folder, job | changes)


def check_export(run, inputs):
    (want,) = predict(run.folder, run.folder / "predicted", inputs)
    (got,) = export(run.folder, run.folder / "model.onnx").run(None, inputs)
    assert_agree(got, want)


@needs_published
def test_iris_retrains(tmp_path):
    job = retraining(
        tmp_path,
        "iris_dense.model",
        {
            "NumFeatures": {"shape": 4, "sequence": True},
            "species": {"classes": 3, "sequence": True},
        },
        [{"format": "ctf", "path": str(PUBLISHED / "iris_train.ctf")}],
        loss={"op": "cross_entropy", "in": ["output_0", "species"]},
        metric={"op": "classification_error", "in": ["output_0", "species"]},
        training={"minibatch": 26, "epochs": 30},
    )
    assert evaluate(job, PUBLISHED / "iris_dense.model")["metric"] == pytest.approx(22 / 130)
    run = train(job, tmp_path / "run")
    assert run.summary["test"]["metric"] <= 6 / 130
    check_export(run, {"NumFeatures": read_iris("iris_valid.ctf")[0]})


@needs_published
def test_the_lstm_retrains_alike_on_any_ranks(tmp_path):
    """It learns to give a sale of two steps before the last."""
    random = np.random.default_rng(0)
    arrays = {
        "Item": np.eye(10, dtype=np.float32)[random.integers(10, size=(32, 4))],
        "Sale": random.normal(9, 14, (32, 4, 30)).astype(np.float32),
    }
    sources = jobs.npy_sources(tmp_path, "train", arrays | {"next": arrays["Sale"][:, 1, :1] / 14})
    inputs = {name: {"shape": x.shape[2], "sequence": True} for name, x in arrays.items()}
    job = retraining(
        tmp_path,
        "daily_sales_lstm.model",
        inputs | {"next": {"shape": 1}},
        sources,
        loss={"op": "squared_error", "in": ["output_0", "next"]},
        training={"minibatch": 16, "epochs": 20},
    )
    run = train(job, tmp_path / "run")
    assert run.summary["test"]["loss"] < 0.1 * run.metrics[0]["loss"]
    assert train(job, tmp_path / "two", ranks=2).digest == run.digest
    check_export(run, arrays)


X, WEIGHT = given("x", (2,)), np.float32([[1, 2, 3], [4, 5, 6]])
PRODUCT = function("y", "Times", "w", "x", outputRank=1)
SOUND = model([X, parameter("w", WEIGHT)], [PRODUCT])
HOLLOW = model([X, parameter("w", cntk.array((2, 3), b""))], [PRODUCT])


def nested_blocks(depth):
    inner = [function("b0", "Tanh", "p0")]
    blocks = [block(f"b{i + 1}", f"b{i}", {f"p{i}": f"p{i + 1}"}) for i in range(depth)]
    placeholders = [given(f"p{i}", (2,), kind=4 * (i < depth)) for i in range(depth + 1)]
    return model(placeholders, inner + blocks)


def chain(length):
    links = [function(f"f{i + 1}", "Tanh", f"f{i}_Output_0") for i in range(length - 1)]
    return model([X], [function("f0", "Tanh", "x"), *links])


def tanh(x, times):
    for _ in range(times):
        x = np.tanh(x)
    return x


@pytest.mark.parametrize(
    ("content", "formula"),
    [
        pytest.param(cntk.large(HOLLOW, WEIGHT), lambda x: x @ WEIGHT, id="large form"),
        pytest.param(nested_blocks(100), np.tanh, id="nested blocks"),
        pytest.param(chain(3000), lambda x: tanh(x, 3000), id="long chain"),
    ],
)
def test_odd_files_load(content, formula, tmp_path):
    (tmp_path / "m").write_bytes(content)
    x = np.array([[0.5, -1]])
    (y,) = predict(tmp_path / "m", tmp_path, {"0": np.float32(x)})
    np.testing.assert_allclose(y, formula(x), 1e-4)


def nested_vectors(depth):
    encoded = b""
    for _ in range(depth):
        encoded = cntk.field(11, cntk.field(1, encoded))
    return cntk.dictionary({"inputs": cntk.Raw(encoded)})


STEPS, AHEAD = given("x", (2,), SEQUENCE), given("b_Output_0", (2,), SEQUENCE, kind=4)
UNSUPPORTED = [
    function("a", 90, "x"),
    function("b", 93, "a_Output_0"),
    function("c", 90, "b_Output_0"),
    function("d", 500, "c_Output_0"),
    function("e", 33, "x", "d_Output_0", sharing=[False]),
    {"uid": "f", "type": "UserDefinedFunction", "inputs": ["e_Output_0"]},
]
BAD_FILES = {
    "CNTK v1 model": "BCN\0BVersion\0".encode("utf-16-le") + bytes(8),
    "truncated or damaged": SOUND[:-5],
    "holds no model": cntk.dictionary({"root": "y"}),
    "state of CNTK's learners": cntk.dictionary({"Learners": []}),
    "header claims more": cntk.large(HOLLOW)[:-1],
    "an array [2, 3] has 8 bytes": cntk.large(HOLLOW, WEIGHT[0, :2]),
    "an array [1000000000, 1000000000] has 4 bytes": model(
        [X, parameter("w", cntk.array((10**9, 10**9), bytes(4)))], [PRODUCT]
    ),
    "no memory can hold": model([given("x", (2**40, 2**40))], [function("y", "Tanh", "x")]),
    "nest more than 8 deep": nested_vectors(5000),
    "far more than its own size": cntk.dictionary({"a": cntk.Raw(cntk.field(11, b"\n\0" * 2**22))}),
    "more than 64 entries": cntk.dictionary({str(key): 0 for key in range(65)}),
    "nest in a circle": model([X], [block("b", "b", {})]),
    "more than 128 deep": nested_blocks(300),
    "cycle that has no PastValue": model([X], [function("a", "Plus", "x", "a_Output_0")]),
    "a cycle with no delay": model(
        [STEPS, AHEAD, parameter("zero", np.zeros(()))],
        [
            function("a", "Plus", "x", "b_Output_0"),
            function("d", "PastValue", "a_Output_0", "zero", offset=1),
            function("b", "Plus", "a_Output_0", "d_Output_0"),
        ],
    ),
    "uses the variable 'z'": model([X], [function("y", "Tanh", "z")]),
    "'y' (Times): ": model([X, parameter("w", WEIGHT.T)], [PRODUCT]),
    "not supported: LatticeSequenceWithSoftmax, CustomProxyOp, op code 500, Convolution without "
    "sharing, user-defined functions": model([X], UNSUPPORTED),
}


@pytest.mark.parametrize("says", BAD_FILES)
def test_bad_files_are_refused(says, tmp_path):
    (path := tmp_path / "m").write_bytes(BAD_FILES[says])
    np.save(tmp_path / "x.npy", np.zeros((1, 2), np.float32))
    message = lockstep("predict", path, "--input", f"x={tmp_path}/x.npy", "--out", tmp_path).error()
    assert f"{path}: " in message
    assert says in message
