"""Training and evaluating one minibatch at a time.

Calls are collective. Every rank gives the same whole minibatch, and reads only its own part.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lockstep._comm import Comm, world
from lockstep._feeding import Feed, as_value, inputs_of
from lockstep._graph import Var, variables
from lockstep._library import Handle, Pathlike, encoded, lib, options_text, pointers
from lockstep._reports import Report, Update, as_report, rule_callback
from lockstep._structs import lk_report


class Position(NamedTuple):
    steps: int
    epochs: int
    place: int  # the sequences of the present epoch


class _Stepper(Handle):
    _kind: str  # as in the names of its C functions

    def __init__(
        self,
        loss: Var,
        metrics: Var | Sequence[Var] = (),
        *,
        comm: Comm | None = None,
        **options: Any,
    ) -> None:
        comm, listed = comm or world(), variables(metrics)
        create, destroy, self._step = (
            getattr(lib, f"lk_{self._kind}_{call}") for call in ("create", "destroy", "step")
        )
        scored = loss.pointer, pointers(listed), len(listed)
        self._open(destroy, create, comm.pointer, *scored, options_text(options))
        self._borrow(comm, loss.graph)
        self._graph = loss.graph
        self._keys: tuple[Var | str, ...] | None = None
        self._report = ctypes.POINTER(lk_report)()
        self._out = ctypes.byref(self._report)

    def step(self, feed: Feed) -> Report:
        """Takes one minibatch, by input or by an input's name."""
        # A step empties the processor's caches, so every line of Python here runs slowly.
        if (keys := tuple(feed)) != self._keys:
            inputs = inputs_of(self._graph, keys)
            self._keys, self._inputs, self._addresses = keys, inputs, pointers(inputs)
        values = list(map(as_value, self._inputs, feed.values()))
        self._step(self.pointer, self._addresses, pointers(values), len(values), self._out)
        return as_report(self._report.contents)


class Trainer(_Stepper):
    """Minimises `loss`, on its own copy of rank 0's parameters.

    Options, as in a job: `learner`, which is required; `distributed`, `device`, `exclude_gpus`,
    `threads`; `on_non_finite` and `carry`.
    """

    _kind = "trainer"

    def set_rule(self, name: str, rule: Callable[[Update], object]) -> None:
        """Gives the learner `{"type": "custom", "name": name}` its rule."""
        lib.lk_trainer_set_rule(self.pointer, encoded(name), self._keep(rule_callback(rule)), None)

    def end_epoch(self) -> None:
        """Moves on the schedules that count epochs."""
        lib.lk_trainer_end_epoch(self.pointer)

    def set_rate(self, rate: float, learner: int = 0) -> None:
        """From the next step on, a rate takes the place of that learner's schedule."""
        lib.lk_trainer_set_rate(self.pointer, learner, rate)

    @property
    def position(self) -> Position:
        """Where to go on in the data after `restore`."""
        counts = [ctypes.c_int64() for _ in Position._fields]
        lib.lk_trainer_position(self.pointer, *map(ctypes.byref, counts))
        return Position(*(count.value for count in counts))

    def store(self) -> None:
        """Copies the trained parameters into the graph."""
        lib.lk_trainer_store(self.pointer)

    def save(self, folder: Pathlike) -> None:
        """Writes a checkpoint of all its state."""
        lib.lk_trainer_save(self.pointer, encoded(folder))

    def restore(self, folder: Pathlike) -> None:
        """Goes on from the folder's newest checkpoint, if it has one."""
        lib.lk_trainer_restore(self.pointer, encoded(folder))


class Evaluator(_Stepper):
    """Its reports are over all minibatches since it was created or reset."""

    _kind = "evaluator"

    def reset(self) -> None:
        """Forgets the scores, and takes the present parameters of rank 0's graph."""
        lib.lk_evaluator_reset(self.pointer)
