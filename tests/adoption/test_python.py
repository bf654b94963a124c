"""The Python package, in one process. NumPy is the reference."""

import copy
import ctypes
import gc
import os
import signal
import subprocess
import threading
import weakref

import numpy as np
import pytest

import lockstep as lk
from lockstep import _structs, ops
from program import ROOT

JOB = ROOT / "examples" / "three_ways" / "job.yaml"
SGD = {"type": "sgd", "rate": 0.1}
A = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4) / 8


def line(**options):
    """A graph for y = w x, with w at 0."""
    graph = lk.Graph(**options)
    x, y = graph.input("x", [1]), graph.input("y", [1])
    output = graph.parameter("w", [1], init=0) * x
    return graph, output, ops.reduce_sum((output - y) ** 2)


POINTS = {"x": np.ones((8, 1)), "y": np.full((8, 1), 3.0)}


def session_of(output, loss, **options):
    options = {"learner": SGD, "training": {"minibatch": 4, "epochs": 3}} | options
    return lk.Session(output, loss, **options)


def test_the_structs_are_laid_out_as_in_c(tmp_path):
    checks = ["#include <lockstep/lockstep.h>"]
    for struct in ctypes.Structure.__subclasses__():
        if struct.__module__ == _structs.__name__:
            name = struct.__name__
            facts = [f"sizeof({name}) == {ctypes.sizeof(struct)}"]
            for field, _ in struct._fields_:
                place = getattr(struct, field)
                facts.append(f"offsetof({name}, {field}) == {place.offset}")
                facts.append(f"sizeof((({name} *)0)->{field}) == {place.size}")
            checks += [f'_Static_assert({fact}, "");' for fact in facts]
    assert len(checks) > 50
    (tmp_path / "layout.c").write_text("\n".join(checks))
    subprocess.run(["cc", "-fsyntax-only", f"-I{ROOT}/include", tmp_path / "layout.c"], check=True)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (2 - x) * x / 3 + 1 / x,
        lambda x: abs(-x) ** 2 - 2**x,
        lambda x: np.float32(2) * x + A[0],
        lambda x: A[0] - x,
        lambda x: x @ A[0].T,
        lambda x: A[0].T @ x,
        lambda x: x > 1,
        lambda x: x <= 1,
        lambda x: x[1],
        lambda x: x[-1, 2],
        lambda x: x[1:, ::-2],
        lambda x: x[:, 1:2],
    ],
)
def test_operators_are_numpys(formula):
    x = lk.Graph().input("x", [3, 4])
    result, expected = lk.Executor(formula(x))({x: A}), np.stack([formula(each) for each in A])
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, 1e-5, 1e-6)


def test_every_op_has_a_function_that_the_library_accepts():
    page = (ROOT / "docs" / "ops.md").read_text().splitlines()
    names = {each[3:] for each in page if each.startswith("## ")}
    assert {name for name in names if not hasattr(ops, name)} == {
        *("input", "parameter", "placeholder", "block")
    }
    graph = lk.Graph()
    x = graph.input("x", [3, 4])
    joined = ops.concat(x, x, ops.clip(x, -np.inf, 1), axis=np.int64(0), name="größe")
    assert (joined.shape, joined.name, graph["größe"]) == ((9, 4), "größe", joined)
    assert ops.random_normal(graph, shape=(2,)).shape == (2,)
    assert lk.Executor(ops.constant(graph, value=-np.inf))() == -np.inf


def test_arrays_are_shared_and_kept_alive():
    array = A.copy()
    part, watched = lk.Value(array)[1:], weakref.ref(array)
    array *= 2
    del array
    np.testing.assert_array_equal(part.numpy(), 2 * A[1:])
    del part
    assert watched() is None


@pytest.mark.parametrize(
    "data",
    [A[::-1, :, ::2], A.astype(">f4"), A.astype(np.float16), (8 * A).astype(np.uint8), A.tolist()],
)
def test_other_arrays_are_converted(data):
    x = lk.Graph().input("x", np.shape(data)[1:])
    np.testing.assert_array_equal(lk.Executor(x + 0)({"x": data}), data)


