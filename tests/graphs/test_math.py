"""Element-wise ops, reductions, products and indexing: values and gradients against PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import stepwise
from graphs import Table
from scene import RAGGED, WITH_EMPTY, case
from stepwise import Reference

UNARY = ["abs", "sin", "cos", "sinh", "cosh", "square", "floor", "ceil", "expm1"]
BINARY = ["maximum", "minimum"]
COMPARISONS = ["equal", "not_equal", "less_equal", "greater", "greater_equal"]


def comparison(name):
    return lambda a, b: getattr(torch, name.replace("equal", "eq") if name == "equal" else name)(
        a, b
    ).double()


def flat_axes(x, axes):
    """The axes, merged into a last one."""
    axes = list(range(x.dim())) if axes is None else [a % x.dim() for a in np.ravel(axes)]
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    ones = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    order = [axis for axis in range(x.dim()) if axis not in axes] + axes
    return x.permute(order).reshape(*kept, -1), ones


def reduction(function):
    def reduce(x, axes=None, keep_dims=False):
        merged, ones = flat_axes(x, axes)
        return function(merged, -1).reshape(ones) if keep_dims else function(merged, -1)

    return reduce


REDUCTIONS = {
    "reduce_sum": reduction(torch.sum),
    "reduce_mean": reduction(torch.mean),
    "reduce_max": reduction(torch.amax),
    "reduce_min": reduction(torch.amin),
    "reduce_prod": reduction(torch.prod),
    "reduce_log_sum_exp": reduction(torch.logsumexp),
}


def by_numpy(x, rearrange):
    """Lets NumPy move the values' places, so that the gradient follows."""
    places = rearrange(np.arange(x.numel()).reshape(x.shape))
    return x.flatten()[torch.tensor(places.copy())]


def sliced(x, axis=-1, begin=0, end=0, stride=1):
    for a, b, e, s in zip(*np.broadcast_arrays(np.ravel(axis), begin, end, stride), strict=True):
        x = by_numpy(x.movedim(a, 0), lambda p, b=b, e=e, s=s: p[b : e or None][::s]).movedim(0, a)
    return x


def padded(x, before, after, mode="constant", value=0):
    widths = list(zip(before, after, strict=True))
    if mode == "constant":
        return functional.pad(x, [n for pair in reversed(widths) for n in pair], value=value)
    return by_numpy(x, lambda places: np.pad(places, widths, mode))


def concatenated(*parts, axis=-1):
    rank = max(-axis, *(x.dim() for x in parts))
    parts = [x.reshape((1,) * (rank - x.dim()) + x.shape).movedim(axis, 0) for x in parts]
    common = torch.broadcast_shapes(*(x.shape[1:] for x in parts))
    return torch.cat([x.expand(len(x), *common) for x in parts]).movedim(0, axis)


def product(a, b, transpose_a=False, transpose_b=False, output_rank=None):
    if output_rank is not None:
        return torch.tensordot(a, b, b.dim() - output_rank)
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


def quantized(a, b, shift_a=1, shift_b=1):
    def rounded(x, shift):
        factor = 32767 / (x.abs().max() * 2**shift)
        return (x * factor).round() / factor

    return (rounded(a, shift_a) @ rounded(b, shift_b)).detach()


def gathered(x, indices, axis=0):
    size = x.shape[axis]
    indices = indices.long()
    indices = torch.where((indices >= -size) & (indices < size), indices % size, size)
    with_zeros = torch.cat([x, 0 * x.narrow(axis, 0, 1)], axis)
    return by_numpy(with_zeros, lambda places: np.asarray(places.take(indices.numpy(), axis)))


def swapped(x, axes=(-2, -1)):
    return x.reshape((1,) * (-min(axes) - x.dim()) + x.shape).transpose(*axes)


def cosine(a, b):
    return functional.cosine_similarity(a.flatten(), b.flatten(), 0)


