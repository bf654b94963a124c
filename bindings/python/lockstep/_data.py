"""Data: a job's sources, arrays and callbacks, joined for a graph's inputs (docs/data.md)."""

import ctypes
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from lockstep._feeding import Feed, as_values, from_samples
from lockstep._graph import Var, variables
from lockstep._library import (
    Handle,
    Log,
    Relay,
    encoded,
    lib,
    log_callback,
    options_text,
    pointers,
    print_log,
)
from lockstep._structs import LengthFn, ReadFn, lk_data_callback
from lockstep._value import Value, as_array
from lockstep.errors import ArgumentError, Error

UNSHUFFLED = -1


@dataclass(frozen=True)
class Request:
    """What a source is asked for. For the same bits, its answer may depend on nothing else."""

    index: int
    augments: bool  # whether it is for training
    epoch: int  # from 0; it stays 0 unless it augments
    key: int  # to seed random changes


class Data(Handle):
    """Add a source for each input, and open it. Every rank opens all of the same data."""

    def __init__(
        self, inputs: Var | Sequence[Var], *, log: Log | None = print_log, **options: Any
    ) -> None:
        """Options: `split`, `root`, `window`, `join`, `max_errors`, `threads`."""
        self._inputs = variables(inputs)
        listed = pointers(self._inputs), len(self._inputs)
        self._open(lib.lk_data_destroy, lib.lk_data_create, *listed, options_text(options))
        self._borrow(self._inputs[0].graph)
        self._relay = Relay()  # its own, since the library's threads may call a source
        lib.lk_data_set_log(self.pointer, self._keep(log_callback(log)), None)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._relay.deliver(str(error))
            raise
        finally:
            self._relay.raised = None  # of a sequence that was read ahead, and never needed

    def add_source(self, **options: Any) -> Self:
        """Adds a source, with the keys that it has in a job."""
        lib.lk_data_add_source(self.pointer, options_text(options))
        return self

    def add_arrays(self, feed: Feed) -> Self:
        """Feeds inputs from arrays, without a copy."""
        for var, value in zip(*as_values(self._inputs[0].graph, feed), strict=True):
            lib.lk_data_add_value(self.pointer, var.pointer, value.pointer)
            self._borrow(value)
        return self

    def add_callback(
        self,
        inputs: Var | Sequence[Var],
        count: int,
        read: Callable[[Request], Any],
        *,
        length: Callable[[int, Var], int] | None = None,
        version: str = "",
        thread_safe: bool = False,
    ) -> Self:
        """Feeds inputs from `count` calls of `read`, which returns a sample, or a sequence
        [time, ...]; for a list of inputs, one for each.

        Sequences need `length(index, input)`. `version` stands for the contents in the data's
        hash. With `thread_safe`, other threads call `read` ahead of the step.
        """
        listed = variables(inputs)

        def fill(_: object, asked: Any, values: Any) -> None:
            own = asked.contents
            answer = read(Request(own.index, own.augments, own.epoch, own.key))
            parts = [answer] if isinstance(inputs, Var) else list(answer)
            if len(parts) != len(listed):
                raise ArgumentError(f"the source gave {len(parts)} values for {len(listed)} inputs")
            for index, (var, part) in enumerate(zip(listed, map(as_array, parts), strict=True)):
                samples = part if var.is_sequence else part[None]
                values[index] = from_samples(var, samples, copy=True)._release()

        callback = lk_data_callback(ctypes.sizeof(lk_data_callback), count)
        callback.read = ReadFn(self._relay.guard(fill))
        if length:
            steps = self._relay.guard(lambda _, index, at: int(length(index, listed[at])), 0)
            callback.length = LengthFn(steps)
        callback.version, callback.is_thread_safe = encoded(version), thread_safe
        address = ctypes.byref(self._keep(callback))
        lib.lk_data_add_callback(self.pointer, pointers(listed), len(listed), address)
        return self

    def open(self, training: "Data | None" = None) -> Self:
        """Indexes, checks and joins the sources. Class names and statistics are `training`'s."""
        with self._reading():
            lib.lk_data_open(self.pointer, None if training is None else training.pointer)
            self._relay.deliver()  # `length` has no way to fail
        return self

    def hold_out(self, share: float) -> Self:
        """Moves a seeded share of open data into new data, for validation."""
        part = type(self).__new__(type(self))
        part._open(lib.lk_data_destroy, lib.lk_data_hold_out, self.pointer, share)
        part._inputs, part._relay = self._inputs, self._relay
        return part._borrow(self)

    def __len__(self) -> int:
        return int(lib.lk_data_count(self.pointer))

    def read(self, first: int, count: int, epoch: int | None = None) -> dict[Var, Value]:
        """A minibatch from that place in the order of an epoch, from 0; or else unshuffled."""
        values = pointers([None] * len(self._inputs))
        with self._reading():
            order = UNSHUFFLED if epoch is None else epoch
            lib.lk_data_read(self.pointer, order, first, count, values)
        return dict(zip(self._inputs, map(Value._adopt, values), strict=True))

    def summary(self) -> dict[str, Any]:
        """Its counts, lengths, ranges and class balance."""
        text = ctypes.c_char_p()
        with self._reading():
            lib.lk_data_summary(self.pointer, ctypes.byref(text))
        return dict(json.loads(text.value or "{}"))