def test_sequences_classes_and_sparse_rows():
    graph = lk.Graph()
    words, rows = (
        graph.input("words", classes=3, sequence=True),
        graph.input("rows", [3], sparse=True),
    )
    counts = lk.recurrence(words * 1, lambda x, before, _: (x + before[0], [x + before[0]]), [3])
    run = lk.Executor([counts, ops.sequence_last(counts) + rows])
    sparse = lk.Value.sparse([0, 1, 1], [2], [10.0], 3)
    steps, last = run({words: [[0, 2, 0], [1]], rows: sparse})
    assert [each.tolist() for each in steps] == [[[1, 0, 0], [1, 0, 1], [2, 0, 1]], [[0, 1, 0]]]
    assert last.tolist() == [[2, 0, 11], [0, 1, 0]]
    assert run({words: np.array([[0, 0], [1, 2]])})[1].tolist() == [[2, 0, 10], [0, 1, 1]]


def test_gradients_both_ways():
    graph = lk.Graph()
    x, w = graph.input("x", [3, 4]), graph.parameter("w", [4], init=2)
    np.testing.assert_allclose(lk.Executor(lk.gradients(w * x, w))({x: A})[0], A.sum((0, 1)))
    executor = lk.Executor(w * x, wrt=[x, w])
    executor({x: A})
    dx, dw = executor.backward(A)
    np.testing.assert_allclose(dx, 2 * A)
    np.testing.assert_allclose(dw, (A * A).sum((0, 1)))


def test_models_are_saved_loaded_and_cloned(tmp_path):
    graph, output, _ = line()
    graph["w"].write([5])
    lk.save(output, tmp_path / "model")
    lk.save_weights(output, tmp_path / "weights")
    for source in (tmp_path / "model", (tmp_path / "model").read_bytes()):
        model = lk.Graph.load(source)
        assert lk.Executor(model.outputs[0])({model.inputs[0]: [[2]]}) == 10
    for take, name in ((lk.restore, "model"), (lk.load_weights, "weights")):
        other, other_output, _ = line()
        take(other_output, tmp_path / name)
        assert other["w"].read() == 5
    (twice,) = lk.clone(output, {graph["x"]: output})
    assert lk.Executor(lk.block(twice, [graph["x"]]))({"x": [[2]]}) == 50
    assert "multiply" in lk.describe(output)
    assert "multiply" in lk.inspect(tmp_path / "model")


@pytest.mark.parametrize(
    ("mistake", "kind", "says"),
    [
        (lambda x: x @ x, lk.ShapeError, r"\[3, 4\]"),
        (lambda x: lk.apply("dens", x), lk.ArgumentError, "dense"),
        (lambda x: ops.dense(x, units=0), lk.ArgumentError, "'units' of dense is 0"),
        (lambda x: ops.dense(x, unit=1), TypeError, "unit"),
        (lambda x: x + lk.Graph().input("y", [1]), lk.ArgumentError, "graph"),
        (lambda x: x + "1", lk.ShapeError, "array of numbers"),
        (lambda x: x[3], IndexError, "range"),
        (lambda x: x[1:1], IndexError, "selects nothing"),
        (bool, TypeError, "no truth"),
        (lambda x: x.graph["x\0y"], lk.ArgumentError, "null character"),
        (lambda x: lk.Executor(x)({x: A[:, 0]}), lk.ShapeError, "'x' takes samples"),
        (lambda x: lk.Executor([]), lk.ArgumentError, None),
        (lambda x: x.graph.parameter("w", [2, 3]).write(np.ones((3, 2))), lk.ShapeError, "'w' is"),
        (lambda x: copy.deepcopy(x.graph), TypeError, "cannot be copied"),
        (lambda _: lk.Value.one_hot([0.5], 2), lk.ShapeError, "whole numbers"),
        (lambda _: lk.Value.one_hot([2], 2), lk.ShapeError, "index 2"),
        (lambda _: lk.Value.sparse([0, 9], [0], [1.0], 2), lk.ShapeError, "do not fit"),
        (lambda _: lk.Value(A).set_sequences([1, 1], [True]), lk.ShapeError, "as many starts"),
        (lambda _: lk.Graph.load(b"no model"), lk.DataError, None),
        (lambda x: lk.save(x, JOB / "model"), OSError, "job.yaml"),
        (lambda _: lk.Job(JOB, {"learner.rat": 1}), lk.ArgumentError, "rate"),
    ],
)
def test_mistakes_raise(mistake, kind, says):
    with pytest.raises(kind, match=says):
        mistake(lk.Graph().input("x", [3, 4]))


