"""The ranks."""

import atexit
import os
import sys
from typing import Any, Literal

import numpy as np

from lockstep._library import Handle, lib, options_text
from lockstep._value import Array, as_array, type_code
from lockstep.errors import ArgumentError

REDUCTIONS = ("sum", "min", "max")  # by lk_reduction

# Closing one is collective, so the garbage collector may not choose the time.
_open: list["Comm"] = []
_world: list["Comm"] = []


class Comm(Handle):
    """Ranks that work together. All its calls are collective, and so is closing it."""

    def __init__(self, mpi_comm: Any = None, **options: Any) -> None:
        """Takes the ranks of an mpi4py communicator, or else all. Options: `timeout`,
        `start_timeout`."""
        call = [lib.lk_comm_create] if mpi_comm is None else [lib.lk_comm_adopt, mpi_comm.py2f()]
        self._open(lib.lk_comm_destroy, call[0], *call[1:], options_text(options))
        self.rank: int = lib.lk_comm_rank(self.pointer)
        self.size: int = lib.lk_comm_size(self.pointer)
        self._process = os.getpid()
        _open.append(self)

    def close(self) -> None:
        super().close()
        if self in _open:
            _open.remove(self)

    def all_reduce(self, values: object, reduction: Literal["sum", "min", "max"] = "sum") -> Array:
        """A new array, with the same bits on every rank."""
        if reduction not in REDUCTIONS:
            raise ArgumentError(f"the reduction is one of {', '.join(REDUCTIONS)}")
        array, code = as_array(values).copy(), REDUCTIONS.index(reduction)
        address = array.ctypes.data
        lib.lk_collective_all_reduce(self.pointer, code, type_code(array), address, array.size)
        return array

    def all_gather(self, values: object) -> Array:
        """Every rank's array, as [ranks, ...]."""
        own = as_array(values)
        every = np.empty((self.size, *own.shape), own.dtype)
        lib.lk_collective_all_gather(self.pointer, own.ctypes.data, own.nbytes, every.ctypes.data)
        return every

    def broadcast(self, values: object, root: int = 0) -> Array:
        """A copy of the root's array. The others give one of its shape and type."""
        array = as_array(values).copy()
        lib.lk_collective_broadcast(self.pointer, root, array.ctypes.data, array.nbytes)
        return array

    def barrier(self) -> None:
        lib.lk_collective_barrier(self.pointer)


def world(**options: Any) -> Comm:
    """All ranks that the launcher started, which is the default of every `comm`.

    The first call is collective, and only its options count.
    """
    if not _world:
        _world.append(Comm(**options))
    return _world[0]


@atexit.register
def _leave() -> None:
    own = [comm for comm in _open if comm._process == os.getpid()]  # a fork is no rank
    if hasattr(sys, "last_value") and any(comm.size > 1 for comm in own):
        # The others may not know of the exception. An orderly end would wait for them, and they
        # for this rank; a failing exit makes the launcher end them all.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)
    for comm in reversed(own):
        comm.close()
