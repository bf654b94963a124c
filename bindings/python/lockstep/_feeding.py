"""What callers may give for a variable, as a value; and values as what they get back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lockstep._graph import Graph, Var, variables
from lockstep._value import TYPE_CODES, Array, Value, as_array, numpy_type
from lockstep.errors import ArgumentError, ShapeError

Feed = Mapping[Var, Any] | Mapping[str, Any] | Mapping[Var | str, Any]


def from_samples(var: Var, samples: Array, *, copy: bool = False) -> Value:
    _, _, classes = var._feeding
    if classes and samples.ndim == 1 and samples.dtype.kind in "iu":
        return Value.one_hot(samples, classes)
    if samples.dtype not in TYPE_CODES:
        samples = samples.astype(numpy_type(var.dtype))
    return Value(samples, copy=copy)


def as_value(var: Var, data: Any) -> Value:
    if isinstance(data, Value):
        return data
    if hasattr(data, "tocsr"):
        rows = data.tocsr()
        return Value.sparse(rows.indptr, rows.indices, rows.data, rows.shape[1])
    is_batched, is_sequence, _ = var._feeding
    if not is_sequence:
        return from_samples(var, as_array(data) if is_batched else as_array(data)[None])
    if isinstance(data, list | tuple) and data:
        sequences = list(map(as_array, data))
        steps = np.concatenate(sequences)
        return from_samples(var, steps).set_sequences(list(map(len, sequences)))
    array = as_array(data)
    if array.ndim < 2:
        raise ShapeError(f"'{var.name}' takes [batch, time, ...], or a list of [time, ...]")
    batch, time, *shape = array.shape
    return from_samples(var, array.reshape(batch * time, *shape)).set_sequences([time] * batch)


def inputs_of(graph: Graph, keys: tuple[Var | str, ...]) -> list[Var]:
    inputs = variables([graph[key] if isinstance(key, str) else key for key in keys])
    if len(set(inputs)) < len(inputs):
        raise ArgumentError("an input is given both by its name and as a variable")
    return inputs


def as_values(graph: Graph, feed: Feed) -> tuple[list[Var], list[Value]]:
    inputs = inputs_of(graph, tuple(feed))
    return inputs, list(map(as_value, inputs, feed.values()))


def as_result(var: Var, value: Value) -> Array | list[Array]:
    if var.is_sequence:
        return value.sequences()
    return value.numpy() if var.is_batched else value.numpy()[0, ...]
