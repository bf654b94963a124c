"""Model files (docs/models.md)."""

from collections.abc import Sequence
from typing import Any

from lockstep._graph import Var, variables
from lockstep._library import (
    Log,
    Pathlike,
    encoded,
    lib,
    lines_of,
    log_callback,
    options_text,
    pointers,
    print_log,
)


def _arguments(outputs: Var | Sequence[Var], path: Pathlike) -> tuple[Any, int, bytes]:
    roots = variables(outputs)
    return pointers(roots), len(roots), encoded(path)


def save(outputs: Var | Sequence[Var], path: Pathlike) -> None:
    """Saves the graph under `outputs`, with its parameters. `Graph.load` reads it."""
    lib.lk_model_save(*_arguments(outputs, path))


def restore(outputs: Var | Sequence[Var], path: Pathlike) -> None:
    """Takes the parameters of a stored model with the same structure."""
    lib.lk_model_restore(*_arguments(outputs, path))


def save_weights(outputs: Var | Sequence[Var], path: Pathlike, **options: Any) -> None:
    """Saves the parameters alone, as a state_dict in safetensors. Options: `rename`."""
    lib.lk_model_save_weights(*_arguments(outputs, path), options_text(options))


def load_weights(
    outputs: Var | Sequence[Var], path: Pathlike, *, log: Log | None = print_log, **options: Any
) -> None:
    """Takes the tensors of a safetensors file by name. Options: `strict`, `rename`."""
    text = options_text(options)
    lib.lk_model_load_weights(*_arguments(outputs, path), text, log_callback(log), None)


def convert(
    model: Pathlike, path: Pathlike, *, log: Log | None = print_log, **options: Any
) -> None:
    """As `lockstep convert`, with the options of lk_model_convert()."""
    text = options_text(options)
    lib.lk_model_convert(encoded(model), encoded(path), text, log_callback(log), None)


def inspect(model: Pathlike, **options: Any) -> str:
    """As `lockstep inspect`, with the options of lk_model_inspect()."""
    return "\n".join(lines_of(lib.lk_model_inspect, encoded(model), options_text(options)))
