"""The structs and the callback types of the headers. The tests compare their layouts with C's."""

from collections.abc import Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)

from lockstep.errors import ShapeError

MAX_RANK = 8


class lk_shape(Structure):
    _fields_ = (("rank", c_int), ("dims", c_int64 * MAX_RANK))

    @classmethod
    def of(cls, sizes: Sequence[int]) -> "lk_shape":
        if len(sizes) > MAX_RANK:
            raise ShapeError(f"a sample may have {MAX_RANK} axes, but this has {len(sizes)}")
        return cls(len(sizes), tuple(sizes))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])


class lk_report(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_int),
        ("step", c_int64),
        ("epoch", c_int64),
        ("rate", c_double),
        ("samples", c_int64),
        ("loss", c_double),
        ("metric_count", c_size_t),
        ("metrics", POINTER(c_double)),
        ("skipped", c_bool),
        ("improved", c_bool),
    )


class lk_rule_update(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("dtype", c_int),
        ("shape", lk_shape),
        ("count", c_int64),
        ("weights", c_void_p),
        ("gradient", c_void_p),
        ("states", POINTER(c_void_p)),
        ("rate", c_double),
        ("momentum", c_double),
        ("updates", c_int64),
        ("state_count", c_size_t),
    )


class lk_data_request(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("index", c_int64),
        ("augments", c_bool),
        ("epoch", c_int64),
        ("key", c_uint64),
    )


POINTERS = POINTER(c_void_p)
LogFn = CFUNCTYPE(None, c_void_p, c_char_p)
CellFn = CFUNCTYPE(c_void_p, c_void_p, c_void_p, POINTERS, POINTERS, c_bool)
ReportFn = CFUNCTYPE(c_int, c_void_p, POINTER(lk_report))
RuleFn = CFUNCTYPE(c_int, c_void_p, POINTER(lk_rule_update))
ReadFn = CFUNCTYPE(c_int, c_void_p, POINTER(lk_data_request), POINTERS)
LengthFn = CFUNCTYPE(c_int64, c_void_p, c_int64, c_size_t)
ShapeFn = CFUNCTYPE(c_int, c_void_p, POINTER(lk_shape), POINTER(lk_shape))
ForwardFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
BackwardFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p, POINTERS)


class lk_data_callback(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("count", c_int64),
        ("user", c_void_p),
        ("read", ReadFn),
        ("length", LengthFn),
        ("version", c_char_p),
        ("is_thread_safe", c_bool),
    )


class lk_function(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("doc", c_char_p),
        ("inputs", c_size_t),
        ("attributes", c_char_p),
        ("needs_sequences", c_bool),
        ("shape", ShapeFn),
        ("forward", ForwardFn),
        ("backward", BackwardFn),
        ("user", c_void_p),
    )
