"""Models that PyTorch exports: they predict and train as they do there."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch import nn

from predictions import Case, faults_of, in_one_process
from program import lockstep, predict, train
from reference_step import export, reference
from steps import gradient_errors, take_step, write_job

STORED = sorted((Path(__file__).parent / "models").glob("*.onnx"))

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::torch.jit.TracerWarning")


class Residual(nn.Module):
    """Its two norms start equal, so in evaluation the exporter stores them once."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(2, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4, momentum=0.3)
        self.conv2, self.bn2 = nn.Conv2d(4, 4, 3, 1, 1, groups=2), nn.BatchNorm2d(4)
        self.fc = nn.Linear(16, 3)

    def forward(self, x):
        x = self.bn1(self.conv1(x)).relu()
        x = nn.functional.max_pool2d(nn.functional.relu6(x + self.bn2(self.conv2(x).tanh())), 2)
        return self.fc(x.view(x.size(0), -1))


class Attending(nn.Module):
    """Its attention puts time first, and merges the batch with the heads and with time.

    Its mask is a constant with infinities."""

    def __init__(self):
        super().__init__()
        self.words, self.start = nn.Embedding(9, 4), nn.Parameter(torch.randn(1, 1, 4))
        self.block = nn.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu", batch_first=True)

    def forward(self, ids):
        x = torch.cat([self.start.expand(ids.size(0), -1, -1), self.words(ids)], 1)
        return self.block(x, torch.full((4, 4), -torch.inf).triu(1))[:, -1]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)
        self.gru, self.rnn = nn.GRU(4, 3), nn.RNN(3, 2, nonlinearity="relu")

    def forward(self, x):
        steps, (_, memory) = self.lstm(x)
        steps, _ = self.rnn(self.gru(steps.transpose(0, 1))[0])
        return torch.cat([steps[-1], steps.mean(0), memory[-1]], 1)


def images():
    return {"x": torch.randn(5, 2, 8, 8)}


def tokens():
    return {"ids": torch.randint(9, (5, 3))}


def first_only(inputs):
    return {name: value[:1] for name, value in inputs.items()}


# A module, its inputs, whether it is in training, and whether the file fixes a batch of 1.
MODELS = {
    "residual": (Residual, images, True, False),
    "frozen norms": (Residual, images, False, True),
    "attention": (Attending, tokens, True, False),
    "attention for one sample": (Attending, tokens, True, True),
    "recurrent": (Recurrent, lambda: {"x": torch.randn(5, 4, 3)}, False, False),
}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", MODELS)
def test_a_step_is_pytorchs(tmp_path, name):
    """On a batch of another size than the exported one, and under the state_dict's names."""
    make, make_inputs, trains, is_fixed = MODELS[name]
    module, inputs = make().train(trains), make_inputs()
    options = {"dynamic_axes": None} if is_fixed else {}
    model = export(module, first_only(inputs), tmp_path / "model.onnx", **options)
    expected = reference(module, inputs)
    after = take_step(tmp_path, model, expected["arrays"]).tensors
    assert max(gradient_errors(expected["state"], after, expected["gradients"]).values()) < 1e-4
    for key, value in expected["buffers"].items():
        if "running" in key:
            np.testing.assert_allclose(after[key], value, rtol=1e-5, atol=1e-6)

    lockstep("convert", model, tmp_path / "native").expect(0)
    (result,) = predict(tmp_path / "native", tmp_path / "out", inputs)
    np.testing.assert_allclose(result, expected["outputs"]["0"], rtol=1e-4, atol=1e-5)


def test_the_newer_exporters_models_predict(tmp_path):
    cases = []
    for model in STORED:
        arrays = dict(np.load(model.with_suffix(".npz")))
        expected = arrays.pop("expected")
        cases.append(Case(model.stem, model, arrays, [expected], 1e-4, 1e-5))
    assert len(cases) == 5
    assert faults_of(cases, in_one_process(cases, tmp_path)) == {}


def test_numbers_are_not_trained_but_folded_weights_are(tmp_path):
    """The newer exporter keeps both as initialisers: here the attention's scale and its mask."""
    arrays = dict(np.load(STORED[0].with_suffix(".npz")))
    arrays["target"] = arrays.pop("expected") + 1
    after = take_step(tmp_path, STORED[0], arrays).tensors
    reals = [value for value in after.values() if value.dtype == np.float32]
    assert sum(value.size for value in reals) == 226  # the module's parameters


def test_fine_tuning_has_the_same_bits_on_any_ranks(tmp_path):
    """Cut at a node, partly frozen, with a new head, and with dropout."""
    module = nn.Sequential(Residual(), nn.Dropout(0.5), nn.Linear(3, 7)).train()
    arrays = {"x": images()["x"].numpy(), "target": np.ones((5, 2), np.float32)}
    model = export(module, images(), tmp_path / "model.onnx")
    head = {"op": "dense", "units": 2, "in": ["/1/Dropout"], "name": "head"}
    job = write_job(
        tmp_path,
        model,
        arrays,
        loss={"op": "squared_error", "in": ["head", "target"]},
        learner={"type": "sgd", "rate": 0.01},
        training={"minibatch": 5, "steps": 3},
        distributed={"workers": 2},
    )
    settings = {"model.layers": [head], "model.freeze": ["0.conv1.*"]}
    alone = train(job, tmp_path / "alone", settings=settings)
    assert train(job, tmp_path / "pair", settings=settings, ranks=2).digest == alone.digest
    state = module.state_dict()
    assert np.array_equal(alone.tensors["0.conv1.weight"], state["0.conv1.weight"])
    assert not np.array_equal(alone.tensors["0.conv2.weight"], state["0.conv2.weight"])
    assert "2.weight" not in alone.tensors
    layers = lockstep("inspect", alone.model).expect(0).stdout.split()
    assert {"conv", "batch_norm", "dense", "dropout"} <= set(layers)


def test_an_open_length_becomes_a_sequence(tmp_path):
    """Each sequence then has its own length, with no padding."""
    module = Recurrent().eval()
    axes = {"x": {0: "batch", 1: "time"}}
    model = export(module, {"x": torch.randn(1, 4, 3)}, tmp_path / "model.onnx", dynamic_axes=axes)
    sequences = [torch.randn(length, 3) for length in (2, 5, 1)]
    lines = [
        f"{index} |x {' '.join(map(str, step.tolist()))}\n"
        for index, sequence in enumerate(sequences)
        for step in sequence
    ]
    (tmp_path / "data.ctf").write_text("".join(lines))
    job = {
        "inputs": {"x": {"shape": [3], "sequence": True}},
        "data": {"train": [{"format": "ctf", "path": "data.ctf"}]},
        "model": {"file": str(model)},
        "loss": {"op": "reduce_sum", "in": ["output_0"]},
        "learner": {"type": "sgd", "rate": 0.1},
        "training": {"minibatch": 3, "steps": 1},
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    run = train(tmp_path / "job.yaml", tmp_path / "run")
    loss = sum(module(sequence[None]).sum() for sequence in sequences) / 3
    loss.backward()
    assert run.metrics[0]["loss"] == pytest.approx(loss.item(), rel=1e-5)
    for key, value in module.named_parameters():
        stepped = (value - 0.1 * value.grad).detach()
        np.testing.assert_allclose(run.tensors[key], stepped, rtol=1e-5, atol=1e-6)
