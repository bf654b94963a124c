"""Writes published.json: what CNTK 2.7 gives for the published models in the folder that is its
argument, on two waves for each input. See README.md."""

import json
import sys
from pathlib import Path

import numpy as np

import cntk

STEPS = 5


def waves(shape):
    return np.abs(np.sin(np.arange(np.prod(shape)) * 0.37)).reshape(shape).astype(np.float32)


def ask(path):
    model = cntk.load_model(str(path))
    for open_end in model.placeholders:
        x = cntk.sequence.input_variable(open_end.shape, name=open_end.name)
        model.replace_placeholders({open_end: x})
    shapes = {x: (2, *[STEPS] * (len(x.dynamic_axes) - 1), *x.shape) for x in model.arguments}
    outputs = model.eval({x: waves(shape) for x, shape in shapes.items()})
    outputs = [outputs[y] for y in model.outputs] if isinstance(outputs, dict) else [outputs]
    return {
        "inputs": {x.name: shape for x, shape in shapes.items()},
        "outputs": [[float(f"{x:.7g}") for x in np.ravel(y)[-40:]] for y in outputs],
    }


paths = sorted(Path(sys.argv[1]).glob("*.model"))
lines = (f"{json.dumps(path.stem)}: {json.dumps(ask(path))}" for path in paths)
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
