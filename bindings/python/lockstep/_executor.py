"""Computing values of a graph, in one process."""

from collections.abc import Sequence
from typing import Any

from lockstep._feeding import Feed, as_result, as_value, as_values
from lockstep._graph import Var, variables
from lockstep._library import Handle, lib, options_text, pointers
from lockstep._value import Value
from lockstep.errors import ArgumentError


class Executor(Handle):
    """Results are arrays [batch, ...], and for a sequence a list of arrays [time, ...]."""

    def __init__(
        self, outputs: Var | Sequence[Var], wrt: Var | Sequence[Var] = (), **options: Any
    ) -> None:
        """`wrt` are the inputs and parameters of `backward`. Options: `device`, `threads`,
        `training`, `optimize`."""
        self._is_single = isinstance(outputs, Var)
        self._outputs, self._wrt = variables(outputs), variables(wrt)
        call = [lib.lk_executor_create, pointers(self._outputs), len(self._outputs)]
        if self._wrt:
            call[0] = lib.lk_executor_create_with_gradients
            call += pointers(self._wrt), len(self._wrt)
        self._open(lib.lk_executor_destroy, call[0], *call[1:], options_text(options))
        self._borrow(self._outputs[0].graph)

    def _results(self, wanted: list[Var], first: int) -> list[Any]:
        return [
            as_result(var, Value._made_by(lib.lk_executor_value, self.pointer, index))
            for index, var in enumerate(wanted, first)
        ]

    def __call__(self, feed: Feed | None = None) -> Any:
        """Computes the output, or the list of outputs. An input that is left out keeps its data."""
        for var, value in zip(*as_values(self._outputs[0].graph, feed or {}), strict=True):
            lib.lk_executor_feed_value(self.pointer, var.pointer, value.pointer)
        lib.lk_executor_run(self.pointer)
        results = self._results(self._outputs, 0)
        return results[0] if self._is_single else results

    def backward(self, *root_gradients: object) -> list[Any]:
        """The gradients for `wrt` of the latest run, from one for each output, or None for 0."""
        if len(root_gradients) != len(self._outputs):
            raise ArgumentError(f"give a gradient for each of the {len(self._outputs)} outputs")
        values = [
            None if data is None else as_value(var, data)
            for var, data in zip(self._outputs, root_gradients, strict=True)
        ]
        lib.lk_executor_backward(self.pointer, pointers(values))
        return self._results(self._wrt, len(self._outputs))
