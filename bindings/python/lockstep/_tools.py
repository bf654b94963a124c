"""The program's other commands (docs/tools.md)."""

import ctypes
import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from lockstep._comm import Comm, world
from lockstep._library import (
    Log,
    Pathlike,
    encoded,
    lib,
    lines_of,
    log_callback,
    options_text,
    print_log,
)
from lockstep._session import Job


def predict(
    model: Pathlike,
    inputs: Mapping[str, Pathlike] | Mapping[int, Pathlike],
    folder: Pathlike,
    *,
    comm: Comm | None = None,
    log: Log | None = print_log,
    **options: Any,
) -> None:
    """As `lockstep predict`: from npy files, by an input's name or position, to
    `folder`/output_K.npy. Collective. Options: `outputs`, `minibatch`, `device`, `threads`."""
    text = options_text(options | {"inputs": inputs})
    paths = encoded(model), encoded(folder)
    lib.lk_predict((comm or world()).pointer, *paths, text, log_callback(log), None)


def verify(
    folder: Pathlike,
    overrides: Mapping[str, object] | None = None,
    *,
    from_step: int | None = None,
    to_step: int | None = None,
    comm: Comm | None = None,
    log: Log | None = print_log,
) -> dict[str, Any]:
    """As `lockstep verify`. Collective: all ranks get `same`, and rank 0 the whole verdict."""
    text, same = options_text({"from": from_step, "to": to_step}), ctypes.c_bool()
    with Job(Path(folder, "job.yaml"), overrides, comm=comm, log=log) as job:
        lib.lk_job_verify(job.pointer, encoded(folder), text, ctypes.byref(same))
        return job._result() | {"same": same.value}


def write_report(runs: Pathlike | Sequence[Pathlike], path: Pathlike, **options: Any) -> None:
    """As `lockstep report`: one HTML page about the runs in these folders. Options: `title`."""
    folders = list(map(encoded, [runs] if isinstance(runs, str | PathLike) else runs))
    listed = (ctypes.c_char_p * len(folders))(*folders), len(folders)
    lib.lk_write_report(*listed, encoded(path), options_text(options))


def schema() -> dict[str, Any]:
    """As `lockstep schema`: the JSON Schema of a job, with the ops that are registered by now."""
    return dict(json.loads("".join(lines_of(lib.lk_job_schema))))
