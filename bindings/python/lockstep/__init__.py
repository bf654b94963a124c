"""Lockstep: data-parallel training with the same bits on any number of ranks.

This package wraps the C API (docs/python.md). `lockstep.ops` has a function for each op, and
`lockstep.torch` takes PyTorch's modules.
"""

import lockstep.ops as ops
from lockstep._comm import Comm, world
from lockstep._data import Data, Request
from lockstep._executor import Executor
from lockstep._function import load_plugin, register_function
from lockstep._graph import Graph, Var, apply
from lockstep._library import decoded as _decoded
from lockstep._library import lib as _lib
from lockstep._models import convert, inspect, load_weights, restore, save, save_weights
from lockstep._reports import Report, Update
from lockstep._session import Job, Session
from lockstep._surgery import (
    block,
    clone,
    describe,
    gradients,
    placeholder,
    recurrence,
    replace_placeholder,
)
from lockstep._tools import predict, schema, verify, write_report
from lockstep._trainer import Evaluator, Position, Trainer
from lockstep._value import Value
from lockstep.errors import (
    ArgumentError,
    CommError,
    DataError,
    DeadlineError,
    DeviceError,
    Error,
    Interrupted,
    MismatchError,
    NonFiniteError,
    OutOfMemoryError,
    ShapeError,
    WriteError,
)

__version__ = _decoded(_lib.lk_version())

__all__ = [
    "ArgumentError",
    "Comm",
    "CommError",
    "Data",
    "DataError",
    "DeadlineError",
    "DeviceError",
    "Error",
    "Evaluator",
    "Executor",
    "Graph",
    "Interrupted",
    "Job",
    "MismatchError",
    "NonFiniteError",
    "OutOfMemoryError",
    "Position",
    "Report",
    "Request",
    "Session",
    "ShapeError",
    "Trainer",
    "Update",
    "Value",
    "Var",
    "WriteError",
    "apply",
    "block",
    "clone",
    "convert",
    "describe",
    "gradients",
    "inspect",
    "load_plugin",
    "load_weights",
    "ops",
    "placeholder",
    "predict",
    "recurrence",
    "register_function",
    "replace_placeholder",
    "restore",
    "save",
    "save_weights",
    "schema",
    "verify",
    "world",
    "write_report",
]
