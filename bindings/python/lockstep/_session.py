"""Whole trainings: of a graph, or of a job file (docs/training.md)."""

import ctypes
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from lockstep._comm import Comm, world
from lockstep._data import Data
from lockstep._feeding import Feed, as_values
from lockstep._graph import Graph, Var, variables
from lockstep._library import (
    Handle,
    Log,
    Pathlike,
    encoded,
    lib,
    lines_of,
    log_callback,
    options_text,
    pointers,
    print_log,
    relay,
    to_json,
)
from lockstep._reports import KINDS, Report, Update, as_report, rule_callback
from lockstep._signals import stopping_on_signals
from lockstep._structs import ReportFn
from lockstep.errors import ArgumentError, Interrupted


class Session(Handle):
    """Epochs, validation, checkpoints and a final test."""

    def __init__(
        self,
        output: Var,
        loss: Var,
        metrics: Var | Sequence[Var] = (),
        *,
        comm: Comm | None = None,
        log: Log | None = print_log,
        **options: Any,
    ) -> None:
        """Collective. `output` is that of the run's model file.

        Options, as in a job: `learner` and `training`, which are required; `validation`,
        `distributed`, `checkpoint`, `device`, `exclude_gpus`, `threads`, `data`.
        """
        comm, listed = comm or world(), variables(metrics)
        scored = output.pointer, loss.pointer, pointers(listed), len(listed)
        text = options_text(options)
        self._open(lib.lk_session_destroy, lib.lk_session_create, comm.pointer, *scored, text)
        self._start(loss.graph, log if comm.rank == 0 else None)._borrow(comm, loss.graph)
        lib.lk_session_set_log(self.pointer, self._keep(log_callback(log)), None)

    def _start(self, graph: Graph | None, log: Log | None) -> Self:
        self._graph, self._log = graph, log
        self._splits: dict[str, Sequence[Handle]] = {}
        return self

    def set_data(self, split: str, data: Data | Feed) -> None:
        """Sets "train", "validation" or "test", to open data or to arrays. Every rank gives all."""
        lent: Sequence[Handle]
        if self._graph is None:
            raise ArgumentError("the session of a job reads that job's data")
        if isinstance(data, Data):
            lent = [data]
            lib.lk_session_use_data(self.pointer, encoded(split), data.pointer)
        else:
            inputs, lent = as_values(self._graph, data)
            listed = pointers(inputs), pointers(lent), len(inputs)
            lib.lk_session_set_data(self.pointer, encoded(split), *listed)
        self._borrow(*lent)._give_back(*self._splits.get(split, ()))
        self._splits[split] = lent

    def set_rule(self, name: str, rule: Callable[[Update], object]) -> None:
        """Gives the learner `{"type": "custom", "name": name}` its rule."""
        lib.lk_session_set_rule(self.pointer, encoded(name), self._keep(rule_callback(rule)), None)

    def _listen(self, add: Any, listener: Callable[[Report], object]) -> None:
        def call(_: object, report: Any) -> None:
            if report.contents.kind in KINDS:
                listener(as_report(report.contents))

        add(self.pointer, self._keep(ReportFn(relay.guard(call))), None)

    def add_callback(self, callback: Callable[[Report], object]) -> None:
        """It gets every report on this rank, and no rank goes on until it has returned."""
        self._listen(lib.lk_session_add_callback, callback)

    def add_writer(self, writer: Callable[[Report], object]) -> None:
        """It gets the same reports, but only on rank 0, and while the next step runs."""
        self._listen(lib.lk_session_add_writer, writer)

    def run(self, folder: Pathlike | None = None) -> dict[str, Any]:
        """Trains into the run's folder, or resumes from it, and returns the summary. Without a
        folder it writes nothing. The graph then has the trained parameters. Collective."""
        with ExitStack() as stack:
            for first, *_ in self._splits.values():
                if isinstance(first, Data):
                    stack.enter_context(first._reading())
            _run(lib.lk_session_run, self, folder)
        return dict(json.loads(lib.lk_session_result(self.pointer)))

    def finish(self) -> None:
        """For a callback, on any one rank: makes this step the last."""
        lib.lk_session_finish(self.pointer)

    def stop(self) -> None:
        """From any thread: makes all ranks write a checkpoint, and raise `Interrupted`."""
        lib.lk_session_stop(self.pointer)