def softmax(x, axis=-1):
    return (x - x.logsumexp(axis, keepdim=True)).exp()


PER_SAMPLE = {
    **{name: getattr(torch, name) for name in [*UNARY, *BINARY, "asin", "acos", "reciprocal"]},
    **{name: comparison(name) for name in COMPARISONS},
    **{name: getattr(functional, name) for name in ("elu", "gelu", "silu")},
    "erf": torch.erf,
    "log1p": torch.log1p,
    "pow": torch.pow,
    "log_add_exp": torch.logaddexp,
    "round": lambda x: (x + 0.5).floor(),
    "softplus": lambda x: functional.softplus(x, threshold=700),
    "selu": functional.selu,
    "leaky_relu": lambda x, slope=0.01: functional.leaky_relu(x, slope),
    "clip": lambda x, low, high: x.clamp(low.detach(), high.detach()),
    "softmax": softmax,
    "log_softmax": lambda x, axis=-1: x - x.logsumexp(axis, keepdim=True),
    "argmin": lambda x, axis=None: x.argmin(axis).double(),
    "cumsum": lambda x, axis=-1, reverse=False: (
        x.flip(axis).cumsum(axis).flip(axis) if reverse else x.cumsum(axis)
    ),
    "top_k": lambda x, k, axis=-1, largest=True: x.topk(k, axis, largest).values,
    "top_k_indices": lambda x, k, axis=-1, largest=True: (
        x.argsort(dim=axis, descending=largest, stable=True).narrow(axis, 0, k).double()
    ),
    "matmul": product,
    "matmul_transposed": lambda a, b: a @ b.mT,
    "quantized_matmul": quantized,
    "khatri_rao_product": lambda a, b: torch.kron(b.flatten(), a.flatten()),
    "lookup_table": lambda x, table: (x.reshape(-1, len(table)) @ table).flatten(),
    "cosine_similarity": cosine,
    "reshape": lambda x, shape, begin_axis=0, end_axis=None: x.reshape(
        [*x.shape[:begin_axis], *np.ravel(shape).astype(int), *x.shape[end_axis or x.dim() :]]
    ),
    "swap_axes": swapped,
    "slice": sliced,
    "concat": concatenated,
    "pad": padded,
    "gather": gathered,
    "one_hot": lambda x, classes, axis=-1: (
        (x.long()[..., None] == torch.arange(classes)).double().movedim(-1, axis)
    ),
    "diagonal": torch.diagonal,
    "tile": lambda x, copies, axis=-1: torch.cat([x] * copies, axis),
    **REDUCTIONS,
}


class MathReference(Reference):
    """Adds those, and the ops that look beyond one sample or have parameters."""

    def level(self, node):
        lone = node.op == "sum_all" or node.options.get("batch")
        return stepwise.LONE if lone else super().level(node)

    def all_rows(self, node):
        return torch.cat([x for x in self.sequences(node) if len(x)])

    def steps(self, node, i):
        if node.op == "sequence_reshape":
            return list(range(len(self.regrouped(node, i))))
        return super().steps(node, i)

    def regrouped(self, node, i):
        values, size = self.sequences(node.inputs[0])[i].flatten(), node.options["size"]
        return functional.pad(values, (0, -len(values) % size)).reshape(-1, size)

    def at(self, node, i, t):
        if node.options.get("batch"):
            rows = self.all_rows(node.inputs[0])
            axes = [0] + [1 + axis for axis in node.options.get("axes", range(rows.dim() - 1))]
            return REDUCTIONS[node.op](rows, axes)
        if node.op in PER_SAMPLE:
            return PER_SAMPLE[node.op](*(self.read(x, i, t) for x in node.inputs), **node.options)
        return super().at(node, i, t)

    def op_sequence_reshape(self, node, i, t, *_, **__):
        return self.regrouped(node, i)[t]

    def op_sum_all(self, node, i, t, x):
        return self.all_rows(x).sum()

    def op_prelu(self, node, i, t, x, slope=None, **_):
        slope = self.read(slope, i, t) if slope else self.own(node)["weight"]
        return torch.where(self.read(x, i, t) > 0, self.read(x, i, t), slope * self.read(x, i, t))

    def op_dense(self, node, i, t, x, weight=None, activation=None, **_):
        own = self.own(node)
        if weight:
            own["weight"] = self.read(weight, i, t)
        y = functional.linear(self.read(x, i, t).flatten(), own["weight"], own.get("bias"))
        return getattr(functional, activation)(y) if activation else y

    def op_cosine_similarity_with_negatives(self, node, i, t, a, b, negatives, shift=1):
        rows = self.all_rows(b)
        own = sum(len(self.steps(b, k)) for k in range(i)) + (t or 0)
        places = [own] + [(own + shift + k) % len(rows) for k in range(negatives)]
        return torch.stack([cosine(self.read(a, i, t), rows[place]) for place in places])


