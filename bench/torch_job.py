"""A job's model, loss and learner, in PyTorch: the benchmark's peer and the tests' reference.

Parameters get the names that Lockstep gives them, so either side can load the other's.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Job = Mapping[str, Any]
Size = int | list[int]
Pair = tuple[int, int]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ACTIVATIONS,
    "add": lambda *terms: functools.reduce(operator.add, terms),
    "multiply": lambda *factors: functools.reduce(operator.mul, factors),
    "subtract": operator.sub,
    "divide": operator.truediv,
    "global_average_pool": lambda x: x.mean(tuple(range(2, x.dim()))),
}

# Each is a mean over the samples.
CRITERIA: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy_with_softmax": functional.cross_entropy,
    "squared_error": lambda y, target: (y - target).square().sum() / len(y),
    "classification_error": lambda y, label: (y.argmax(1) != label).double().mean(),
}

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd": torch.optim.SGD,
    "momentum": torch.optim.SGD,
    "adam": torch.optim.Adam,
}


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor | float) -> Tensor:
        return self.function(*inputs)


class Dense(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input.flatten(1), self.weight, self.bias)


class ResidualBlock(nn.Module):
    def __init__(self, x: Tensor, filters: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(x.shape[1], filters, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(filters)
        self.conv2 = nn.Conv2d(filters, filters, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(filters)
        self.downsample = nn.Sequential()
        if stride != 1 or x.shape[1] != filters:
            self.downsample.append(nn.Conv2d(x.shape[1], filters, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(filters))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(torch.relu_(self.bn1(self.conv1(x)))))
        return torch.relu_(y + self.downsample(x))


def pair(size: Size) -> Pair:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


def padding(x: Tensor, pad: Size | str, window: Size, stride: Size) -> Pair:
    if not isinstance(pad, str):
        return pair(pad)
    if pad == "valid":
        return (0, 0)
    totals = [
        max(0, (math.ceil(side / step) - 1) * step + size - side)
        for side, size, step in zip(x.shape[2:], pair(window), pair(stride), strict=True)
    ]
    if any(total % 2 for total in totals):
        raise ValueError("torch.nn cannot pad one side more than the other")
    return (totals[0] // 2, totals[1] // 2)


def dense(x: Tensor, units: int, bias: bool = True) -> nn.Module:
    return Dense(x[0].numel(), units, bias)


def conv(
    x: Tensor, filters: int, kernel: Size, stride: Size = 1, pad: Size | str = 0, bias: bool = True
) -> nn.Module:
    sides = padding(x, pad, kernel, stride)
    return nn.Conv2d(x.shape[1], filters, pair(kernel), pair(stride), sides, bias=bias)


def max_pool(x: Tensor, window: Size, stride: Size | None = None, pad: Size | str = 0) -> nn.Module:
    stride = stride or window
    return nn.MaxPool2d(pair(window), pair(stride), padding(x, pad, window, stride))


def batch_norm(x: Tensor, eps: float = 1e-5, momentum: float = 0.1) -> nn.Module:
    kind = nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d
    return kind(x.shape[1], float(eps), float(momentum))


# Each takes an example of its input, and the layer's attributes.
LAYERS: dict[str, Callable[..., nn.Module]] = {
    "dense": dense,
    "conv": conv,
    "max_pool": max_pool,
    "batch_norm": batch_norm,
    "residual_block": ResidualBlock,
    "dropout": lambda _, rate=0.5: nn.Dropout(float(rate)),
}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def random_inputs(job: Job, count: int) -> dict[str, Tensor]:
    """Values in [0, 1), and class indices."""
    return {
        name: torch.randint(form["classes"], (count,))
        if "classes" in form
        else torch.rand(count, *as_list(form["shape"]))
        for name, form in job["inputs"].items()
    }


def build_layer(layer: Job, operands: list[Any]) -> nn.Module:
    op = layer["op"]
    structural = ("op", "in", "name", "repeat", "activation")
    attributes = {key: value for key, value in layer.items() if key not in structural}
    if op in FUNCTIONS:
        return Function(FUNCTIONS[op], **attributes)
    if op in LAYERS:
        return LAYERS[op](*operands, **attributes).eval()
    raise ValueError(f"the op '{op}' has no counterpart in {__file__}")


class Model(nn.Module):
    """Gives the mean loss, or metric, of a minibatch: a tensor for each of the job's inputs."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.criteria = {key: as_list(job[key])[0] for key in ("loss", "metric") if job.get(key)}
        self.wiring: list[tuple[str, str, list[str | float], str]] = []
        examples = random_inputs(job, 2)
        previous = next(iter(examples))
        for index, layer in enumerate(job["model"]["layers"]):
            name, repeat = layer.get("name", f"{layer['op']}_{index}"), layer.get("repeat", 1)
            sources = as_list(layer.get("in", previous))
            if repeat > 1:
                self.add_module(name, nn.Sequential())
            for copy in range(repeat):
                operands = [examples[s] if isinstance(s, str) else s for s in sources]
                module = build_layer(layer, operands)
                if repeat > 1:
                    self.get_submodule(name).add_module(str(copy), module)
                else:
                    self.add_module(name, module)
                path = f"{name}.{copy}" if repeat > 1 else name
                self.wiring.append((name, path, sources, layer.get("activation", "none")))
                examples[name] = module(*operands)
                sources = [name]
            previous = name
        self.chain = [self.get_submodule(path) for _, path, _, _ in self.wiring]
        self.train()

    def forward(self, inputs: dict[str, Tensor], criterion: str = "loss") -> Tensor:
        values = dict(inputs)
        for module, (name, _, sources, activation) in zip(self.chain, self.wiring, strict=True):
            result = module(*[values[s] if isinstance(s, str) else s for s in sources])
            values[name] = result if activation == "none" else ACTIVATIONS[activation](result)
        layer = self.criteria[criterion]
        return CRITERIA[layer["op"]](*[values[source] for source in layer["in"]])

    def tensors(self) -> dict[str, Tensor]:
        """What Lockstep's model file holds: parameters and running statistics."""
        state = self.state_dict()
        return {name: state[name] for name in state if not name.endswith("num_batches_tracked")}


def rate_in_epoch(job: Job, epoch: int) -> float:
    """`epoch` counts from 0."""
    rates = as_list(job["learner"]["rate"])
    return float(rates[min(epoch, len(rates) - 1)])


def build_optimizer(
    job: Job, parameters: Iterable[nn.Parameter], **extra: Any
) -> torch.optim.Optimizer:
    kind = job["learner"]["type"]
    # PyYAML reads 1e-8 as text.
    options: dict[str, Any] = {
        key: tuple(map(float, value)) if isinstance(value, list) else float(value)
        for key, value in job["learner"].items()
        if key not in ("type", "rate")
    }
    if kind == "momentum":
        options.setdefault("momentum", 0.9)
    return OPTIMIZERS[kind](parameters, lr=rate_in_epoch(job, 0), **options, **extra)
