"""Graphs and their variables."""

import ctypes
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from lockstep._library import Handle, Pathlike, decoded, encoded, lib, options_text, pointers
from lockstep._structs import lk_shape
from lockstep._value import TYPE_NAMES, Array, as_array, numpy_type
from lockstep.errors import ShapeError

Operand: TypeAlias = "Var | float | np.number[Any] | Array"


class Graph(Handle):
    """It owns variables, and the values of its parameters."""

    def __init__(self, **options: Any) -> None:
        """Options: `seed`, `precision`."""
        self._open(lib.lk_graph_destroy, lib.lk_graph_create, options_text(options))

    @classmethod
    def load(cls, source: Pathlike | bytes, **options: Any) -> Self:
        """Loads a native, ONNX or CNTK model, by path or bytes. Options: `shapes`, `outputs`."""
        call: tuple[Any, ...] = (
            (lib.lk_model_load_memory_with, source, len(source))
            if isinstance(source, bytes)
            else (lib.lk_model_load_with, encoded(source))
        )
        return cls.__new__(cls)._open(lib.lk_graph_destroy, *call, options_text(options))

    def input(self, name: str, shape: Sequence[int] | None = None, **options: Any) -> "Var":
        """Declares an input, by a sample's `shape` or by `classes`. More options: `sequence`,
        `sparse`, `type`."""
        text = options_text(options | {"shape": shape})
        return Var(self, lib.lk_input(self.pointer, encoded(name), text))

    def parameter(self, name: str, shape: Sequence[int], **options: Any) -> "Var":
        """Declares a parameter. Options: `init`, `trainable`, `type` and those of docs/ops.md."""
        text = options_text(options | {"shape": shape})
        return Var(self, lib.lk_parameter(self.pointer, encoded(name), text))

    def constant(self, value: "float | np.number[Any] | Array") -> "Var":
        """A number, which takes the type of the operands that it meets; or a tensor."""
        array = as_array(value)
        if array.ndim:
            return apply("constant", self, value=array.ravel().astype(float), shape=array.shape)
        return Var(self, lib.lk_constant(self.pointer, float(array)))

    def unknown(self, name: str) -> "Var":
        """A placeholder whose type, shape and axes are unknown."""
        return Var(self, lib.lk_unknown(self.pointer, encoded(name)))

    def __getitem__(self, name: str) -> "Var":
        return Var(self, lib.lk_graph_find(self.pointer, encoded(name)))

    def find(self, pattern: str) -> list["Var"]:
        """The variables whose names match a shell pattern."""
        count = lib.lk_graph_find_all(self.pointer, encoded(pattern), None, 0)
        found = pointers([None] * count)
        lib.lk_graph_find_all(self.pointer, encoded(pattern), found, count)
        return [Var(self, each) for each in found]

    def _listed(self, count: Any, at: Any, owner: int) -> list["Var"]:
        return [Var(self, at(owner, index)) for index in range(count(owner))]

    @property
    def parameters(self) -> dict[str, "Var"]:
        """By name, trainable or not."""
        listed = self._listed(lib.lk_graph_parameter_count, lib.lk_graph_parameter, self.pointer)
        return {str(parameter.name): parameter for parameter in listed}

    @property
    def inputs(self) -> list["Var"]:
        return self._listed(lib.lk_model_input_count, lib.lk_model_input, self.pointer)

    @property
    def outputs(self) -> list["Var"]:
        """Those of a loaded model, or those that were set."""
        return self._listed(lib.lk_model_output_count, lib.lk_model_output, self.pointer)

    @outputs.setter
    def outputs(self, outputs: Sequence["Var"]) -> None:
        lib.lk_combine(pointers(outputs), len(outputs))


def _operator(op: str, *, reflected: bool = False) -> Callable[["Var", Operand], "Var"]:
    def method(self: "Var", other: Operand) -> "Var":
        return apply(op, other, self) if reflected else apply(op, self, other)

    return method


