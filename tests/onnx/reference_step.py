"""Exports a module, and has PyTorch compute what steps.py has Lockstep compute.

As a program, `reference_step.py NAME FOLDER` does so for a pretrained model, with either exporter.
That needs a recent torch, and timm, transformers, onnx and onnxscript.
"""

import copy
import sys
from pathlib import Path

import numpy as np
import torch


def export(module, inputs, path, **options):
    """By tracing, in the module's own mode, with the names of its state_dict.

    Tracing runs the module, and so may move its running statistics."""
    defaults = {
        "training": torch.onnx.TrainingMode.PRESERVE,
        "do_constant_folding": False,
        "input_names": list(inputs),
        "dynamic_axes": {name: {0: "batch"} for name in inputs},
    }
    torch.onnx.export(module, tuple(inputs.values()), path, **defaults | options)
    return path


def reference(module, inputs):
    """Arrays to train on; the output in evaluation; the state; the gradients; the state after."""
    module = copy.deepcopy(module)
    state = {name: value.numpy().copy() for name, value in module.state_dict().items()}
    predicted = copy.deepcopy(module).eval()(*inputs.values()).detach().numpy()
    result = module(*inputs.values())
    target = torch.randn(result.shape)
    ((result - target).square().sum() / len(target)).backward()
    return {
        "arrays": {name: value.numpy() for name, value in {**inputs, "target": target}.items()},
        "outputs": {"0": predicted},
        "state": state,
        "gradients": {name: value.grad.numpy() for name, value in module.named_parameters()},
        "buffers": {name: value.numpy() for name, value in module.named_buffers()},
    }


class Encoder(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.distilbert = model

    def forward(self, ids, mask):
        return self.distilbert(input_ids=ids, attention_mask=mask).last_hidden_state


def resnet():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).train()
    return model, {"image": torch.randn(4, 3, 224, 224)}, {0: "batch"}


def distilbert():
    import transformers

    name = "distilbert/distilbert-base-uncased"
    texts = ["Two ranks take the same step.", "So do three, whatever the network does.", "Good."]
    # PyTorch gives the row of [PAD] no gradient, and an ONNX file cannot say so.
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, pad_token="[SEP]")
    tokens = tokenizer(texts, padding=True)
    inputs = {"ids": tokens["input_ids"], "mask": tokens["attention_mask"]}
    model = Encoder(transformers.AutoModel.from_pretrained(name)).eval()
    return model, {key: torch.tensor(x) for key, x in inputs.items()}, {0: "batch", 1: "length"}


def save_reference(module, inputs, path):
    parts = reference(module, inputs).items()
    np.savez(path, **{f"{part}/{key}": x for part, arrays in parts for key, x in arrays.items()})


def main(name, folder):
    torch.manual_seed(0)
    module, inputs, axes = {"resnet": resnet, "distilbert": distilbert}[name]()
    # The newer exporter writes batch normalisation only as in evaluation.
    fixed = copy.deepcopy(module).eval()
    options = {"input_names": list(inputs), "dynamic_shapes": [axes] * len(inputs)}
    torch.onnx.export(
        fixed, tuple(inputs.values()), folder / "captured.onnx", optimize=False, **options
    )
    save_reference(fixed, inputs, folder / "captured.npz")
    options = {"dynamo": False, "dynamic_axes": dict.fromkeys(inputs, axes)}
    export(module, inputs, folder / "traced.onnx", **options)
    save_reference(module, inputs, folder / "traced.npz")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