def wide(g):
    """From about -9 to 9."""
    return g.multiply(g.image, 3)


def coarse(g):
    """Whole numbers, so with ties and zeros; and yet with a gradient."""
    return g.add(g.subtract(g.image, g.stop_gradient(g.image)), g.round(g.image))


def whole(g, x, factor):
    return g.cast(g.multiply(x, factor), type="int64")


def as_shape(g, x, *shape):
    return g.reshape(g.dense(x, units=int(np.prod(shape))), shape=list(shape))


def transposed_products(g, a, b):
    flags = [(False, False), (False, True), (True, False), (True, True)]
    return [
        g.matmul(
            g.swap_axes(a) if ta else a, g.swap_axes(b) if tb else b, transpose_a=ta, transpose_b=tb
        )
        for ta, tb in flags
    ]


def padded_scores(g):
    queries, keys = g.sequence_unpack(g.x), g.sequence_unpack(g.memory)
    return g.matmul(g.softmax(g.matmul(queries, keys, transpose_b=True)), keys)


def tied(g):
    table = g.parameter(shape=[7, 3])
    return g.dense(g.tanh(g.matmul(g.word, table)), table, units=7)


def in_a_loop(g):
    mixer, table = as_shape(g, g.x, 3, 3), g.parameter(shape=[3, 3])

    def step(h):
        mixed = g.add(g.x, g.matmul(mixer, g.gelu(h)), g.matmul(table, g.cumsum(h)))
        row = g.gather(table, g.argmin(mixed))
        return g.tanh(g.add(row, g.slice(g.top_k(mixed, k=3), stride=-1), g.reduce_prod(h)))

    return g.loop(g.x, [3], step)