class Var:
    """A value in a graph. Shapes and indices leave out the batch and the sequence axes.

    `==` tells whether two are the same variable, so that they can be keys; see `ops.equal`.
    """

    __array_ufunc__ = None  # so that an array on the left leaves the operator to this class

    def __init__(self, graph: Graph, pointer: int | None) -> None:
        lib.lk_var_status(pointer)
        self.graph = graph
        self._pointer = pointer or 0

    @property
    def pointer(self) -> int:
        """Its address, for the C API."""
        return self.graph.pointer and self._pointer

    def _type(self) -> tuple[str, tuple[int, ...], bool]:
        dtype, shape, batched = ctypes.c_int(), lk_shape(), ctypes.c_bool()
        lib.lk_var_type(self.pointer, *map(ctypes.byref, (dtype, shape, batched)))
        return TYPE_NAMES[dtype.value], shape.sizes, batched.value

    def _text(self, write: Any) -> str:
        text = ctypes.create_string_buffer(write(self.pointer, None, 0) + 1)
        write(self.pointer, text, len(text))
        return decoded(text.value)

    @property
    def dtype(self) -> str:
        return self._type()[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a sample. A size that is still open is -1."""
        return self._type()[1]

    @property
    def is_batched(self) -> bool:
        return self._type()[2]

    @property
    def is_sequence(self) -> bool:
        return bool(lib.lk_var_is_sequence(self.pointer))

    @property
    def axes(self) -> str:
        """The dynamic axes, such as "batch, time"."""
        return self._text(lib.lk_var_axes)

    @property
    def name(self) -> str | None:
        name = lib.lk_var_name(self.pointer)
        return decoded(name) if name else None

    @property
    def op(self) -> str:
        return decoded(lib.lk_var_op(self.pointer))

    @property
    def inputs(self) -> list["Var"]:
        """Of its op, with the parameters."""
        return self.graph._listed(lib.lk_var_input_count, lib.lk_var_input, self.pointer)

    @property
    def attributes(self) -> dict[str, Any]:
        """Of its op, with every default."""
        return dict(json.loads(self._text(lib.lk_var_attributes) or "{}"))

    @cached_property
    def _feeding(self) -> tuple[bool, bool, int | None]:
        """What every step asks of an input: is_batched, is_sequence, and its classes."""
        return self.is_batched, self.is_sequence, self.attributes.get("classes")

    def set(self, **options: Any) -> None:
        """Changes the `rate` or the `seed` of a random op, for later executors and trainers."""
        lib.lk_var_set(self.pointer, options_text(options))

    def read(self) -> Array:
        """A copy of a parameter's values."""
        array = np.empty([max(size, 0) for size in self.shape], numpy_type(self.dtype))
        lib.lk_parameter_read(self.pointer, array.ctypes.data, array.nbytes)
        return array

    def write(self, values: object) -> None:
        """Gives a parameter these values."""
        array = as_array(values, numpy_type(self.dtype))
        if array.shape != self.shape:
            raise ShapeError(f"'{self.name}' is {list(self.shape)}, not {list(array.shape)}")
        lib.lk_parameter_write(self.pointer, array.ctypes.data, array.nbytes)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __neg__(self) -> "Var":
        return apply("negate", self)

    def __abs__(self) -> "Var":
        return apply("abs", self)

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "Var":
        parts, shape = index if isinstance(index, tuple) else (index,), self.shape
        if len(parts) > len(shape):
            raise IndexError(f"{len(parts)} indices for a sample of {list(shape)}")
        chosen = [range(size)[part] for size, part in zip(shape, parts, strict=False)]
        spans = [each if isinstance(each, range) else range(each, each + 1) for each in chosen]
        if not all(spans):
            raise IndexError(f"{index} selects nothing of a sample of {list(shape)}")
        part = apply(
            "slice",
            self,
            axis=range(len(spans)),
            begin=[min(span[0], span[-1]) for span in spans],
            end=[max(span[0], span[-1]) + 1 for span in spans],
            stride=[span.step for span in spans],
        )
        kept = (*(len(each) for each in chosen if isinstance(each, range)), *shape[len(parts) :])
        return part if kept == part.shape else apply("reshape", part, shape=kept)

    def __bool__(self) -> bool:
        raise TypeError("a variable has no truth until it is computed; use ops.where")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Var) and self._pointer == other._pointer

    def __hash__(self) -> int:
        return self._pointer

    def __repr__(self) -> str:
        return f"<lockstep.Var {self.name or self.op}>"


def variables(given: Var | Sequence[Var]) -> list[Var]:
    listed = [given] if isinstance(given, Var) else list(given)
    if not all(isinstance(each, Var) for each in listed):
        raise TypeError(f"expected variables, but got {given!r}")
    return listed


def as_variable(graph: Graph, operand: Operand) -> Var:
    return operand if isinstance(operand, Var) else graph.constant(operand)


def apply(op: str, /, *inputs: "Operand | Graph", **options: Any) -> Var:
    """Applies an op by its name, or CNTK's. For an op with no input, give the graph."""
    owners = [each.graph if isinstance(each, Var) else each for each in inputs]
    graph = next((each for each in owners if isinstance(each, Graph)), None)
    if graph is None:
        raise TypeError(f"{op} needs a variable among its inputs")
    operands = [as_variable(graph, each) for each in inputs if not isinstance(each, Graph)]
    name, text = encoded(op), options_text(options)
    if not operands:
        return Var(graph, lib.lk_apply0(name, graph.pointer, text))
    return Var(graph, lib.lk_apply(name, pointers(operands), len(operands), text))