class Job(Handle):
    """A job file (docs/jobs.md). Its calls are collective."""

    def __init__(
        self,
        path: Pathlike | None,
        overrides: Mapping[str, object] | None = None,
        *,
        comm: Comm | None = None,
        log: Log | None = print_log,
        **options: Any,
    ) -> None:
        """With no `path`, it is the perceptron that `lockstep bench` takes by default.

        `overrides` are by dotted key, as for `--set`. Options: `allow_changes`, `time_left`,
        `profile`.
        """
        texts = [encoded(f"{key}={to_json(value)}") for key, value in (overrides or {}).items()]
        file, changes = _optional(path), ((ctypes.c_char_p * len(texts))(*texts), len(texts))
        comm = comm or world(timeout=lib.lk_job_timeout(file, *changes))
        load = [lib.lk_job_load_standard] if path is None else [lib.lk_job_load, file]
        self._open(lib.lk_job_destroy, load[0], comm.pointer, *load[1:], *changes)._borrow(comm)
        self._log = log if comm.rank == 0 else None
        lib.lk_job_set_options(self.pointer, options_text(options))
        lib.lk_job_set_log(self.pointer, self._keep(log_callback(log)), None)

    def _result(self) -> dict[str, Any]:
        return dict(json.loads(lib.lk_job_result(self.pointer) or "{}"))

    def dry_run(self, folder: Pathlike | None = None) -> str:
        """As `lockstep train --dry-run`. Rank 0 gets the text of the shapes and the memory."""
        return "\n".join(lines_of(lib.lk_job_dry_run, self.pointer, _optional(folder)))

    def train(self, folder: Pathlike | None = None) -> dict[str, Any]:
        """As `lockstep train`: it resumes if it can, and returns the summary."""
        _run(lib.lk_job_train, self, folder)
        return self._result()

    def evaluate(self, model: Pathlike) -> dict[str, Any]:
        """As `lockstep eval`."""
        _run(lib.lk_job_evaluate, self, model)
        return self._result()

    def predict(self, model: Pathlike, folder: Pathlike, **options: Any) -> None:
        """As `lockstep predict --job`. Options: `split`, `outputs`, `minibatch`."""
        lib.lk_job_predict(self.pointer, encoded(model), encoded(folder), options_text(options))

    def bench(self, **options: Any) -> dict[str, Any]:
        """As `lockstep bench --json`, on rank 0, with the options of lk_job_bench()."""
        lib.lk_job_bench(self.pointer, options_text(options), None, None)
        return self._result()

    def read(self, **options: Any) -> list[dict[str, Any]]:
        """As `lockstep read`, on rank 0. Options: `split`, `limit`, `summary`."""
        lines = lines_of(lib.lk_job_read, self.pointer, options_text(options))
        return list(
            map(json.loads, ["".join(lines)] if options.get("summary") and lines else lines)
        )

    def session(self) -> Session:
        """A session of this job, to which callbacks and rules can be added."""
        session = Session.__new__(Session)
        session._open(lib.lk_session_destroy, lib.lk_session_of_job, self.pointer)
        return session._start(None, self._log)._borrow(self)

    def stop(self) -> None:
        """As `Session.stop`."""
        lib.lk_job_stop(self.pointer)


def _optional(path: Pathlike | None) -> bytes | None:
    return None if path is None else encoded(path)


def _run(function: Any, owner: Session | Job, path: Pathlike | None) -> None:
    try:
        with stopping_on_signals(owner.stop):
            function(owner.pointer, _optional(path))
    except Interrupted as stop:
        if owner._log:  # Python prints nothing of a SystemExit
            owner._log(str(stop))
        raise
