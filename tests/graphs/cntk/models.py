"""Writes models/: small models that CNTK 2.7 saved, with its answers for them. See README.md.

An answer has the inputs, the outputs, and the gradient of the sum of the outputs' squares for each
input and parameter that has a name of its own.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

import cntk as c
from cntk import layers, sequence

FOLDER = Path(__file__).with_suffix("")
LENGTHS = [4, 3, 5]
random = np.random.RandomState(0)
data = {}


def normal(*shape):
    return random.normal(size=shape).round(2).astype(np.float32)


def given(name, values, axis=None, **options):
    """An input. It is a sequence if `values` is a list."""
    options = dict({"needs_gradient": True, "dtype": values[0].dtype}, name=name, **options)
    if isinstance(values, list):
        axis = c.Axis(axis) if axis else c.Axis.default_dynamic_axis()
        x = sequence.input_variable(values[0].shape[1:], sequence_axis=axis, **options)
    else:
        x = c.input_variable(values.shape[1:], **options)
    data[x] = values
    return x


def samples(name, *shape):
    return given(name, normal(2, *shape))


def steps(name, *shape, lengths=LENGTHS, **options):
    return given(name, [normal(length, *shape) for length in lengths], **options)


def labels(name, classes, indices, **options):
    eye = np.eye(classes, dtype=np.float32)
    values = [eye[i] for i in indices] if isinstance(indices[0], list) else eye[indices]
    return given(name, values, needs_gradient=False, **options)


def weight(name, *shape):
    return c.parameter(init=normal(*shape) / 2, name=name)


def flat(values):
    parts = values if isinstance(values, list) else [values]
    return [float(f"{x:.7g}") for part in parts for x in np.ravel(part)]


def describe(variable, values):
    if len(variable.dynamic_axes) < 2:
        return {"shape": variable.shape, "values": flat(values)}
    return {"shape": variable.shape, "values": flat(values), "lengths": list(map(len, values))}


def fed(function):
    return {
        x: list(map(csr_matrix, data[x])) if x.is_sparse else data[x] for x in function.arguments
    }


def gradients(outputs):
    total, names = {}, [x.name for x in c.combine(outputs).inputs]
    for y in outputs:
        squares = c.square(y)
        leaves = [
            x for x in squares.inputs if x.needs_gradient and x.name and names.count(x.name) == 1
        ]
        if leaves:
            found = squares.grad(fed(squares), leaves)
            for x in leaves:
                part = np.array(flat(found[x] if len(leaves) > 1 else found))
                total[x.name] = total.get(x.name, 0) + part
    return {name: flat(values) for name, values in total.items()}


def save(build):
    """A case may give a second list of outputs, which stands in for the first on a CPU."""
    built = build()
    saved, outputs = built if isinstance(built, tuple) else (built, built)
    model, outputs = c.combine(saved), c.combine(outputs).outputs
    model.save(str(FOLDER / f"{build.__name__}.model"))
    answer = {
        "inputs": {x.name: describe(x, data[x]) for x in model.arguments},
        "outputs": [describe(y, c.combine([y]).eval(fed(c.combine([y])))) for y in outputs],
        "gradients": {} if build.__name__.endswith("_values") else gradients(outputs),
    }
    text = json.dumps(answer, separators=(",", ":"), sort_keys=True)
    (FOLDER / f"{build.__name__}.json").write_text(text + "\n")


def unary():
    x = samples("x", 2, 2)
    small, positive = c.tanh(x) * 0.9, c.abs(x) + 0.5
    everywhere = (c.negate, c.sigmoid, c.relu, c.exp, c.sin, c.cos, c.sinh, c.cosh, c.elu, c.atan)
    composed = (c.asinh, c.softplus, c.softsign, c.selu, c.leaky_relu, c.alias, c.softmax)
    return (
        [op(x) for op in everywhere + composed]
        + [op(small) for op in (c.asin, c.acos, c.atanh)]
        + [op(positive) for op in (c.log, c.sqrt, c.reciprocal)]
        + [c.stop_gradient(x) * x, c.softmax(x, axis=0), c.log_softmax(x, axis=1)]
        + [c.straight_through_impl(x) + x]
    )


def binary():
    a, b, w = samples("a", 2, 3), samples("b", 3), weight("w", 2, 1)
    ops = (c.plus, c.minus, c.element_times, c.element_divide, c.log_add_exp)
    return [op(a, b) for op in ops] + [
        c.pow(a, 2),
        c.clip(a, -0.5, c.abs(b)),
        c.element_select(c.greater(a, 0), b, w),
        c.element_max(a, b),
        c.param_relu(w, a),
    ]


def guard_values():
    """With tan and pow, whose gradients in CNTK disagree with its own finite differences."""
    x = given("x", np.array([[0, -1, 5e-38, 2, 0, 0, -2.5, 1e18]], np.float32))
    y = given("y", np.array([[-1, 2, 1, -2, 0, 2, 3, 1]], np.float32))
    tame = c.clip(x, -9, 9)
    comparisons = (c.equal, c.not_equal, c.less, c.less_equal, c.greater, c.greater_equal)
    return (
        [c.log(x), c.sqrt(tame), c.pow(tame, y), c.element_divide(1, y), c.atan(x), c.asinh(-x)]
        + [
            op(tame)
            for op in (c.tan, c.floor, c.ceil, c.round, c.hardmax, c.ones_like, c.zeros_like)
        ]
        + [op(tame, y) for op in comparisons]
    )


def shapes():
    x, y = samples("x", 2, 3, 4), samples("y", 3, 1)
    return [
        c.reshape(x, (4, -1)),
        c.reshape(x, (2, 6), 1, 3),
        c.reshape(y, (1,), 0, 0),
        c.swapaxes(x, 0, 2),
        c.transpose(x, (1, 2, 0)),
        c.slice(x, 1, 1, 0),
        c.slice(x, [0, 2], [1, -3], [2, 4], [1, -2]),
        c.splice(x, y, axis=2),
        c.splice(y, y * 2, axis=-3),
        c.squeeze(y),
        c.squeeze(c.expand_dims(y, 1), 1),
        c.flatten(x, 2),
        c.pad(y, [(1, 0), (2, 1)], c.CONSTANT_PAD, 1.5),
        c.pad(x[0], [(0, 0), (2, 1), (0, 1)], c.REFLECT_PAD),
        c.pad(y, [(0, 3), (1, 0)], c.SYMMETRIC_PAD),
        c.top_k(x, 2).outputs[0],
        c.gather(weight("w", 4, 2), given("i", np.float32([[3, 0], [1, 1]]), needs_gradient=False)),
    ]


def index_values():
    x, i = samples("x", 3, 4), given("i", np.float32([[3, 0], [1, 2]]))
    return [
        c.argmax(x, 0),
        c.argmin(x, 1),
        c.argmax(x, c.Axis.all_static_axes()),
        c.top_k(x, 2, axis=0).outputs[1],
        c.one_hot(i, 4),
        c.one_hot(i, 4, axis=0),
        c.eye_like(c.constant(normal(2, 3)), False),
        c.dropout(x, 0.5),
        c.cast(x, np.float64),
        c.unpack_batch(x),
        c.assign(c.constant(1.0), c.reduce_sum(weight("w", 2))),
    ]


def reductions():
    x = samples("x", 2, 3, 2)
    ops = (c.reduce_sum, c.reduce_mean, c.reduce_max, c.reduce_min, c.reduce_prod)
    return [op(x, 1) for op in (*ops, c.reduce_log_sum_exp, c.reduce_l2)] + [
        c.reduce_sum(x),
        c.reduce_mean(x, [0, 2]),
        c.reduce_max(x, [0, 1], keepdims=False),
        c.reduce_sum(x, c.Axis.all_static_axes()),
        c.reduce_mean(x, c.Axis.all_axes()),
        c.reduce_sum(x, c.Axis.default_batch_axis()),
        c.reduce_mean(x, [1, c.Axis.default_batch_axis()]),
    ]


def products():
    x, v = samples("x", 2, 3), samples("v", 3)
    words = labels("words", 5, [[1, 4], [0]], is_sparse=True)
    return [
        c.times(x, weight("a", 3, 2)),
        c.times(x, weight("b", 2, 3, 2), infer_input_rank_to_map=0),
        c.times(v, weight("c", 3, 2, 2), 2),
        c.times(x, c.transpose(x, (1, 0))),
        c.times_transpose(v, weight("d", 4, 3)),
        c.times_transpose(v, v),
        c.times(words, c.constant(normal(5, 2))),
        c.cosine_distance(v, c.exp(v)),
        c.cosine_distance_with_negative_samples(v, c.sin(v), 1, 1),
        layers.LayerNormalization()(v),
    ]


def convolutions():
    x, line = samples("x", 2, 6, 5), samples("line", 2, 8)
    k, even = weight("k", 2, 2, 3, 3), weight("even", 1, 2, 2, 4)
    same, valid = [False, True, True], [False]
    return [
        c.convolution(k, x, auto_padding=same),
        c.convolution(k, x, (2, 2, 2), auto_padding=same),
        c.convolution(k, x, (2, 2, 3), auto_padding=valid),
        c.convolution(k, x, (2, 4, 1), auto_padding=[False, False, True]),
        c.convolution(even, x, (2, 3, 2), auto_padding=same),
        c.convolution(weight("point", 1, 2, 1, 1), x, (2, 3, 3), auto_padding=same),
        c.convolution(weight("short", 3, 2, 3), line, (2, 2), auto_padding=[False, True]),
        c.convolution(weight("bare", 2, 3), c.reshape(line, 16), (3,), reduction_rank=0),
        c.local_response_normalization(x[:, :2, :2], 1, 1.0, 0.5, 0.75),
    ]


def convolution_values():
    """On a CPU, CNTK has no dilation, and no gradient for some of the others."""
    x, same = samples("x", 2, 5, 4), [False, True, True]
    wide, holed = weight("wide", 1, 2, 2, 2), np.zeros((1, 2, 3, 3), np.float32)
    holed[..., ::2, ::2] = wide.value
    dilated = c.convolution(wide, x, auto_padding=same, dilation=(1, 2, 2))
    others = [
        c.convolution(weight("groups", 4, 1, 3, 3), x, auto_padding=same, groups=2),
        c.convolution(weight("whole", 2, 3, 3), x, auto_padding=same),
    ]
    return [dilated, *others], [c.convolution(c.constant(holed), x, auto_padding=same), *others]


def transposed():
    x, k = samples("x", 2, 3, 2), weight("k", 2, 1, 3, 2)
    same = [False, True, True]
    return [
        c.convolution_transpose(k, x, (1, 2, 2), auto_padding=[False]),
        c.convolution_transpose(k, x, (1, 2, 1), auto_padding=same),
        c.convolution_transpose(k, x, (1, 2, 2), auto_padding=same, output_shape=(1, 6, 4)),
    ]


def pooling():
    x = given("x", np.float32(random.permutation(120) / 40 - 1.5).reshape(2, 2, 6, 5))  # no ties
    most, mean = c.MAX_POOLING, c.AVG_POOLING
    pooled = c.pooling(x, most, (2, 2), (2, 2))
    regions = given("regions", np.float32([[[0, 0, 6, 8]], [[2, 2, 8, 6]]]), needs_gradient=False)
    return [
        pooled,
        c.pooling(x, most, (3, 3), (2, 2), [True]),
        c.pooling(x, most, (3, 2), (2, 2), ceil_out_dim=True),
        c.pooling(x, mean, (3, 2), (2, 2), ceil_out_dim=True),
        c.pooling(x, mean, (3, 3), (3, 3), [True]),
        c.pooling(x, mean, (3, 3), (2, 2), [True], include_pad=True),
        c.pooling(x, most, (2, 3, 3), (1, 3, 2)),
        c.pooling(x, mean, (4,), (1,)),
        layers.GlobalAveragePooling()(x),
        # Its gradient loses what is negative.
        c.unpooling(c.exp(pooled), x, c.MAX_UNPOOLING, (2, 2), (2, 2)),
        c.roipooling(x, regions, most, (2, 3), 0.5),
        c.crop_manual(x, pooled, 1, 2),
    ]


def batch_norm():
    def normalized(x, name, shape, spatial, **options):
        learned = weight(f"{name}_scale", *shape), weight(f"{name}_bias", *shape)
        running = c.constant(normal(*shape)), c.constant(np.abs(normal(*shape)) + 0.5)
        return c.batch_normalization(x, *learned, *running, spatial, **options)

    x = given("x", normal(3, 2, 2, 3))
    return [
        normalized(x, "spatial", (2,), True, running_count=c.constant(7.0)) * x,
        normalized(x, "each", (2, 2, 3), False, epsilon=0.01, running_count=c.constant(0.0)) * x,
    ]


def sequences():
    x, y, each = steps("x", 2), steps("y", 2), given("each", normal(3, 2))
    keep = c.greater(y[0], -0.3) + sequence.is_first(y)
    kept = sequence.gather(x, c.greater(keep, 0))
    padded, mask = sequence.unpack(x, 0.5).outputs
    return [
        sequence.past_value(x, weight("initial", 2), 2),
        sequence.future_value(x, 0.25),
        sequence.past_value(x, each),
        sequence.first(x),
        sequence.last(x) * sequence.first(y),
        sequence.slice(x, 1, 0) * sequence.slice(y, 0, -1),
        sequence.slice(x, 1, 3),
        sequence.slice(x, 1, -1),
        sequence.slice(x, -2, -1),
        sequence.slice(x, 0, 2),
        sequence.is_last(x) * x,
        sequence.where(c.greater(keep, 0)),
        kept,
        sequence.scatter(kept, c.greater(keep, 0)),
        sequence.broadcast_as(each, x),
        sequence.reduce_sum(x),
        sequence.reduce_max(x),
        sequence.softmax(x),
        c.to_sequence_like(padded * 2, x),
        c.reduce_sum(padded, 0) + c.reduce_sum(mask),
        c.to_sequence(c.reshape(each, (2, 1))),
    ]


def recurrences():
    x = steps("x", 2)
    with layers.default_options(init=c.normal(0.5, seed=1)):
        cell = layers.LSTM(2, 3, use_peepholes=True, enable_self_stabilization=True)
        return [
            layers.Recurrence(cell)(x),
            layers.Recurrence(layers.GRU(2), go_backwards=True)(x),
            layers.Fold(layers.RNNStep(2), initial_state=weight("start", 2))(x),
        ]


def cycle_entered_before_its_delay():
    """The file then has no placeholder, and so no shape, at the delay."""
    x, before = steps("x", 2), c.placeholder((3,), c.Axis.default_input_variable_dynamic_axes())
    y = c.tanh(c.times(before, weight("u", 3, 2)) + x)
    y.replace_placeholders({before: sequence.past_value(c.times(y, weight("v", 2, 3))).output})
    return [y]


def attention():
    source, target = steps("source", 2, axis="a"), steps("target", 2, lengths=[2, 3, 1], axis="b")
    with layers.default_options(init=c.normal(0.5, seed=1), enable_self_stabilization=False):
        attend, cell = layers.AttentionModel(3), layers.RNNStep(2)
    before = c.placeholder((2,), target.dynamic_axes)
    h = cell(before, c.splice(target, attend(source, before)))
    return [h.replace_placeholders({before: sequence.past_value(h).output})]


def cudnn_stack_values():
    x, kinds = steps("x", 3), [("lstm", 2, True), ("rnnTanh", 1, False), ("rnnReLU", 1, True)]
    stacks = [
        c.optimized_rnnstack(x, c.parameter((-1, -1), c.normal(0.5, seed=1)), 2, depth, both, kind)
        for kind, depth, both in kinds
    ]
    return stacks, [c.misc.convert_optimized_rnnstack(c.alias(stack)) for stack in stacks]


def losses():
    z, y = given("z", normal(3, 4)), labels("y", 4, [2, 0, 3])
    return [
        c.cross_entropy_with_softmax(z, y),
        c.squared_error(z, y),
        c.binary_cross_entropy(c.sigmoid(z), y),
    ]


def criterion_values():
    z, y = given("z", normal(6, 4)), labels("y", 4, [2, 0, 3, 1, 1, 0])
    gain = given("gain", np.float32([[3], [1], [0], [7], [2], [1]]), needs_gradient=False)
    group = given("group", np.float32([[1], [1], [1], [2], [2], [2]]), needs_gradient=False)
    return [
        c.classification_error(z, y),
        c.classification_error(z, y, topN=2),
        c.weighted_binary_cross_entropy(c.sigmoid(z[0]), y[0], gain + 1),
        c.lambda_rank(z[1], gain, group),
        c.ndcg_at_1(z[1], gain, group),
    ]


def speech_values():
    z = steps("z", 4, lengths=[6, 4])
    y = labels("y", 4, [[0, 0, 2, 2, 1, 1], [1, 1, 0, 0]])
    for frames in data[y]:
        frames[::2] *= 2
    return [
        c.forward_backward(c.labels_to_graph(y), z, 3),
        c.edit_distance_error(z, y),
        c.edit_distance_error(z, y, squashInputs=True, tokensToIgnore=[2]),
    ]


def random_values():
    """Draws that are certain."""
    x, weights = samples("x", 3), c.constant(np.float32([0, 0, 5]))
    return [
        c.floor(c.random.uniform_like(x, 2, 2.5)),
        c.round(c.random.normal((2, 3), np.float32, 4, 0.001)),
        c.round(c.random.gumbel_like(x, -3, 0.001)),
        c.random.bernoulli((2,), np.float32, 1),
        c.times(c.random_sample(weights, 2, True), weight("w", 3, 2)),
        c.random_sample_inclusion_frequency(weights + 1, 2, True),
    ]


def doubles():
    x = given("x", normal(2, 3).astype(np.float64))
    return [c.tanh(c.times(x, c.parameter(init=normal(3, 2), dtype=np.float64, name="w")))]


def from_version_1():
    """The way that the refusal of a v1 file recommends."""
    x, image, y = steps("x", 2), steps("image", 1, 4, 3), steps("y", 2)
    with layers.default_options(init=c.normal(0.5, seed=1)):
        seen = layers.MaxPooling((2, 2), 2)(layers.Convolution2D(2, 2, pad=True)(image))
        z = layers.Dense(2)(seen) + layers.Recurrence(layers.RNNStep(2))(x)
    with tempfile.NamedTemporaryFile() as old:
        c.debugging.save_as_legacy_model(c.combine(z, c.squared_error(z, y)), old.name)
        model = c.load_model(old.name)
    by_name = {v.name: data[v] for v in (x, image, y)}
    data.update({v: by_name[v.name] for v in model.arguments})
    return list(model.outputs)


FOLDER.mkdir(exist_ok=True)
for case in (
    *(unary, binary, guard_values, shapes, index_values, reductions, products),
    *(convolutions, convolution_values, transposed, pooling, batch_norm),
    *(sequences, recurrences, cycle_entered_before_its_delay, attention, cudnn_stack_values),
    *(losses, criterion_values, speech_values, random_values, doubles, from_version_1),
):
    random.seed(0)
    save(case)
