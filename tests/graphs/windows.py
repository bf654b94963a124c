"""Convolution and pooling on one sample. Padding is done by hand, and the rest by PyTorch."""

import itertools
import math

import torch
from torch.nn import functional

from per_sample import with_parameters


def per_axis(value, axes):
    return list(value) if isinstance(value, list) else [value] * axes


def padding_of(size, extent, stride, pad, end):
    """`auto` is CNTK's rule."""
    if pad not in ("same", "auto"):
        pad = 0 if pad == "valid" else pad
        return pad, pad if end is None else end
    last = (math.ceil(size / stride) - 1) * stride
    total = last + extent - size
    before = max(total, 0) // 2 if pad == "same" else (extent - 1) // 2 - (size - last - 1) // 2
    return before, max(0, total - before)


def padded(x, extents, strides, pad, pad_end, value=0):
    axes = x.dim() - 1
    rows = zip(
        x.shape[1:], extents, strides, per_axis(pad, axes), per_axis(pad_end, axes), strict=True
    )
    sides = [padding_of(*row) for row in rows]
    return functional.pad(x, [side for pair in reversed(sides) for side in pair], value=value)


def extents_of(kernel, dilation):
    return [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]


def convolve(x, weight, stride=1, dilation=1, pad=0, pad_end=None, groups=1, shared=True):
    axes = x.dim() - 1
    stride, dilation = per_axis(stride, axes), per_axis(dilation, axes)
    x = padded(x, extents_of(weight.shape[-axes:], dilation), stride, pad, pad_end)
    plain = getattr(functional, f"conv{axes}d")
    own = [axis for axis, shares in enumerate(per_axis(shared, axes)) if not shares]
    total = 0
    for place in itertools.product(*map(range, weight.shape[: len(own)])):
        y = plain(x[None], weight[place], None, stride, 0, dilation, groups)[0]
        for axis, index in zip(own, place, strict=True):
            mask = torch.arange(y.shape[1 + axis]) == index
            y = y * mask.reshape(-1, *[1] * (axes - 1 - axis))
        total = total + y
    return total


def finish(y, shift, activation):
    y = y if shift is None else y + shift.reshape(-1, *[1] * (y.dim() - 1))
    return y.relu() if activation == "relu" else y


def geometry_of(x, options):
    geometry = {k: v for k, v in options.items() if k not in ("filters", "kernel", "bias")}
    return geometry | ({"groups": len(x)} if options.get("groups") == "depthwise" else {})


@with_parameters
def conv(x, weight, shift=None, activation=None, **options):
    return finish(convolve(x, weight, **geometry_of(x, options)), shift, activation)


def transposed_size(n, extent, stride, pad, end, extra):
    if pad in ("same", "auto"):
        return (n - 1) * stride + (stride if pad == "same" else 1) + extra
    return (n - 1) * stride + extent - sum(padding_of(n, extent, stride, pad, end)) + extra


@with_parameters
def conv_transpose(
    x, weight, shift=None, activation=None, output_pad=0, output_size=None, **options
):
    """The gradient of the convolution's input."""
    axes, geometry = x.dim() - 1, geometry_of(x, options)
    defaults = {"stride": 1, "pad": 0, "pad_end": None, "dilation": 1}
    *lists, dilation = (per_axis(options.get(key, value), axes) for key, value in defaults.items())
    extents = extents_of(weight.shape[-axes:], dilation)
    sizes = map(transposed_size, x.shape[1:], extents, *lists, per_axis(output_pad, axes))
    sizes = per_axis(output_size, axes) if output_size else sizes
    y = torch.zeros(options["filters"], *sizes, dtype=x.dtype, requires_grad=True)
    (y,) = torch.autograd.grad(convolve(y, weight, **geometry), y, x, create_graph=True)
    return finish(y, shift, activation)


def windows_of(x, fill, window, stride=None, pad=0, pad_end=None, ceil=False):
    """[C, positions..., taps]"""
    axes, sides = x.dim() - 1, x.shape[1:]
    window = [n if k == "all" else k for k, n in zip(per_axis(window, axes), sides, strict=True)]
    stride = per_axis(stride or window, axes)
    x = padded(x, window, stride, pad, pad_end, fill)
    for axis, (size, step) in enumerate(zip(window, stride, strict=True)):
        if ceil:
            before, whole = per_axis(pad, axes)[axis], x.shape[1 + axis]
            count = math.ceil((whole - size) / step) + 1
            count -= (count - 1) * step >= before + sides[axis]
            more = max(0, (count - 1) * step + size - whole)
            x = functional.pad(x, [0, 0] * (x.dim() - 2 - axis) + [0, more], value=fill)
        x = x.unfold(1 + axis, size, step)
    return x.flatten(1 + axes)


@with_parameters
def max_pool(x, **geometry):
    return windows_of(x, -math.inf, **geometry).max(-1).values


@with_parameters
def average_pool(x, count_pad=False, **geometry):
    cells = windows_of(torch.ones_like(x), float(count_pad), **geometry)
    return windows_of(x, 0, **geometry).sum(-1) / cells.sum(-1)


@with_parameters
def max_unpool(y, x, **geometry):
    places = windows_of(torch.arange(x.numel()).double().reshape(x.shape), -1, **geometry)
    winners = places.gather(-1, windows_of(x, -math.inf, **geometry).argmax(-1, keepdim=True))
    written = dict(zip(winners.long().flatten().tolist(), y.flatten(), strict=True))
    return torch.stack([written.get(i, y.new_zeros(())) for i in range(x.numel())]).reshape(x.shape)


def bins_of(low, high, count, side):
    width = max(1, high - low + 1)
    ends = [(i * width // count, -(-(i + 1) * width // count)) for i in range(count)]
    return [slice(*(min(max(low + end, 0), side) for end in pair)) for pair in ends]


@with_parameters
def roi_pool(x, regions, size, scale=1):
    down, across = per_axis(size, 2)
    maxima = []
    for region in regions.tolist():
        x1, y1, x2, y2 = (int(math.copysign(abs(c * scale) + 0.5, c)) for c in region)
        for rows in bins_of(y1, y2, down, x.shape[1]):
            for columns in bins_of(x1, x2, across, x.shape[2]):
                cells = x[:, rows, columns].flatten(1)
                maxima.append(cells.max(1).values if cells.numel() else x.new_zeros(len(x)))
    return torch.stack(maxima).reshape(-1, down, across, len(x)).permute(0, 3, 1, 2)


@with_parameters
def crop(x, like, offset):
    for axis, first in enumerate(per_axis(offset, x.dim() - 1), 1):
        x = x.narrow(axis, first, like.shape[axis])
    return x