BUILDS = {
    **{name: lambda g, name=name: getattr(g, name)(g.image) for name in UNARY},
    **{
        name: lambda g, name=name: getattr(g, name)(wide(g))
        for name in ("softplus", "elu", "selu", "leaky_relu", "gelu", "silu", "round")
    },
    "inverse trigonometry": lambda g: [f(g.multiply(g.tanh(g.x), 0.9)) for f in (g.asin, g.acos)],
    "of positive values": lambda g: [g.reciprocal(g.exp(g.x)), g.log1p(g.exp(wide(g)))],
    "log1p near 0": lambda g: g.multiply(g.log1p(g.multiply(g.x, 1e-6)), 1e6),
    "erf": lambda g: [g.erf(wide(g)), g.multiply(g.erf(g.multiply(g.x, 0.01)), 100)],
    "expm1 near 0": lambda g: g.multiply(g.expm1(g.multiply(g.x, 1e-6)), 1e6),
    "far out": lambda g: [f(g.multiply(g.x, 90)) for f in (g.softplus, g.elu, g.gelu, g.silu)],
    "halves": lambda g: g.round(g.multiply(coarse(g), 0.5)),
    "at the kinks": lambda g: [f(coarse(g)) for f in (g.abs, g.softplus, g.leaky_relu, g.elu)],
    "attributes": lambda g: [
        g.elu(g.x, alpha=0.3),
        g.leaky_relu(g.x, slope=-2),
        g.gelu(wide(g), approximate="tanh"),
    ],
    "activations": lambda g: [g.dense(g.x, units=2, activation=name) for name in ("gelu", "silu")],
    "prelu": lambda g: [g.prelu(g.x), g.prelu(g.image, shape=[2, 1, 1]), g.prelu(g.image, g.x)],
    "extremes": lambda g: [g.maximum(g.image, g.x), g.minimum(coarse(g), 1)],
    "pow": lambda g: [g.pow(g.exp(g.x), g.image), g.pow(coarse(g), 3), g.pow(coarse(g), 0)],
    "log_add_exp": lambda g: g.log_add_exp(g.multiply(g.x, 100), g.image),
    "comparisons": lambda g: [
        g.where(getattr(g, name)(coarse(g), 1), g.image, 7) for name in COMPARISONS
    ],
    "clip": lambda g: [g.clip(coarse(g), -1, 1), g.clip(g.image, g.x, g.add(g.x, 1))],
    "softmax": lambda g: [g.softmax(g.image, axis=[0, 2]), g.log_softmax(g.multiply(g.x, 200))],
    "reductions": lambda g: [
        getattr(g, name)(g.image, **options)
        for name in REDUCTIONS
        for options in ({}, {"axes": [0, 2], "keep_dims": True}, {"axes": -2})
    ],
    "reductions over the batch": lambda g: [
        getattr(g, name)(x, batch=True, **options)
        for name in REDUCTIONS
        for x, options in ((g.x, {}), (g.each, {"axes": []}), (g.image, {"axes": [1]}))
    ],
    "back from the batch": lambda g: g.subtract(g.x, g.reduce_mean(g.x, axes=[], batch=True)),
    "sum_all": lambda g: [g.sum_all(g.image), g.sum_all(g.parameter(shape=[2]))],
    "a product with zeros": lambda g: g.reduce_prod(coarse(g), axes=1),
    "a large log_sum_exp": lambda g: g.reduce_log_sum_exp(g.multiply(g.x, 300)),
    "argmin": lambda g: [g.argmin(coarse(g)), g.argmin(g.image, axis=1), g.x],
    "cumsum": lambda g: [
        g.cumsum(g.x),
        g.cumsum(g.image, axis=1, reverse=True),
        g.cumsum(g.sequence_unpack(g.x), axis=0),
    ],
    "top_k": lambda g: [g.top_k(g.image, k=2), g.top_k(g.table, k=6, axis=0, largest=False)],
    "top_k with ties": lambda g: [g.top_k_indices(coarse(g), k=2, axis=1), g.x],
    "stacks": lambda g: transposed_products(
        g, as_shape(g, g.x, 2, 4, 3), as_shape(g, g.x, 2, 3, 5)
    ),
    "a stack by a matrix": lambda g: transposed_products(g, g.image, g.parameter(shape=[3, 4])),
    "a matrix by a stack": lambda g: transposed_products(g, g.parameter(shape=[4, 3]), g.image),
    "lone matrices": lambda g: transposed_products(
        g, g.parameter(shape=[4, 3]), g.parameter(shape=[3, 2])
    ),
    "stacks that broadcast": lambda g: [
        g.matmul(g.parameter(shape=[4, 1, 5, 3]), g.image),
        g.matmul(as_shape(g, g.x, 4, 3), g.image),
    ],
    "vectors": lambda g: [
        g.matmul(g.x, g.tanh(g.x)),
        g.matmul(g.x, g.image),
        g.matmul(g.image, g.parameter(shape=[3])),
        g.matmul_transposed(g.x, g.parameter(shape=[2, 3])),
    ],
    "sparse operands": lambda g: [
        g.matmul(g.bag, g.parameter(shape=[7, 2])),
        g.matmul(g.reshape(g.bag, shape=[7, 1]), g.parameter(shape=[1, 2])),
        g.matmul(g.parameter(shape=[2, 7]), g.bag),
    ],
    "free axes": padded_scores,
    "output_rank": lambda g: [
        g.matmul(g.image, g.parameter(shape=[3, 3, 4]), output_rank=1),
        g.matmul(g.image, g.parameter(shape=[3, 2, 2]), output_rank=2),
        g.matmul(g.image, g.image, output_rank=0),
    ],
    "quantized": lambda g: [
        g.quantized_matmul(g.image, g.parameter(shape=[3, 2]), shift_a=10, shift_b=9),
        g.x,
    ],
    "khatri_rao": lambda g: g.khatri_rao_product(g.x, g.image),
    "lookup": lambda g: [g.lookup_table(x, g.parameter(shape=[3, 2])) for x in (g.x, g.image)],
    "cosine": lambda g: g.cosine_similarity(g.image, g.parameter(shape=[2, 3, 3])),
    "negatives": lambda g: [
        g.cosine_similarity_with_negatives(g.each, g.tanh(g.each), negatives=5),
        g.cosine_similarity_with_negatives(g.x, g.dense(g.x, units=3), negatives=2, shift=3),
    ],
    "tied weights": tied,
    "reshape": lambda g: [
        g.reshape(g.image, shape=[-1], begin_axis=1),
        g.reshape(g.image, shape=[1, 3], begin_axis=-2, end_axis=-1),
    ],
    "swap_axes": lambda g: [g.swap_axes(g.image, axes=[0, -1]), g.swap_axes(g.x, axes=[-1, -3])],
    "slice": lambda g: [
        g.slice(g.table, axis=0, begin=1, stride=2),
        g.slice(g.table, axis=0, end=-1, stride=-3),
        g.slice(g.image, axis=[2, 1], begin=[1, 0], stride=[-1, 9]),
    ],
    "concat": lambda g: [
        g.concat(g.parameter(shape=[3]), g.image, g.x, axis=1),
        g.concat(g.x, g.tanh(g.x), axis=-2),
    ],
    "pad": lambda g: (
        [
            g.pad(g.image, before=[1, 0, 2], after=[0, 0, 1], **options)
            for options in ({}, {"value": -1.5}, {"mode": "reflect"})
        ]
        + [g.pad(g.table, before=[6, 1], after=[2, 2], mode="symmetric")]
    ),
    "gather from a table": lambda g: g.gather(g.parameter(shape=[4, 2]), whole(g, g.image, 3)),
    "gather": lambda g: [
        g.gather(g.image, whole(g, g.x, 2), axis=1),
        g.gather(g.parameter(shape=[2, 4]), whole(g, g.x, 2), axis=-1),
        g.gather(g.x, whole(g, g.parameter(shape=[2, 2]), 4)),
    ],
    "one_hot": lambda g: (
        [g.one_hot(whole(g, g.image, 2), classes=3, axis=a) for a in (-1, 1)] + [g.x]
    ),
    "diagonal": lambda g: g.diagonal(g.reduce_sum(g.image, axes=0)),
    "tile": lambda g: [g.tile(g.x, copies=2), g.tile(g.image, copies=3, axis=1)],
    "in a loop": in_a_loop,
}

CASES = {name: case(build, RAGGED[:2]) for name, build in BUILDS.items()}
CASES["sequence_reshape"] = case(
    lambda g: [g.sequence_reshape(g.image, size=size) for size in (6, 18, 54)], RAGGED + WITH_EMPTY
)
TABLE = Table(CASES)


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name, tmp_path, monkeypatch):
    monkeypatch.setattr("graphs.Reference", MathReference)
    TABLE.check(name, tmp_path)
