"""Values, from and to arrays."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lockstep._library import Handle, lib
from lockstep._structs import lk_shape
from lockstep.errors import ShapeError

Array = NDArray[Any]

TYPE_NAMES = ("float32", "float64", "bfloat16", "int32", "int64", "bool")  # by lk_dtype
TYPE_CODES = {np.dtype(name): code for code, name in enumerate(TYPE_NAMES) if name != "bfloat16"}


def numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        raise ShapeError("NumPy has no bfloat16; cast the variable to float32")
    return np.dtype(name)


def as_array(data: object, dtype: DTypeLike | None = None) -> Array:
    """It shares the memory of an array or a DLPack tensor that is contiguous, and of that type."""
    if type(data) is np.ndarray and dtype is None and data.dtype in TYPE_CODES:
        flags = data.flags
        if flags.c_contiguous and flags.aligned:
            return data
    if not isinstance(data, np.ndarray) and hasattr(data, "__dlpack__"):
        data = np.from_dlpack(data)  # type: ignore[arg-type,unused-ignore]
    array = np.asarray(data)
    if array.dtype.kind not in "fiub":
        raise ShapeError(f"expected an array of numbers, but got one of {array.dtype}")
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED"))


def as_indices(data: object, dtype: DTypeLike) -> Array:
    array = as_array(data)
    indices = array if array.dtype == dtype else as_array(array, dtype)
    if array.ndim != 1 or not (indices is array or np.array_equal(indices, array)):
        raise ShapeError(f"expected a vector of whole numbers that fit {np.dtype(dtype)}")
    return indices


def type_code(array: Array) -> int:
    if array.dtype not in TYPE_CODES:
        raise ShapeError(f"a value is one of {', '.join(map(str, TYPE_CODES))}, not {array.dtype}")
    return TYPE_CODES[array.dtype]


@functools.lru_cache
def _shape_argument(sizes: tuple[int, ...]) -> object:
    return ctypes.byref(lk_shape.of(sizes))


def array_at(address: int, dtype: str, shape: Sequence[int]) -> Array:
    """A view of the library's memory."""
    size = int(np.prod(shape, dtype=np.int64)) * numpy_type(dtype).itemsize
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.frombuffer(memory, dtype).reshape(shape)


def describe(pointer: int) -> tuple[str, tuple[int, ...]]:
    """A value's type, and its shape [samples, ...]."""
    dtype, shape = ctypes.c_int(), lk_shape()
    lib.lk_value_type(pointer, ctypes.byref(dtype), ctypes.byref(shape), None)
    return TYPE_NAMES[dtype.value], (lib.lk_value_samples(pointer), *shape.sizes)


def lengths_of(pointer: int) -> list[int]:
    return [lib.lk_value_length(pointer, index) for index in range(lib.lk_value_count(pointer))]


def samples_of(pointer: int) -> Array:
    dtype, shape = describe(pointer)
    array = np.empty(shape, numpy_type(dtype))
    lib.lk_value_to_array(pointer, array.ctypes.data, array.nbytes)
    return array


class Value(Handle):
    """The data of one variable. Wherever one is wanted, an array serves too."""

    def __init__(self, samples: object, *, copy: bool = False) -> None:
        """Takes an array or a DLPack tensor [samples, ...], and shares its memory if it can."""
        array = as_array(samples)
        if not array.ndim:
            raise ShapeError("a value needs an array whose first axis is that of the samples")
        shape = _shape_argument(array.shape[1:])
        create = lib.lk_value_from_array if copy else lib.lk_value_view
        self._open(
            lib.lk_value_destroy, create, type_code(array), shape, array.ctypes.data, len(array)
        )
        if not copy:
            self._borrow(array)

    @classmethod
    def _made_by(cls, create: Any, *arguments: object) -> Self:
        return cls.__new__(cls)._open(lib.lk_value_destroy, create, *arguments)

    @classmethod
    def _adopt(cls, pointer: int) -> Self:
        return cls._made_by(lambda out: setattr(out._obj, "value", pointer))

    def _release(self) -> int:
        """Hands one that borrows nothing over to the library."""
        self._finalizer.detach()
        return self._pointer

    @classmethod
    def one_hot(cls, indices: object, classes: int) -> Self:
        """Sparse one-hot vectors. An index of -1 gives zeros."""
        array = as_indices(indices, np.int64)
        return cls._made_by(lib.lk_value_from_indices, classes, array.ctypes.data, len(array))

    @classmethod
    def sparse(cls, starts: object, indices: object, values: object, width: int) -> Self:
        """Sparse vectors, as the rows of a CSR matrix: its `indptr`, `indices` and `data`."""
        firsts, places = as_indices(starts, np.int32), as_indices(indices, np.int32)
        array = as_array(values)
        if not len(firsts) or array.shape != places.shape or firsts.max() > len(places):
            raise ShapeError("the starts, the indices and the values do not fit each other")
        addresses = [each.ctypes.data for each in (firsts, places, array)]
        create = lib.lk_value_from_csc
        return cls._made_by(create, type_code(array), width, *addresses, len(firsts) - 1)

    def set_sequences(self, lengths: object, starts: object = None) -> Self:
        """Groups the samples. Where `starts` is false, a sequence continues the run before's."""
        counts = as_indices(lengths, np.int64)
        flags = np.ones(len(counts), bool) if starts is None else as_array(starts, bool)
        if flags.shape != counts.shape:
            raise ShapeError("there must be as many starts as lengths")
        lib.lk_value_set_sequences(self.pointer, counts.ctypes.data, flags.ctypes.data, len(counts))
        return self

    def __len__(self) -> int:
        """Its sequences, or its samples if there are none."""
        return int(lib.lk_value_count(self.pointer))

    def __getitem__(self, part: slice) -> Self:
        """Some of those, which share dense samples with this value."""
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("a value takes only slices such as [first:end]")
        chosen = range(len(self))[part]
        sliced = self._made_by(lib.lk_value_slice, self.pointer, chosen.start, len(chosen))
        return sliced._borrow(self)

    def numpy(self) -> Array:
        """A dense copy of all samples, sequence after sequence."""
        return samples_of(self.pointer)

    def sequences(self) -> list[Array]:
        """The same, as an array for each sequence."""
        return np.split(self.numpy(), np.cumsum(lengths_of(self.pointer))[:-1])
