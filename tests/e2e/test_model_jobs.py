"""A stored model within a job; weights by name; `convert` and `inspect`."""

import re

import numpy as np
import pytest
import safetensors.numpy

import jobs
from program import FIND_LEAKS, evaluate, lockstep, predict, train

FEW_STEPS = {"minibatch": 24, "steps": 2}
NO_STEP = {"minibatch": 24, "steps": 0}
IMAGES = jobs.samples(5, seed=3)["image"]
LAYERS = [
    {"op": "conv", "in": "image", "filters": 3, "kernel": 3, "name": "conv"},
    {"op": "batch_norm", "name": "norm"},
    {"op": "multiply", "in": ["norm", 0.5]},
    {"op": "dense", "units": 7, "activation": "tanh", "name": "hidden"},
    jobs.SCORES,
    {"op": "softmax", "name": "chances"},
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    job = jobs.classifier(tmp_path_factory.mktemp("base"), LAYERS, training=FEW_STEPS)
    return train(job, job.parent / "run")


def job_with(folder, model, **changes):
    return jobs.classifier(folder, **{"model": model, "training": FEW_STEPS} | changes)


def renamed_input(job):
    """The job's `image` becomes a flat `pixels`."""
    job.write_text(job.read_text().replace("input: image", "input: pixels"))
    settings = jobs.load(job)
    settings["inputs"] = {"pixels": {"shape": [200]}, "label": {"classes": jobs.CLASSES}}
    return jobs.save(job.parent, settings)


def changed(before, after):
    return {name for name in after if not np.array_equal(before.get(name), after[name])}


def test_a_cut_model_with_a_new_head(base, tmp_path):
    model = {
        "file": str(base.model),
        "bind": {"image": "pixels"},
        "freeze": ["conv", "norm.*"],
        "layers": [jobs.SCORES | {"in": "hidden"}],
    }
    job = renamed_input(job_with(tmp_path, model))
    run = train(job, tmp_path / "one")
    assert changed(base.tensors, run.tensors) == {
        f"{layer}.{part}" for layer in ("hidden", "scores") for part in ("weight", "bias")
    }
    assert run.summary["parameters"] == 192 * 7 + 7 + 7 * 4 + 4
    assert "softmax" not in run.result.stderr
    assert evaluate(job, run.folder) == run.summary["test"]

    # Only rank 0 sees the file.
    hide = 'if [ $OMPI_COMM_WORLD_RANK = 0 ]; then cd "$0"; fi; exec "$@"'
    (tmp_path / "base").symlink_to(base.model)
    options = {"wrapper": ["sh", "-c", hide, tmp_path], "env": FIND_LEAKS}
    settings = {"model.file": "/proc/self/cwd/base"}
    assert train(job, tmp_path / "two", ranks=2, settings=settings, **options).digest == run.digest

    # Freezing was that job's alone.
    again = renamed_input(job_with(tmp_path, {"file": str(run.folder)}))
    assert changed(run.tensors, train(again, tmp_path / "again").tensors) == set(run.tensors)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_a_whole_model_keeps_its_outputs(base, tmp_path, precision):
    loss = {"op": "cross_entropy_with_softmax", "in": ["output_0", "label"]}
    changes = {"loss": loss, "training": NO_STEP, "precision": precision}
    job = job_with(tmp_path, {"file": str(base.folder)}, **changes)
    run = train(job, tmp_path / "run")
    assert re.search("warning: .* is fed a softmax.*'scores'", run.result.stderr)
    (got,), (want,) = (predict(r.model, tmp_path, {"image": IMAGES}) for r in (run, base))
    assert got.dtype == precision
    np.testing.assert_allclose(got, want, atol=1e-6)
    assert evaluate(job, run.folder) == run.summary["test"]


def test_a_run_knows_its_file_by_content(base, tmp_path):
    job = job_with(tmp_path, {"file": str(base.model)})
    run = train(job, tmp_path / "run")
    (tmp_path / "copy").write_bytes(base.model.read_bytes())
    resumed = train(job, run.folder, settings={"model.file": "copy", "training.steps": 3})
    assert resumed.summary["resumed_from_step"] == 2
    (tmp_path / "copy").write_bytes(run.model.read_bytes())
    refused = lockstep("train", job, "--out", run.folder, settings={"model.file": "copy"})
    assert "model.file was" in refused.error()


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"model.file": "nowhere"}, "nowhere"),
        ({"model.file": "job.yaml"}, "not a model"),
        ({"model.plugin": "x.so"}, "both a 'file' and a 'plugin'"),
        ({"model.bind": None}, "its input 'image' [batch, 2, 10, 10] is none of the job's"),
        ({"model.bind": {"image": "pixel"}}, "did you mean 'pixels'"),
        ({"model.bind": {"image": "pixels", "imag": "pixels"}}, "no input 'imag'"),
        ({"inputs.pixels.shape": [10, 20]}, "the job's 'pixels' is [batch, 10, 20]"),
        ({"model.freeze": "conv.wieght"}, "did you mean 'conv.weight'"),
        ({"loss.in": ["score", "label"]}, "did you mean 'scores'"),
    ],
)
def test_mistakes(base, tmp_path, settings, says):
    job = renamed_input(job_with(tmp_path, {"file": str(base.model), "bind": ["pixels"]}))
    assert says in lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()


