"""Describes graphs and their data, has driver.c run them, and compares it with stepwise.py."""

import json
import os
import subprocess
from dataclasses import dataclass, field

import numpy as np
import torch

from program import PROGRAM, TIMEOUT
from stepwise import Reference

DEVICE = os.environ.get("LOCKSTEP_TEST_DEVICE", "cpu")


@dataclass(frozen=True)
class Variant:
    precision: str = "float64"
    optimize: bool = True
    device: str = DEVICE
    reloaded: bool = False
    training: bool = False
    recompute: str | None = None
    exports: tuple = ()  # pairs of a path and the options of an ONNX export


ALL_VARIANTS = [
    Variant(),
    Variant(optimize=False),
    Variant("float32", device="strict" if DEVICE == "cpu" else DEVICE, reloaded=True),
]
TOLERANCES = {"float64": 1e-11, "float32": 2e-5}  # as shares of the largest value, or of 1


@dataclass(eq=False)
class Node:
    op: str
    inputs: list
    options: dict
    name: str
    target: "Node" = None


class Graph:
    """Any other attribute is an op: graph.tanh(x). Numbers among the inputs are constants."""

    def __init__(self):
        self.nodes = []

    def __getattr__(self, op):
        def add(*inputs, name=None, **options):
            inputs = [x if isinstance(x, Node) else self.constant(value=x) for x in inputs]
            self.nodes.append(Node(op, inputs, options, name or f"{op}_{len(self.nodes)}"))
            return self.nodes[-1]

        return add

    def loop(self, like, shape, step, delay="past_value", initial=(), **options):
        """h = step(delay(h))"""
        open_end = self.placeholder(like, shape=shape)
        open_end.target = step(getattr(self, delay)(open_end, *initial, **options))
        return open_end.target

    def under(self, outputs):
        seen, pending = set(), list(outputs)
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += node.inputs + [node.target] * (node.target is not None)
        return [node for node in self.nodes if node in seen]


@dataclass
class Case:
    """A minibatch has, for each input, an array for each sequence; and perhaps `starts`."""

    graph: Graph
    outputs: list
    minibatches: list
    variants: list = field(default_factory=lambda: ALL_VARIANTS)
    differentiate: bool = True

    def __post_init__(self):
        self.nodes = self.graph.under(self.outputs)
        self.inputs = [node for node in self.nodes if node.op == "input"]
        self.differentiated = [node for node in self.inputs if "type" not in node.options]

    def spec(self, folder):
        place = self.nodes.index
        return {
            "nodes": [describe_node(node, place) for node in self.nodes],
            "cycles": [[place(node), place(node.target)] for node in self.nodes if node.target],
            "outputs": list(map(place, self.outputs)),
            "differentiated": [x.name for x in self.differentiated] if self.differentiate else None,
            "minibatches": [
                {node.name: describe_data(node, minibatch) for node in self.inputs}
                for minibatch in self.minibatches
            ],
            "variants": [describe_variant(variant, folder) for variant in self.variants],
        }


def describe_node(node, place):
    named = {} if node.op in ("input", "parameter") else {"name": node.name}
    return {
        "op": node.op,
        "name": node.name,
        "in": list(map(place, node.inputs)),
        "options": json.dumps(node.options | named),
        "value": node.options.get("value"),
    }


def describe_data(node, minibatch):
    arrays = minibatch[node.name]
    data = {"values": np.concatenate([np.ravel(array) for array in arrays]).astype(float).tolist()}
    if node.options.get("sequence"):
        data["lengths"] = list(map(len, arrays))
        data["starts"] = minibatch.get("starts", [True] * len(arrays))
    return data


def describe_variant(variant, folder):
    executor = {
        key: getattr(variant, key) for key in ("optimize", "device", "training", "recompute")
    }
    return {
        "graph": f"precision: {variant.precision}",
        "executor": json.dumps(executor),
        "file": str(folder / "model.safetensors") if variant.reloaded else None,
        "exports": dict(variant.exports),
    }


def run(cases, folder):
    """For each case, the result of each of its variants."""
    path = folder / "cases.json"
    path.write_text(json.dumps([case.spec(folder) for case in cases]))
    command = [PROGRAM.with_name("graph_driver"), path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=5 * TIMEOUT, check=False)
    assert done.returncode == 0, done.stderr
    results = iter(json.loads(done.stdout))
    return [[next(results) for _ in case.variants] for case in cases]


def sequences_of(value):
    """A value of the driver's, as an array of steps for each sequence."""
    rows = np.array(value["values"], float).reshape(sum(value["lengths"]), *value["shape"])
    return np.split(rows, np.cumsum(value["lengths"])[:-1])


def pattern(shape, phase):
    """The driver's parameters and root gradients."""
    index = np.arange(int(np.prod(shape)), dtype=float)
    return torch.tensor(0.6 * np.sin(index * index * 0.7 + index + phase + 1)).reshape(tuple(shape))


def parameters_of(result):
    shapes = result["parameters"].items()
    return {name: pattern(shape, i).requires_grad_() for i, (name, shape) in enumerate(shapes)}


def expected(case, minibatch, parameters):
    """As sequences_of() gives them: the outputs, and then the gradients."""
    data = {
        node.name: [
            torch.tensor(np.array(x, float), requires_grad=True) for x in minibatch[node.name]
        ]
        for node in case.inputs
    }
    reference = Reference(data, parameters)
    outputs = [reference.sequences(node) for node in case.outputs]
    results = [[x.detach().numpy() for x in output] for output in outputs]
    if not case.differentiate:
        return results
    leaves = [data[node.name] for node in case.differentiated] + [[p] for p in parameters.values()]
    total = 0 * sum(x.sum() for leaf in leaves for x in leaf)
    for phase, output in enumerate(outputs):
        values = torch.cat([x.flatten() for x in output])
        total = total + (values * pattern(values.shape, phase)).sum()
    gradients = iter(torch.autograd.grad(total, [x for leaf in leaves for x in leaf]))
    has_steps = [node.options.get("sequence") for node in case.differentiated]
    for leaf, steps in zip(leaves, has_steps + [False] * len(parameters), strict=True):
        results.append([next(gradients).numpy()[... if steps else None] for _ in leaf])
    return results


def assert_close(got, want, tolerance, what):
    assert list(map(len, got)) == list(map(len, want)), what
    scale = max(1, *(np.abs(x).max(initial=0) for x in want))
    for ours, theirs in zip(got, want, strict=True):
        if len(theirs):
            assert ours.shape == theirs.shape, what
            np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, False, what)


def check(case, results):
    for result in results:
        assert "error" not in result, result["error"]
    for index, minibatch in enumerate(case.minibatches):
        wanted = expected(case, minibatch, parameters_of(results[0]))
        for variant, result in zip(case.variants, results, strict=True):
            for k, (got, want) in enumerate(zip(result["runs"][index], wanted, strict=True)):
                what = f"{variant}, minibatch {index}, result {k}"
                assert_close(sequences_of(got), want, TOLERANCES[variant.precision], what)


class Table:
    """Named cases, which one process runs when the first is asked for."""

    def __init__(self, cases):
        self.cases, self.all_results = cases, None

    def results(self, name, folder):
        if self.all_results is None:
            self.all_results = dict(zip(self.cases, run(self.cases.values(), folder), strict=True))
        return self.all_results[name]

    def check(self, name, folder):
        check(self.cases[name], self.results(name, folder))
