"""The public API as data, for the generator of each binding: the ops, and the headers."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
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

    @property
    def inputs(self) -> list[str]:
        """Names for those that it needs."""
        return ["x"] if self.min_inputs == 1 else [f"x{index}" for index in range(self.min_inputs)]

    @property
    def takes_more(self) -> bool:
        return self.max_inputs != self.min_inputs


@dataclass(frozen=True)
class Declaration:
    """A function, a parameter or a field. Its type is as C spells it, such as `const char *`."""

    name: str
    type: str  # of an array's elements, or of a function's result
    length: str | None = None  # of an array; empty if it is open
    parameters: "list[Declaration] | None" = None  # of a function, or of a pointer to one


@dataclass(frozen=True)
class Api:
    ops: list[Op]
    functions: list[Declaration]
    structs: dict[str, list[Declaration]]
    handles: list[str]  # the opaque structs
    enums: list[str]
    constants: dict[str, int]


def read_ops(printer: str) -> list[Op]:
    lines = subprocess.run([printer], check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return [
        Op(**entry | {"attributes": [Attribute(**each) for each in entry["attributes"]]})
        for entry in map(json.loads, lines)
        if entry["name"] not in NOT_APPLIED
    ]


def read_headers() -> str:
    text = "".join(path.read_text("utf-8") for path in sorted(HEADERS.glob("*.h")))
    text = re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.DOTALL | re.MULTILINE)
    return " ".join(text.split())


def split(listed: str) -> list[str]:
    """At the commas outside parentheses."""
    return [] if listed == "void" else re.split(r", (?![^(]*\))", listed)


def declared(text: str, callbacks: dict[str, Declaration]) -> Declaration:
    """`callbacks` are the function types that have names."""
    parts = re.fullmatch(r"([\w *]*?) ?(?:\(\*)?(\w+)\)?(?:\[(\w*)\]|\((.*)\))?", text.strip())
    if parts is None:
        raise ValueError(f"cannot read the declaration '{text}'")
    kind, name, length, listed = parts.groups()
    if callback := callbacks.get(kind.removesuffix(" *")):
        return replace(callback, name=name)
    parameters = None if listed is None else [declared(each, callbacks) for each in split(listed)]
    return Declaration(name, kind, length, parameters)


def fields_of(body: str) -> list[Declaration]:
    fields = []
    for statement in body.split(";")[:-1]:
        first, *names = split(statement)
        field = declared(first, {})
        fields += [field, *(replace(field, name=name) for name in names)]
    return fields


def read_api(printer: str) -> Api:
    text = read_headers()
    named = (declared(each, {}) for each in re.findall(r"typedef ([^;{]*\));", text))
    callbacks = {each.name: each for each in named}
    functions = (declared(each, callbacks) for each in re.findall(r"LK_API ([^;]*);", text))
    structs = re.findall(r"typedef struct (\w+) {(.*?)}", text)
    return Api(
        read_ops(printer),
        [function for function in functions if function.name not in NOT_IN_THE_LIBRARY],
        {name: fields_of(body) for name, body in structs},
        re.findall(r"typedef struct (\w+) \1;", text),
        re.findall(r"typedef enum (\w+)", text),
        {name: int(value) for name, value in re.findall(r"(LK_\w+) = (-?\d+)", text)},
    )


def generate(files: dict[str, Callable[[Api], str]]) -> None:
    """A generator's main(). Its arguments are the path of lockstep_print_ops, and a folder."""
    printer, folder = sys.argv[1:]
    api = read_api(printer)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, render in files.items():
        Path(folder, name).write_text(render(api), "utf-8")
