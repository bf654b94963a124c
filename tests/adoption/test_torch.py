"""Modules train in Lockstep as they do in PyTorch, which is the reference."""

import copy
import os

import numpy as np
import onnx.parser
import pytest
import torch
from torch import nn

import lockstep as lk
from lockstep import ops
from lockstep.torch import _with_all_dropout_on, from_module, to_module
from torch_models import Gpt, resnet18

FULL_SIZE = "LOCKSTEP_FULL_SIZE" in os.environ
CLASSES = 10


def resnet():
    width, size = (64, 96) if FULL_SIZE else (2, 64)
    return resnet18(width, CLASSES), torch.randn(6, 3, size, size), torch.randint(CLASSES, (6,))


def gpt(rate=0.0):
    width, length = (128, 64) if FULL_SIZE else (8, 5)
    return Gpt(CLASSES, length, width, rate), *torch.randint(CLASSES, (2, 6, length))


class Awkward(nn.Module):
    """It has a buffer, a frozen layer, frozen statistics, a spare parameter, and an LSTM."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(4))
        self.frozen, self.norm = nn.Linear(4, 4).requires_grad_(False), nn.BatchNorm1d(4).eval()
        self.spare = nn.Parameter(torch.ones(2))
        self.lstm = nn.LSTM(4, CLASSES, batch_first=True)

    def forward(self, x):
        x = self.norm(self.frozen(x - self.mean).transpose(1, 2)).transpose(1, 2)
        return self.lstm(x)[0][:, -1]


def awkward():
    return Awkward(), torch.randn(6, 3, 4), torch.randint(CLASSES, (6,))


def assert_same_state(module, expected, tolerance):
    state = module.state_dict()
    assert list(state) == list(expected)
    for name, tensor in expected.items():
        if not name.endswith("num_batches_tracked"):
            np.testing.assert_allclose(state[name], tensor, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("make", [resnet, gpt, awkward])
def test_two_steps_give_pytorchs_state(make):
    torch.manual_seed(0)
    module, x, labels = make()
    module, x = module.double(), x.double() if x.is_floating_point() else x
    peer = copy.deepcopy(module)
    graph = from_module(module, x[:2], input_names=["x"], precision="float64")
    assert_same_state(module, peer.state_dict(), 0)

    target = ops.one_hot(graph.input("labels", labels.shape[1:], type="int64"), classes=CLASSES)
    loss = ops.cross_entropy_with_softmax(graph.outputs[0], target, axis=-1)
    trainer = lk.Trainer(loss, learner={"type": "sgd", "rate": 0.01, "weight_decay": 0.1})
    optimizer = torch.optim.SGD(peer.parameters(), 0.01, weight_decay=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        expected = nn.functional.cross_entropy(peer(x).view(-1, CLASSES), labels.view(-1))
        expected.backward()
        optimizer.step()
        assert trainer.step({"x": x, "labels": labels}).loss == pytest.approx(expected.item(), 1e-6)
    trainer.store()
    to_module(graph, module)
    assert_same_state(module, peer.state_dict(), 1e-6)  # ONNX's attributes are float32
    scores = lk.Executor(graph.outputs[0])({"x": x})
    np.testing.assert_allclose(scores, peer.eval()(x).detach(), 1e-5, 1e-5)


def test_dropout_survives_even_from_a_module_in_evaluation():
    module, x, _ = gpt(rate=0.25)
    graph = from_module(module.eval(), x, seed=3)
    assert not any(part.training for part in module.modules())
    assert [var.attributes["rate"] for var in graph.find("*") if var.op == "dropout"] == [0.25] * 4
    feed, expected = {graph.inputs[0]: x}, module(x).detach().numpy()
    np.testing.assert_allclose(lk.Executor(graph.outputs[0])(feed), expected, 1e-4, 1e-4)
    assert np.abs(lk.Executor(graph.outputs[0], training=True)(feed) - expected).max() > 0.01


def test_the_dropout_of_attention_survives():
    """The model is as PyTorch 2 exports that of scaled_dot_product_attention."""
    exported = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        attention (float[batch, 3] x) => (float[batch, 3] y) {
            rate = Constant <value = float {0.25}> ()
            y = Dropout(x, rate)
        }""")
    graph = lk.Graph.load(_with_all_dropout_on(exported.SerializeToString()))
    result = lk.Executor(graph.outputs[0], training=True)({"x": np.full((9, 3), 3)})
    assert np.unique(result).tolist() == [0, 4]


def test_a_parameter_that_cannot_learn_is_named():
    module, x, _ = awkward()
    with pytest.warns(UserWarning, match="not trained: spare$"):
        from_module(module, x)


def test_weights_go_only_into_a_module_that_fits():
    graph = from_module(nn.Linear(3, 2), torch.zeros(1, 3))
    with pytest.raises(lk.MismatchError, match=r"'weight' is \[2, 3\], not \[4, 3\]"):
        to_module(graph, nn.Linear(3, 4))
    with pytest.raises(lk.MismatchError, match="none of the names"):
        to_module(graph, nn.Sequential(nn.Linear(3, 2)))


def test_a_tensor_is_shared_through_dlpack():
    tensor = torch.zeros(2, 3)
    value = lk.Value(tensor)
    tensor += 1
    del tensor
    assert value.numpy().tolist() == [[1] * 3] * 2