def test_closing_a_graph_closes_what_borrows_it():
    graph, output, loss = line()
    trainer = lk.Trainer(loss, learner=SGD)
    graph.close()
    for use in (trainer.store, lambda: output + 1):
        with pytest.raises(lk.ArgumentError, match="is closed"):
            use()


def test_a_session_that_its_callback_refers_to_is_collected():
    def make():
        session = session_of(*line()[1:])
        session.add_callback(lambda _: session.finish())
        return weakref.ref(session)

    watched = make()
    gc.collect()
    assert watched() is None


def test_a_trainer_steps_resumes_and_is_evaluated(tmp_path):
    graph, _, loss = line()
    first, second = (lk.Trainer(loss, loss * 2, learner=SGD) for _ in range(2))
    report = first.step(POINTS)
    assert (report.step, report.samples, report.loss, report.metrics) == (1, 8, 9, (18,))
    first.save(tmp_path)
    second.restore(tmp_path)
    assert second.position == (1, 0, 8)
    second.set_rate(0.5)  # which leads straight to the minimum
    second.step(POINTS)
    second.store()
    assert graph["w"].read() == pytest.approx(3)
    assert lk.Evaluator(loss).step(POINTS).loss == pytest.approx(0, abs=1e-10)
    with pytest.raises(lk.NonFiniteError):
        first.step(POINTS | {"y": np.full((8, 1), np.nan)})


def test_a_rule_in_python_is_the_built_in_momentum():
    def momentum(update):
        (velocity,) = update.states
        velocity[...] = 0.9 * velocity + update.gradient
        update.weights -= update.rate * velocity

    weights = []
    for own in (
        {"type": "momentum", "momentum": 0.9},
        {"type": "custom", "name": "m", "states": 1},
    ):
        graph, output, loss = line()
        session = session_of(output, loss, learner=own | {"rate": 0.1})
        if "name" in own:
            session.set_rule("m", momentum)
        session.set_data("train", POINTS)
        session.run()
        weights.append(graph["w"].read())
    assert weights[0] > 1
    assert weights[1] == pytest.approx(weights[0])


def test_a_function_computes_and_passes_gradients():
    power = lk.register_function(
        "scaled_power",
        lambda x, w, n: w * x**n,
        lambda dy, y, x, w, n: (dy * n * y / x, dy * x**n),
        inputs=2,
        attributes={"n": 2},
    )
    totals = lk.register_function(
        "totals",
        lambda x, lengths: np.repeat(lengths, lengths)[:, None] * x.sum(1, keepdims=True),
        shape=lambda _: [1],
        needs_sequences=True,
    )
    graph = lk.Graph()
    x, w = graph.input("x", [4], sequence=True), graph.parameter("w", [4], init=2)
    y = power(x, w, n=3)
    results = lk.Executor([y, *lk.gradients(y, [x, w]), totals(x)])({x: A})
    wanted = [2 * A**3, 6 * A**2, (A**3).sum((0, 1)), 3 * A.sum(2, keepdims=True)]
    for result, expected in zip(results, wanted, strict=True):
        np.testing.assert_allclose(result, expected, 1e-5)
    with pytest.raises(lk.ShapeError, match=r"result is \[6\], but must be \[6, 4\]"):
        lk.Executor(lk.register_function("flat", lambda x: x.sum(1))(x))({x: A})


