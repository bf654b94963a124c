"""What a graph means, from the ops' definitions: one step of one sequence at a time, in PyTorch.

A value's place is (sequence, step). The step is None without a sequence axis, and a pair on a
nested one. Nothing here packs, and a cycle is plain recursion.
"""

import functools
import math
import operator

import torch

import recurrent_layers

LONE, BATCH, STEPS, NESTED = range(4)

POINTWISE = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "negate": torch.neg,
    "exp": torch.exp,
    "add": lambda *terms: functools.reduce(operator.add, terms),
    "multiply": lambda *factors: functools.reduce(operator.mul, factors),
    "subtract": operator.sub,
    "less": lambda a, b: (a < b).double(),
    "where": lambda c, a, b: torch.where(c != 0, a, b),
    "alias": lambda x: x,
    "block": lambda root, *arguments, kind: root,
    "cast": lambda x, type: x if type.startswith("float") else x.detach().trunc(),
    "stop_gradient": torch.Tensor.detach,
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "hardmax": lambda x: (torch.arange(x.numel()) == x.argmax()).double().reshape(x.shape),
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x: x.permute(*reversed(range(x.dim()))),
    "concat": lambda *parts, axis=-1: torch.cat(parts, axis),
    "slice": lambda x, axis=-1, begin=0, end=0: x.movedim(axis, 0)[begin : end or None].movedim(
        0, axis
    ),
    "reduce_sum": lambda x, axes=None: x.sum() if axes is None else x.sum(axes),
    "reduce_mean": lambda x, axes: x.mean(axes),
    "cross_entropy_with_softmax": lambda z, label: z.logsumexp(0) - (z * label).sum(),
}

FOLDS = {
    "sequence_reduce_sum": lambda x: x.sum(0),
    "sequence_reduce_mean": lambda x: x.mean(0),
    "sequence_reduce_max": lambda x: x.amax(0),
}

# The input whose dynamic axes the result has, where that is not the one with the most.
AXES_FROM = {
    "sequence_scatter": 1,
    "packed_index": 1,
    "gather_packed": 1,
    "scatter_packed": 2,
    "sequence_broadcast_as": 1,
    "to_sequence_like": 1,
    "past_value": 0,
    "future_value": 0,
    **dict.fromkeys(recurrent_layers.OPS, 0),
}
DROP_STEPS = {"sequence_first", "sequence_last", "sequence_unpack", "sequence_unpack_mask"}


def repeated_steps(counts):
    steps, total = [], 0
    for step, count in enumerate(counts):
        total += float(count)
        steps += [step] * (math.ceil(total) - len(steps))
    return steps