def test_a_state_dict_goes_in_and_comes_out(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module = torch.nn.ModuleDict(
        {
            "conv": torch.nn.Conv2d(2, 3, 3),
            "norm": torch.nn.BatchNorm2d(3),
            "hidden": torch.nn.Linear(192, 7),
            "scores": torch.nn.Linear(7, jobs.CLASSES),
        }
    )

    def forward():
        features = module.norm(module.conv(torch.tensor(IMAGES))) * 0.5
        return module.scores(module.hidden(features.flatten(1)).tanh()).softmax(1).detach().numpy()

    forward()  # moves the running statistics
    module.half().float().eval()
    state = {f"module.{name}": value.half().numpy() for name, value in module.state_dict().items()}
    safetensors.numpy.save_file(state, tmp_path / "state")
    model = {"layers": LAYERS, "weights": {"file": "state", "rename": {"module.": ""}}}
    job = job_with(tmp_path, model)
    start = train(job, tmp_path / "start", settings={"training.steps": 0})
    np.testing.assert_allclose(
        predict(start.model, tmp_path, {"0": IMAGES})[0], forward(), atol=1e-6
    )

    run = train(job, tmp_path / "run", ranks=2, env=FIND_LEAKS)
    lockstep("convert", run.folder, tmp_path / "out", "--format=weights").expect(0)
    trained = safetensors.numpy.load_file(tmp_path / "out")
    module.load_state_dict({name: torch.tensor(value) for name, value in trained.items()})
    np.testing.assert_allclose(predict(run.model, tmp_path, {"0": IMAGES})[0], forward(), atol=1e-6)


def test_names_that_differ_are_listed(base, tmp_path):
    state = {name: value + 1 for name, value in base.tensors.items()}
    state["head.bias"] = state.pop("scores.bias")
    del state["norm.running_var"]
    safetensors.numpy.save_file(state, tmp_path / "state")
    out = tmp_path / "out.safetensors"
    convert = ["convert", base.model, out, "--weights", tmp_path / "state"]
    listed = "missing: norm.running_var, scores.bias; unexpected: head.bias"
    assert listed in lockstep(*convert).error()
    assert not out.exists()
    assert listed in lockstep(*convert, "--partial").expect(0).stderr
    taken = changed(base.tensors, safetensors.numpy.load_file(out))
    assert taken == set(state) - {"head.bias"}

    safetensors.numpy.save_file(state | {"conv.bias": np.zeros(4)}, tmp_path / "state")
    assert "conv.bias is [4], not [3]" in lockstep(*convert, "--partial").error()
    assert "model.weights" in lockstep("inspect", tmp_path / "state").error()


def test_convert_keeps_or_cuts(base, tmp_path):
    out = tmp_path / "out.safetensors"
    lockstep("convert", base.folder, out).expect(0)
    assert out.read_bytes() == base.model.read_bytes()
    lockstep("convert", base.folder, out, "--output", "conv").expect(0)
    assert set(safetensors.numpy.load_file(out)) == {"conv.weight", "conv.bias"}
    assert predict(out, tmp_path, {"image": IMAGES})[0].shape == (5, 3, 8, 8)


def test_inspect(base):
    lines = lockstep("inspect", base.folder, "--minibatch", 10).expect(0).stdout.splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines)
    flops = [2 * 10 * 3 * 8 * 8 * 2 * 9, 2 * 10 * 192 * 7, 2 * 10 * 7 * 4]
    for line in (
        "0 image float32 [batch, 2, 10, 10]",
        "0 chances float32 [batch, 4]",
        f"conv conv [3, 8, 8] 57 {flops[0]:,}",
        f"hidden dense [7] 1,351 {flops[1]:,}",
        f"parameters: {57 + 6 + 1351 + 32:,} trainable and 6 others",
        f"prediction: {sum(flops):,} FLOPs",
        f"gradients: {3 * sum(flops) - flops[0]:,} FLOPs",
    ):
        assert line in text
    dot = lockstep("inspect", base.model, "--dot").expect(0).stdout
    assert dot.startswith("digraph")
    assert "hidden.weight" in dot