def test_sources_are_joined(tmp_path):
    graph = lk.Graph()
    steps, label = graph.input("steps", [1], sequence=True), graph.input("label", classes=4)
    given, stored = graph.input("given", []), graph.input("stored", [])
    np.save(tmp_path / "stored.npy", np.arange(4.0) + 20)
    data = lk.Data([steps, label, given, stored])
    data.add_callback(
        [steps, label],
        4,
        lambda request: (np.full((request.index + 1, 1), request.epoch), request.index),
        length=lambda index, _: index + 1,
    )
    data.add_arrays({given: np.arange(4.0) + 10})
    data.add_source(format="npy", path=tmp_path / "stored.npy", input="stored").open()
    minibatch = data.read(0, 4, epoch=7)
    order = minibatch[label].numpy().argmax(1)
    assert sorted(order) == [0, 1, 2, 3]
    assert [each.tolist() for each in minibatch[steps].sequences()] == [
        [[7]] * (n + 1) for n in order
    ]
    np.testing.assert_array_equal(minibatch[given].numpy(), order + 10)
    np.testing.assert_array_equal(minibatch[stored].numpy(), order + 20)
    assert (len(data.hold_out(0.25)), len(data)) == (1, 3)


class Trouble(Exception):
    pass


def fail(*_):
    raise Trouble


failing_op = lk.register_function("failing", fail)


@pytest.mark.parametrize(
    "place",
    ["function", "cell", "rule", "callback", "writer", "log", "source", "threads", "length"],
)
def test_an_exception_comes_back_through_the_library(place):
    def train():
        graph, output, loss = line()
        steps = graph.input("steps", [1], sequence=True)
        if place == "cell":
            lk.recurrence(steps, fail, [1])
        if place == "length":
            lk.Data(steps).add_callback(steps, 2, fail, length=fail).open()
        session = session_of(
            output,
            failing_op(loss) + loss if place == "function" else loss,
            learner={"type": "custom", "name": "own", "rate": 1},
            log=fail if place == "log" else None,
        )
        session.set_rule("own", fail if place == "rule" else id)
        session.add_callback(fail if place == "callback" else id)
        session.add_writer(fail if place == "writer" else id)
        read = fail if place in ("source", "threads") else lambda _: ([1], [3])
        inputs = [graph["x"], graph["y"]]
        data = lk.Data(inputs).add_callback(inputs, 8, read, thread_safe=place == "threads")
        session.set_data("train", data.open())
        session.run()

    with pytest.raises(Trouble):
        train()
    assert lk.Executor(lk.Graph().constant(1))() == 1  # it is raised only once


def test_a_job_reports_to_a_callback_that_ends_it(tmp_path):
    job, kinds = lk.Job(JOB, {"data.test": [{"format": "synthetic", "count": 8}]}, log=None), []
    session = job.session()
    session.add_writer(lambda report: kinds.append(report.kind))
    session.add_callback(lambda report: report.kind == "epoch" and session.finish())
    summary = session.run(tmp_path)
    assert kinds == ["step"] * 8 + ["epoch", "test"]
    assert job.evaluate(tmp_path)["loss"] == summary["test"]["loss"]
    assert [len(each["x"][0]) for each in job.read(limit=2)] == [16, 16]


def test_ctrl_c_stops_a_job_with_a_checkpoint(tmp_path):
    job = lk.Job(JOB, {"training.epochs": 10**6}, log=None)

    def interrupt():
        while not ended.wait(0.01):
            if any(path.stat().st_size for path in tmp_path.glob("metrics.jsonl")):
                os.kill(os.getpid(), signal.SIGINT)
                return

    ended = threading.Event()
    outer = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(lk.Interrupted) as stop:
            job.train(tmp_path)
    finally:
        ended.set()
    assert signal.signal(signal.SIGINT, outer) is signal.default_int_handler
    assert stop.value.code == 75
    assert list(tmp_path.glob("checkpoints/step-*"))
