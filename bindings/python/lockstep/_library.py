"""The C library: loading it, its handles, its options, and exceptions across its calls."""

import contextlib
import ctypes
import json
import math
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from lockstep._prototypes import PROTOTYPES
from lockstep._structs import LogFn
from lockstep.errors import BY_STATUS, ArgumentError, Error

PACKAGE = Path(__file__).parent
OK, FAILED = 0, 1

Pathlike = str | os.PathLike[str]
Log = Callable[[str], object]


class Relay:
    """Carries a callback's exception past C, to the Python that made the call."""

    raised: BaseException | None = None

    def guard(self, call: Callable[..., Any], failed: object = FAILED) -> Callable[..., Any]:
        """What `call` returns, where None is OK; or `failed` if it raises."""

        def guarded(*arguments: Any) -> Any:
            try:
                return call(*arguments) or OK
            except BaseException as error:
                if self.raised is None:
                    self.raised = error
                lib.lk_failure(FAILED, repr(error).encode(errors="replace"))
                return failed

        return guarded

    def deliver(self, note: str = "") -> None:
        if self.raised is not None:
            raised, self.raised = self.raised, None
            if note:
                raised.add_note(f"lockstep: {note}")
            raise raised from raised.__cause__


class _ThreadsRelay(Relay, threading.local):
    pass


relay = _ThreadsRelay()


def check(status: int, *_: object) -> None:
    if status != OK:
        message = decoded(lib.lk_last_error())
        relay.deliver(message)
        raise BY_STATUS.get(status, Error)(message)
    relay.deliver()


def _load() -> Any:
    try:
        library: Any = ctypes.CDLL(str(PACKAGE / "lib" / "liblockstep.so.0"))
    except OSError as error:
        raise ImportError(
            f"{error}. Lockstep uses the system's Open MPI, OpenBLAS and other libraries; "
            "its docs/install.md lists their packages."
        ) from None
    for name, returns_status, result, parameters in PROTOTYPES:
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
        if returns_status and name != "lk_failure":  # that only records a message
            function.errcheck = check
    return library


lib = _load()


def decoded(text: bytes) -> str:
    return text.decode(errors="replace")


def encoded(text: Pathlike) -> bytes:
    result = os.fsencode(text)
    if b"\0" in result:
        raise ArgumentError(f"{text!r} has a null character")
    return result


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def to_json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def options_text(options: Mapping[str, object]) -> bytes:
    return encoded(to_json({key: value for key, value in options.items() if value is not None}))


def print_log(line: str) -> None:
    """The default log, which writes as the program does."""
    with contextlib.suppress(OSError):  # a closed log must not end the training
        print(f"lockstep: {line}", file=sys.stderr, flush=True)


def log_callback(log: Log | None) -> Any:
    return LogFn(relay.guard(lambda _, line: log(decoded(line)), None)) if log else None


def lines_of(function: Any, *arguments: object) -> list[str]:
    """For the functions whose last arguments are `each` and `user`."""
    lines: list[str] = []
    function(*arguments, log_callback(lines.append), None)
    return lines


class HasPointer(Protocol):
    @property
    def pointer(self) -> int: ...


def pointers(items: Iterable[HasPointer | None]) -> Any:
    addresses = [None if item is None else item.pointer for item in items]
    return (ctypes.c_void_p * len(addresses))(*addresses)


def _destroy(destroy: Any, pointer: int, _borrowed: list[object]) -> None:
    destroy(pointer)


class Handle:
    """An object of the library. It keeps alive what it borrows, and is closed with any of that."""

    def _open(self, destroy: Any, create: Any, *arguments: object) -> Self:
        """Calls a constructor whose last argument is `out`."""
        out = ctypes.c_void_p()
        create(*arguments, ctypes.byref(out))
        self._pointer = out.value or 0
        self._borrowed: list[object] = []
        self._finalizer = weakref.finalize(self, _destroy, destroy, self._pointer, self._borrowed)
        self._finalizer.atexit = False
        return self

    @cached_property
    def _borrowers(self) -> "weakref.WeakSet[Handle]":
        return weakref.WeakSet()

    @cached_property
    def _callbacks(self) -> list[object]:
        """Apart from what it borrows, since they may refer to this handle."""
        return []

    def _borrow(self, *lenders: object) -> Self:
        self._borrowed += lenders
        for lender in lenders:
            if isinstance(lender, Handle):
                lender._borrowers.add(self)
        return self

    def _give_back(self, *lenders: "Handle") -> None:
        for lender in lenders:
            self._borrowed.remove(lender)
            if lender not in self._borrowed:
                lender._borrowers.discard(self)

    def _keep(self, callback: Any) -> Any:
        self._callbacks.append(callback)
        return callback

    @property
    def pointer(self) -> int:
        """Its address, for the C API."""
        if not self._finalizer.alive:
            raise ArgumentError(f"this {type(self).__name__} is closed")
        return self._pointer

    def close(self) -> None:
        """Frees it now, after all that borrows it. Otherwise the garbage collector does."""
        for borrower in list(self._borrowers):
            borrower.close()
        if pending := self._finalizer.detach():  # calling it does nothing once Python is ending
            _, destroy, arguments, _ = pending
            destroy(*arguments)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")
