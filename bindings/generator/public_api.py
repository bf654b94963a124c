"""The public API as data, for the generator of each binding: the ops, and the C functions."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[2] / "include" / "lockstep"

# The C API makes these by calls of their own.
NOT_APPLIED = ("input", "parameter", "placeholder", "block")

# These are for a plug-in to define.
NOT_IN_THE_LIBRARY = ("lockstep_register", "lockstep_model")


@dataclass(frozen=True)
class Attribute:
    """See lk_list_ops()."""

    name: str
    doc: str
    type: str
    words: list[str]
    list: bool
    required: bool
    default: object


@dataclass(frozen=True)
class Op:
    name: str
    doc: str
    min_inputs: int
    max_inputs: int | None
    attributes: list[Attribute]


@dataclass(frozen=True)
class Function:
    """Types are `void`, `bool`, `int` (enums too), another C number's name, `text` for a
    `const char *`, and `pointer` for all other pointers, arrays, handles and callbacks."""

    name: str
    result: str
    parameters: list[tuple[str, str]]  # each one's type and name
    returns_status: bool


@dataclass(frozen=True)
class Api:
    ops: list[Op]
    functions: list[Function]


def read_ops(printer: str) -> list[Op]:
    lines = subprocess.run([printer], check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return [
        Op(**entry | {"attributes": [Attribute(**each) for each in entry["attributes"]]})
        for entry in map(json.loads, lines)
        if entry["name"] not in NOT_APPLIED
    ]


def read_functions() -> list[Function]:
    text = "".join(path.read_text("utf-8") for path in sorted(HEADERS.glob("*.h")))
    text = re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.DOTALL | re.MULTILINE)
    text = re.sub(r"[\w\s]+\(\*(\w+)\)\([^)]*\)", r"void *\1", " ".join(text.split()))
    enums = re.findall(r"typedef enum (\w+)", text)

    def declared(declaration: str) -> tuple[str, str]:
        parts = re.fullmatch(r"\s*(.*?) ?(\w+)(\[\w*\])?", declaration)
        if parts is None:
            raise ValueError(f"cannot read the declaration '{declaration}'")
        kind, name, brackets = parts.groups()
        if kind == "const char *" and not brackets:
            return "text", name
        if brackets or "*" in kind or kind == "lk_var":
            return "pointer", name
        return "int" if kind in enums else kind, name

    functions = []
    for head, listed in re.findall(r"LK_API ([^(;]+)\(([^;]*)\);", text):
        result, name = declared(head)
        parameters = [] if listed == "void" else list(map(declared, listed.split(",")))
        if name not in NOT_IN_THE_LIBRARY:
            functions.append(Function(name, result, parameters, head.startswith("lk_status ")))
    return functions


def generate(files: dict[str, Callable[[Api], str]]) -> None:
    """A generator's main(). Its arguments are the path of lockstep_print_ops, and a folder."""
    printer, folder = sys.argv[1:]
    api = Api(read_ops(printer), read_functions())
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, render in files.items():
        Path(folder, name).write_text(render(api), "utf-8")
