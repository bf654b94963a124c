"""Writes the models in this folder, and what PyTorch computes with them. See README.md."""

from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from torch import nn

FOLDER = Path(__file__).parent


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"vocab_size": 11, "dim": 4, "hidden_dim": 6, "max_position_embeddings": 8}
        self.bert = transformers.DistilBertModel(
            transformers.DistilBertConfig(n_layers=1, n_heads=2, **sizes)
        )

    def forward(self, ids, mask):
        return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(4, 2, batch_first=True)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0].softmax(-1)


def convnet():
    return nn.Sequential(
        nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.MaxPool2d(3, 2),
        nn.ConvTranspose2d(2, 4, 2, 2),
        nn.GroupNorm(2, 4),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 3),
    )


def strip(path):
    """Of the stack traces, which hold paths, and of other notes."""
    model = onnx.load(path)
    for node in model.graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
        node.ClearField("name")
    weights = {tensor.name for tensor in model.graph.initializer}
    kept = [info for info in model.graph.value_info if info.name in weights]
    model.graph.ClearField("value_info")
    model.graph.value_info.extend(kept)
    model.graph.ClearField("metadata_props")
    onnx.save(model, path)


def write(name, module, inputs, **options):
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.5)
    path, arguments = FOLDER / f"{name}.onnx", tuple(inputs.values())
    if options["dynamo"]:
        options |= {"dynamic_shapes": [{0: "batch"}] * len(inputs), "external_data": False}
    else:
        options |= {"dynamic_axes": {key: {0: "batch"} for key in inputs}}
    torch.onnx.export(module.eval(), arguments, path, input_names=list(inputs), **options)
    strip(path)
    np.savez(path.with_suffix(".npz"), **inputs, expected=module(*arguments).detach())


def main():
    torch.manual_seed(0)
    text = {"ids": torch.randint(11, (3, 5)), "mask": torch.ones(3, 5, dtype=torch.long).triu()}
    write("bert", Encoder(), text, dynamo=True)
    write("bert_attention", Encoder(), text, dynamo=True, opset_version=23)
    write("bert_traced", Encoder(), text, dynamo=False, opset_version=14)
    write("convnet", convnet(), {"x": torch.randn(3, 2, 4, 4)}, dynamo=True, optimize=False)
    write("tagger", Tagger(), {"x": torch.randn(3, 4, 3)}, dynamo=False)


if __name__ == "__main__":
    main()