class Reference:
    def __init__(self, data, parameters):
        self.data, self.parameters = data, parameters
        self.count = len(next(iter(data.values()))) if data else 1
        for method in ("level", "steps", "at", "layer"):
            setattr(self, method, functools.cache(getattr(self, method)))

    def model(self, node):
        if node.op in AXES_FROM:
            return node.inputs[AXES_FROM[node.op]]
        return max(node.inputs, key=self.level)

    def level(self, node):
        op, options = node.op, node.options
        if op == "input":
            return STEPS if options.get("sequence") else BATCH
        if op in ("parameter", "constant", "unpack_batch"):
            return LONE
        one_step = op == "sequence_slice" and options.get("end", 0) - options.get("begin", 0) == 1
        if op in DROP_STEPS or op == "to_batch" or one_step:
            return BATCH
        if op in FOLDS:
            return self.level(node.inputs[0]) - 1
        if op == "sequence_attention":
            return max(BATCH, self.level(node.inputs[0]))
        return {"to_sequence": STEPS, "sequence_nest": NESTED}.get(op) or self.level(
            self.model(node)
        )

    def numbers(self, node, i):
        return [self.at(node, i, t).item() for t in self.steps(node, i)]

    def sources(self, node, i):
        """The steps of its first input that an op on a new axis takes."""
        if node.op == "sequence_slice":
            whole = self.steps(node.inputs[0], i)
            return whole[node.options.get("begin", 0) : node.options.get("end") or None]
        return repeated_steps(self.numbers(node.inputs[-1], i))

    def steps(self, node, i):
        op, inputs = node.op, node.inputs
        if self.level(node) < STEPS:
            return [None]
        if op == "input":
            return list(range(len(self.data[node.name][i])))
        if op in ("sequence_slice", "sequence_where", "sequence_gather"):
            return list(range(len(self.sources(node, i))))
        if op == "to_sequence":
            whole = len(self.at(inputs[0], i, None))
            return list(range(int(self.numbers(inputs[1], i)[0]) if inputs[1:] else whole))
        if op == "sequence_nest":
            return [(t, u) for t in self.steps(inputs[1], i) for u in self.steps(inputs[0], i)]
        if op in FOLDS:
            return self.outer_steps(inputs[0], i)
        return self.steps(inputs[0] if op == "sequence_attention" else self.model(node), i)

    def outer_steps(self, node, i):
        while node.op != "sequence_nest":
            node = self.model(node)
        return self.steps(node.inputs[1], i)

    def read(self, node, i, t):
        """Broadcast from fewer dynamic axes."""
        level = self.level(node)
        step = None if level < STEPS else t[0] if level == STEPS and isinstance(t, tuple) else t
        return self.at(node, i if level else 0, step)

    def group(self, node, i, t):
        """All steps that fold together with t."""
        outer = t[0] if isinstance(t, tuple) else t
        steps = self.steps(node, i)
        nested = self.level(node) == NESTED
        return [self.at(node, i, s) for s in steps if not nested or s[0] == outer]

    def zeros_like(self, node):
        if node.op == "placeholder":
            return torch.zeros(node.options["shape"], dtype=torch.float64)
        found = ((i, t) for i in range(self.count) for t in self.steps(node, i))
        if place := next(found, None):
            return torch.zeros_like(self.at(node, *place))
        return self.zeros_like(node.inputs[0])

    def sequences(self, node):
        def stacked(i):
            values = [self.at(node, i, t) for t in self.steps(node, i)]
            return torch.stack(values) if values else torch.zeros(0, dtype=torch.float64)

        return [stacked(i) for i in range(self.count if self.level(node) else 1)]

    def own(self, node):
        prefix = f"{node.name}."
        items = self.parameters.items()
        return {name.removeprefix(prefix): x for name, x in items if name.startswith(prefix)}

    def layer(self, node):
        initial = [[self.read(x, i, None) for i in range(self.count)] for x in node.inputs[1:]]
        sequences = self.sequences(node.inputs[0])
        return recurrent_layers.OPS[node.op](sequences, initial, self.own(node), **node.options)

    def at(self, node, i, t):
        if node.op in POINTWISE:
            return POINTWISE[node.op](*(self.read(x, i, t) for x in node.inputs), **node.options)
        if node.op in FOLDS:
            values = self.group(node.inputs[0], i, t)
            return FOLDS[node.op](torch.stack(values or [self.zeros_like(node.inputs[0])]))
        if node.op in recurrent_layers.OPS:
            return self.layer(node)[i][t]
        return getattr(self, f"op_{node.op}")(node, i, t, *node.inputs, **node.options)

    def op_input(self, node, i, t, **_):
        return self.data[node.name][i][... if t is None else t]

    def op_parameter(self, node, *_, **__):
        return self.parameters[node.name]

    def op_constant(self, *_, value):
        return torch.tensor(value, dtype=torch.float64)

    def op_placeholder(self, node, i, t, *_, **__):
        return self.at(node.target, i, t)

    def op_dense(self, node, i, t, x, units, bias=True):
        own = self.own(node)
        return own["weight"] @ self.read(x, i, t).flatten() + (own["bias"] if bias else 0)

    def op_embedding(self, node, i, t, x, units):
        return self.read(x, i, t) @ self.own(node)["weight"]

    def op_conv(self, node, i, t, x, filters, kernel, pad):
        own = self.own(node)
        return torch.conv2d(self.read(x, i, t)[None], own["weight"], own["bias"], padding=pad)[0]

    def op_stabilizer(self, node, i, t, x):
        return recurrent_layers.stabilize(self.read(x, i, t), self.own(node)["weight"])

    def op_gru_cell(self, node, i, t, x, h, units):
        rows = (self.read(value, i, t)[None] for value in (x, h))
        return torch.gru_cell(*rows, *self.own(node).values())[0]

    def beyond(self, x, i, state, initial, index):
        """`index` counts from the start of an initial sequence, or from its end if negative."""
        if state is None:
            return self.zeros_like(x) + initial
        steps = self.steps(state, i)
        return self.zeros_like(x) + self.read(state, i, steps[index if steps[1:] else 0])

    def op_past_value(self, _, i, t, x, state=None, offset=1, initial=0):
        return (
            self.at(x, i, t - offset)
            if t >= offset
            else self.beyond(x, i, state, initial, t - offset)
        )

    def op_future_value(self, _, i, t, x, state=None, offset=1, initial=0):
        over = t + offset - len(self.steps(x, i))
        return self.at(x, i, t + offset) if over < 0 else self.beyond(x, i, state, initial, over)

    def op_sequence_is_within(self, _, i, t, x, steps):
        whole = self.steps(x, i)
        return torch.tensor(float(t in (whole[:steps] if steps >= 0 else whole[steps:]))).double()

    def op_sequence_is_first(self, node, i, t, x):
        return self.op_sequence_is_within(node, i, t, x, 1)

    def op_sequence_is_last(self, node, i, t, x):
        return self.op_sequence_is_within(node, i, t, x, -1)

    def pick(self, x, i, step):
        found = self.steps(x, i)[step : step + 1 or None]
        return self.at(x, i, found[0]) if found else self.zeros_like(x)

    def op_sequence_first(self, _, i, t, x):
        return self.pick(x, i, 0)

    def op_sequence_last(self, _, i, t, x):
        return self.pick(x, i, -1)

    def op_sequence_slice(self, node, i, t, x, begin=0, end=0):
        return self.pick(x, i, begin) if t is None else self.at(x, i, self.sources(node, i)[t])

    def op_sequence_softmax(self, _, i, t, x):
        return (self.at(x, i, t) - torch.stack(self.group(x, i, t)).logsumexp(0)).exp()

    def op_sequence_where(self, node, i, t, _):
        return torch.tensor(self.sources(node, i)[t]).double()

    def op_sequence_gather(self, node, i, t, x, _):
        return self.at(x, i, self.sources(node, i)[t])

    def scattered(self, x, i, t, targets):
        return sum(
            (self.at(x, i, k) for k, to in enumerate(targets) if to == t), self.zeros_like(x)
        )

    def op_sequence_scatter(self, node, i, t, x, _):
        return self.scattered(x, i, t, self.sources(node, i))

    def op_packed_index(self, _, i, t, x, steps):
        return self.at(steps, i, t).detach()

    def op_gather_packed(self, _, i, t, x, index):
        return self.at(x, i, int(self.at(index, i, t)))

    def op_scatter_packed(self, _, i, t, x, index, like):
        return self.scattered(x, i, t, self.numbers(index, i))

    def op_sequence_broadcast_as(self, _, i, t, x, like):
        return self.read(x, i, 0 if self.steps(x, i) == [0] else t)

    def op_zeros_with_dynamic_axes_like(self, *_):
        return torch.zeros((), dtype=torch.float64)

    def op_sequence_nest(self, _, i, t, x, outer):
        return self.at(x, i, t[1])

    def op_sequence_attention(self, _, i, t, query, keys, values=None, scale=None):
        if not self.steps(keys, i):
            return self.zeros_like(values or keys)
        asked = self.read(query, i, t).flatten()
        scores = torch.stack(self.group(keys, i, None)).flatten(1) @ asked
        weights = (scores * (scale or len(asked) ** -0.5)).softmax(0)
        return torch.tensordot(weights, torch.stack(self.group(values or keys, i, None)), 1)

    def longest(self, x):
        return max(len(self.steps(x, i)) for i in range(self.count))

    def op_sequence_unpack(self, _, i, t, x, padding=0):
        rows = self.group(x, i, None)
        return torch.stack(rows + [self.zeros_like(x) + padding] * (self.longest(x) - len(rows)))

    def op_sequence_unpack_mask(self, _, i, t, x):
        return (torch.arange(self.longest(x)) < len(self.steps(x, i))).double()

    def op_to_sequence(self, _, i, t, x, lengths=None):
        return self.at(x, i, None)[t]

    op_to_sequence_like = op_to_sequence

    def op_to_batch(self, _, i, t, x):
        return self.at(x, 0, None)[i]

    def op_unpack_batch(self, _, i, t, x):
        return torch.cat(self.sequences(x))
