"""Ops of your own, in NumPy (docs/surgery.md)."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lockstep._graph import Var, apply
from lockstep._library import Pathlike, decoded, encoded, lib, options_text, relay
from lockstep._structs import BackwardFn, ForwardFn, ShapeFn, lk_function, lk_shape
from lockstep._value import Array, array_at, as_array, describe, lengths_of, samples_of
from lockstep.errors import ArgumentError, ShapeError

_registered: list[lk_function] = []  # the library calls them for the rest of the process


@dataclass
class _Rules:
    forward: Callable[..., object]
    backward: Callable[..., Any] | None
    shape: Callable[..., Sequence[int]] | None
    count: int
    attributes: Mapping[str, float | bool | str]
    needs_sequences: bool

    def attributes_of(self, call: int) -> dict[str, Any]:
        def attribute(name: str, default: object) -> object:
            if isinstance(default, str):
                return decoded(lib.lk_invocation_text(call, encoded(name)))
            number = lib.lk_invocation_number(call, encoded(name))
            return type(default)(number) if isinstance(default, int) and number % 1 == 0 else number

        return {name: attribute(name, default) for name, default in self.attributes.items()}

    def values_of(self, call: int) -> list[int]:
        return [lib.lk_invocation_input(call, index) for index in range(self.count)]

    def result_shape(self, call: int) -> tuple[int, ...]:
        shapes = [describe(value)[1][1:] for value in self.values_of(call)]
        return tuple(self.shape(*shapes, **self.attributes_of(call))) if self.shape else shapes[0]

    def arguments(self, call: int) -> tuple[list[Array], dict[str, Any], tuple[int, ...]]:
        """The inputs, the keywords, and the shape of all of the result."""
        values, keywords = self.values_of(call), self.attributes_of(call)
        # An input without dynamic axes has one sample.
        batched = next((value for value in values if lib.lk_value_samples(value) != 1), values[0])
        if self.needs_sequences:
            keywords["lengths"] = lengths_of(batched)
        whole = lib.lk_value_samples(batched), *self.result_shape(call)
        return list(map(samples_of, values)), keywords, whole

    def call_shape(self, call: int, result: Any, _saved: object) -> None:
        result[0] = lk_shape.of(self.result_shape(call))

    def call_forward(self, call: int, result: int, _saved: object) -> None:
        inputs, keywords, whole = self.arguments(call)
        target = array_at(result, inputs[0].dtype.name, whole)
        target[...] = _checked(self.forward(*inputs, **keywords), whole, "result")

    def call_backward(self, call: int, result: int, _saved: object, dy: int, into: Any) -> None:
        assert self.backward
        inputs, keywords, whole = self.arguments(call)
        known = (array_at(at, inputs[0].dtype.name, whole).copy() for at in (dy, result))
        answer = self.backward(*known, *inputs, **keywords)
        gradients = answer if isinstance(answer, tuple | list) else [answer]
        if len(gradients) != self.count:
            raise ArgumentError(f"backward gave {len(gradients)} gradients, not {self.count}")
        for x, gradient, address in zip(inputs, gradients, into[: self.count], strict=True):
            if address and gradient is not None:
                own = as_array(gradient)
                if len(x) == 1 and own.ndim == x.ndim:
                    own = own.sum(0, keepdims=True)
                array_at(address, x.dtype.name, x.shape)[...] += _checked(own, x.shape, "gradient")


def _checked(data: object, shape: tuple[int, ...], noun: str) -> Array:
    array = as_array(data)
    if array.shape != shape:
        raise ShapeError(f"the {noun} is {list(array.shape)}, but must be {list(shape)}")
    return array


def register_function(
    name: str,
    forward: Callable[..., object],
    backward: Callable[..., Any] | None = None,
    *,
    inputs: int = 1,
    shape: Callable[..., Sequence[int]] | None = None,
    attributes: Mapping[str, float | bool | str] | None = None,
    needs_sequences: bool = False,
) -> Callable[..., Var]:
    """Makes an op for this process, also for its jobs and models, and returns its op function.

    forward(*inputs, **attributes): the result. Arrays are [samples, ...], and an input without
        dynamic axes has one sample.
    backward(gradient, result, *inputs, **attributes): a gradient, or None, for each input.
    shape(*sample_shapes, **attributes): that of the result's sample; by default input 0's.
    attributes: their defaults.
    needs_sequences: whether the rules need whole sequences. They then also get `lengths`.
    """
    defaults = dict(attributes or {})
    if not all(isinstance(default, int | float | str) for default in defaults.values()):
        raise ArgumentError("an attribute's default is a number, a bool or a string")
    rules = _Rules(forward, backward, shape, inputs, defaults, needs_sequences)
    function = lk_function(
        ctypes.sizeof(lk_function),
        encoded(name),
        encoded(forward.__doc__) if forward.__doc__ else None,
        inputs,
        options_text(defaults),
        needs_sequences,
        ShapeFn(relay.guard(rules.call_shape)),
        ForwardFn(relay.guard(rules.call_forward)),
        BackwardFn(relay.guard(rules.call_backward)) if backward else BackwardFn(),
    )
    lib.lk_register_function(ctypes.byref(function))
    _registered.append(function)
    return functools.partial(apply, name)


def load_plugin(path: Pathlike) -> None:
    """Loads a shared library whose lockstep_register() brings ops."""
    lib.lk_load_plugin(encoded(path))
