"""A job's model, loss and learner, in PyTorch: the benchmark's peer and the tests' reference.

Parameters get the names that Lockstep gives them, so either side can load the other's. Sequences
are all equally long: they come as [batch, steps, ...], and pass through the layers as time-major
rows.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Job = Mapping[str, Any]
Size = int | list[int]
Pair = tuple[int, int]

STEPS = "number of steps"  # among the layers' values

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
    "adamw": torch.optim.AdamW,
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


def along_steps(layer: nn.Module, rows: Tensor, steps: int) -> Tensor:
    output = layer(rows.view(steps, -1, rows.shape[1]))
    return torch.flatten(output[0] if isinstance(layer, nn.LSTM) else output, 0, 1)


class LearnedPositions(nn.Module):
    def __init__(self, x: Tensor, steps: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(steps, x.shape[1]).div(50))

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.weight[: len(x), None])


class CausalBlock(nn.TransformerEncoderLayer):
    # With this hint, PyTorch 2 drops the mask and takes its fused attention.
    HINT = dict.fromkeys(
        inspect.signature(nn.TransformerEncoderLayer.forward).parameters.keys() & {"is_causal"},
        True,
    )

    def __init__(self, x: Tensor, causal: bool, heads: int = 1, eps: float = 1e-5) -> None:
        if not causal:
            raise ValueError(f"{__file__} has only causal transformer blocks")
        width = x.shape[1]
        super().__init__(width, heads, 4 * width, 0, "gelu", float(eps), norm_first=True)

    def forward(self, src: Tensor, *_: Any, **__: Any) -> Tensor:
        mask = src.new_full((len(src), len(src)), -math.inf).triu(1)
        hint: dict[str, Any] = self.HINT
        return super().forward(src, mask, **hint)


class Stabilizer(nn.Module):
    def __init__(self, _: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(0.99537863))

    def factor(self) -> Tensor:
        factor: Tensor = functional.softplus(self.weight, beta=4)
        return factor

    def forward(self, x: Tensor) -> Tensor:
        return torch.mul(x, self.factor())


class ResidualBlock(nn.Module):
    def __init__(self, x: Tensor, filters: int, stride: int = 1, bottleneck: int = 0) -> None:
        super().__init__()
        self.is_bottleneck, inner = bool(bottleneck), bottleneck or filters
        size, strides = (1, (1, stride)) if bottleneck else (3, (stride, 1))
        self.conv1 = nn.Conv2d(x.shape[1], inner, size, strides[0], size // 2, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = nn.Conv2d(inner, inner, 3, strides[1], 1, bias=False)
        self.bn2 = nn.BatchNorm2d(inner)
        if bottleneck:
            self.conv3 = nn.Conv2d(inner, filters, 1, bias=False)
            self.bn3 = nn.BatchNorm2d(filters)
        self.downsample = nn.Sequential()
        if stride != 1 or x.shape[1] != filters:
            self.downsample.append(nn.Conv2d(x.shape[1], filters, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(filters))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(torch.relu_(self.bn1(self.conv1(x)))))
        if self.is_bottleneck:
            y = self.bn3(self.conv3(torch.relu_(y)))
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
    x: Tensor,
    filters: int,
    kernel: Size,
    stride: Size = 1,
    pad: Size | str = 0,
    groups: int | str = 1,
    bias: bool = True,
) -> nn.Module:
    sides = padding(x, pad, kernel, stride)
    count = x.shape[1] if groups == "depthwise" else int(groups)
    return nn.Conv2d(x.shape[1], filters, pair(kernel), pair(stride), sides, 1, count, bias)


def max_pool(x: Tensor, window: Size, stride: Size | None = None, pad: Size | str = 0) -> nn.Module:
    stride = stride or window
    return nn.MaxPool2d(pair(window), pair(stride), padding(x, pad, window, stride))


def batch_norm(x: Tensor, eps: float = 1e-5, momentum: float = 0.1) -> nn.Module:
    kind = nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d
    return kind(x.shape[1], float(eps), float(momentum))


# Each takes an example of its input, and the layer's attributes.
LAYERS: dict[str, Callable[..., nn.Module]] = {
    "dense": dense,
    "embedding": lambda x, units: nn.Embedding(int(x.max()) + 1, units),
    "lstm": lambda x, units: nn.LSTM(x.shape[1], units),
    "stabilizer": Stabilizer,
    "learned_positions": LearnedPositions,
    "transformer_block": CausalBlock,
    "layer_norm": lambda x, eps=1e-5: nn.LayerNorm(x.shape[1], float(eps)),
    "conv": conv,
    "max_pool": max_pool,
    "batch_norm": batch_norm,
    "residual_block": ResidualBlock,
    "dropout": lambda _, rate=0.5: nn.Dropout(float(rate)),
}


# A run's job.yaml spells out every default. The layers above have only these values of these.
IMPLIED: dict[str, dict[str, Any]] = {
    "conv": {"dilation": 1, "shared": True},
    "max_pool": {"ceil": False},
    "batch_norm": {"blend_time_constant": 0, "spatial": True, "frozen": False},
    "layer_norm": {"axis": -1, "affine": True, "bias": True},
    "transformer_block": {"norm": "layer_norm", "norm_first": True, "bias": True, "dropout": 0}
    | {"rotary": False, "rotary_base": 10000},
    "lstm": {"layers": 1}
    | dict.fromkeys(("bidirectional", "reverse", "peepholes", "stabilizer"), False),
}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def random_inputs(job: Job, count: int, steps: int | None = None) -> dict[str, Tensor]:
    """Values in [0, 1), and class indices. Without `steps`, a sequence is one row."""

    def draw(form: Job) -> Tensor:
        rows = (count, steps) if steps and form.get("sequence") else (count,)
        if "classes" in form:
            return torch.randint(form["classes"], rows)
        return torch.rand(*rows, *as_list(form["shape"]))

    return {name: draw(form) for name, form in job["inputs"].items()}


def build_layer(layer: Job, operands: list[Any]) -> nn.Module:
    op = layer["op"]
    structural = ("op", "in", "name", "repeat", "activation")
    attributes = {
        key: value
        for key, value in layer.items()
        if key not in structural and value != IMPLIED.get(op, {}).get(key)
    }
    if op in FUNCTIONS:
        return Function(FUNCTIONS[op], **attributes)
    if op in LAYERS:
        return LAYERS[op](*operands, **attributes).eval()
    raise ValueError(f"the op '{op}' has no counterpart in {__file__}")


@dataclass
class Wire:
    name: str
    module: Callable[..., Tensor]
    sources: list[str | float]
    activation: str

    def __call__(self, values: Mapping[Any, Any]) -> Tensor:
        result = self.module(*[values[s] if isinstance(s, str) else s for s in self.sources])
        return result if self.activation == "none" else ACTIVATIONS[self.activation](result)


def split_at_cycle(wires: list[Wire], delays: Mapping[str, str]) -> list[list[Wire]]:
    """Those before the loop, in it, and after it. Only the second run step by step."""
    later, needed = set(delays), set[str | float](delays.values())
    for wire in wires:
        if later.intersection(wire.sources):
            later.add(wire.name)
    for wire in reversed(wires):
        if wire.name in needed:
            needed.update(wire.sources)
    stages: list[list[Wire]] = [[], [], []]
    for wire in wires:
        stages[0 if wire.name not in later else 1 if wire.name in needed else 2].append(wire)
    return stages


class Model(nn.Module):
    """Gives the mean loss, or metric, of a minibatch: a tensor for each of the job's inputs."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.criteria = {key: as_list(job[key])[0] for key in ("loss", "metric") if job.get(key)}
        self.sequences = [name for name, form in job["inputs"].items() if form.get("sequence")]
        self.delays: dict[str, str] = {}  # what each delays by one step
        self.shapes: dict[str, list[int]] = {}
        self.lone: list[str] = []  # layers that are parameters
        examples, wires = random_inputs(job, 2), list[Wire]()
        for name, form in job["inputs"].items():
            if "classes" in form:
                examples[name][0] = form["classes"] - 1  # which tells an embedding its size
        previous = next(iter(examples))
        for index, layer in enumerate(job["model"]["layers"]):
            name = layer.get("name", f"{layer['op']}_{index}")
            if layer["op"] == "parameter":
                examples[name] = weight = nn.Parameter(torch.randn(as_list(layer["shape"])).div(10))
                self.register_parameter(name, weight)
                self.lone.append(name)
            elif layer["op"] == "past_value":
                if (layer.get("offset", 1), layer.get("initial", 0)) != (1, 0):
                    raise ValueError(f"{__file__} delays only by one step, from zeros")
                self.delays[name], self.shapes[name] = layer["in"], as_list(layer["shape"])
                examples[name] = torch.zeros(2, *self.shapes[name])
            else:
                wires += self.add_copies(name, layer, as_list(layer.get("in", previous)), examples)
            previous = name
        self.before, self.cycle, self.after = split_at_cycle(wires, self.delays)
        self.train()

    def add_copies(
        self, name: str, layer: Job, sources: list[str | float], examples: dict[str, Tensor]
    ) -> list[Wire]:
        wires, repeat = [], layer.get("repeat", 1)
        if repeat > 1:
            self.add_module(name, nn.Sequential())
        for copy in range(repeat):
            module = build_layer(layer, [examples[s] if isinstance(s, str) else s for s in sources])
            if repeat > 1:
                self.get_submodule(name).add_module(str(copy), module)
            else:
                self.add_module(name, module)
            activation = layer.get("activation", "none")
            if isinstance(module, CausalBlock):  # whose own is inside it
                if activation not in ("none", "gelu"):
                    raise ValueError(f"{__file__} has only transformer blocks with gelu")
                activation = "none"
            wires.append(Wire(name, module, sources, activation))
            if isinstance(module, nn.LSTM | LearnedPositions | CausalBlock):
                wires[-1].module = functools.partial(along_steps, module)
                wires[-1].sources = [*sources, STEPS]
            examples[name] = wires[-1]({**examples, STEPS: 1})
            sources = [name]
        return wires

    def run_cycle(self, values: dict[str, Any]) -> None:
        """As one would write it by hand: all that can be is computed outside the loop."""
        steps, rows = values[STEPS], values[self.sequences[0]]
        cycle = [
            replace(wire, module=functools.partial(operator.mul, wire.module.factor()))
            if isinstance(wire.module, Stabilizer)
            else wire
            for wire in self.cycle
        ]
        read = {s for wire in cycle for s in wire.sources if s in values and s not in self.lone}
        blocks = {name: values[str(name)].chunk(steps) for name in read}
        now: dict[Any, Tensor] = {name: values[name] for name in self.lone}
        for name, shape in self.shapes.items():
            now[self.delays[name]] = next(self.parameters()).new_zeros(len(rows) // steps, *shape)
        wanted = {s for wire in self.after for s in wire.sources} | {*self.criteria["loss"]["in"]}
        kept: dict[str, list[Tensor]] = {
            name: [] for name in (*self.delays, *(wire.name for wire in cycle)) if name in wanted
        }
        for step in range(steps):
            now |= {name: now[source] for name, source in self.delays.items()}
            now |= {name: parts[step] for name, parts in blocks.items()}
            for wire in cycle:
                now[wire.name] = wire(now)
            for name, parts in kept.items():
                parts.append(now[name])
        values |= {name: torch.cat(parts) for name, parts in kept.items()}

    def forward(self, inputs: dict[str, Tensor], criterion: str = "loss") -> Tensor:
        values: dict[str, Any] = inputs | {name: getattr(self, name) for name in self.lone}
        for name in self.sequences:
            values[STEPS] = inputs[name].shape[1]
            values[name] = inputs[name].transpose(0, 1).flatten(0, 1)
        for wire in self.before:
            values[wire.name] = wire(values)
        if self.delays:
            self.run_cycle(values)
        for wire in self.after:
            values[wire.name] = wire(values)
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
    # PyTorch lacks these options, and works like this.
    implied = dict.fromkeys(("rate_per_sample", "rate_in_velocity", "l1", "cntk_eps"), False)
    implied["unit_gain"] = "adam" in kind
    # PyYAML reads 1e-8 as text.
    options: dict[str, Any] = {
        key: tuple(map(float, value)) if isinstance(value, list) else float(value)
        for key, value in job["learner"].items()
        if key not in ("type", "rate") and value != implied.get(key)
    }
    if kind == "momentum":
        options.setdefault("momentum", 0.9)
    return OPTIMIZERS[kind](parameters, lr=rate_in_epoch(job, 0), **options, **extra)
