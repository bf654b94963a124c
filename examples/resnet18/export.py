"""Exports timm's pretrained ResNet-18 for job.yaml, which lies beside this file.

Usage: export.py [MODEL.onnx]. It needs torch, timm and onnx from PyPI, and downloads the weights.
"""

import sys
from pathlib import Path

import onnx  # type: ignore
import timm  # type: ignore[import-not-found]
import torch


def prepare(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    """From Fashion-MNIST's bytes. As a hook, it leaves the parameters' names as they are."""
    image: torch.Tensor = torch.nn.functional.interpolate((inputs[0] - 73) / 90, scale_factor=2.0)
    return image


def main() -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, in_chans=1)
    model.register_forward_pre_hook(prepare)
    options = {
        "dynamo": False,
        "training": torch.onnx.TrainingMode.TRAINING,  # keeps batch normalisation, and trains it
        "do_constant_folding": False,  # keeps the state_dict's names
        "input_names": ["image"],
        "dynamic_axes": {"image": {0: "batch"}},
    }
    path = sys.argv[1] if sys.argv[1:] else str(Path(__file__).with_name("resnet18.onnx"))
    state = {name: value.numpy().copy() for name, value in model.state_dict().items()}
    torch.onnx.export(model, (torch.zeros(2, 1, 28, 28),), path, **options)

    # Tracing ran the model, which moved its running statistics. Put the pretrained ones back.
    exported = onnx.load(path)
    for tensor in exported.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(state[tensor.name], tensor.name))
    onnx.save(exported, path)


if __name__ == "__main__":
    main()
