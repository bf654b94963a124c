"""Writes the generated modules of the Python package: ops.py and _prototypes.py."""

import json
import keyword
import textwrap

from public_api import Api, Attribute, Declaration, Op, generate

TYPES = {"bool": "bool", "integer": "int", "real": "float", "text": "str"}
C_TYPES = {
    "void": "None",
    "bool": "ctypes.c_bool",
    "int": "ctypes.c_int",
    "int64_t": "ctypes.c_int64",
    "uint64_t": "ctypes.c_uint64",
    "size_t": "ctypes.c_size_t",
    "float": "ctypes.c_float",
    "double": "ctypes.c_double",
    "const char *": "ctypes.c_char_p",
}

OPS_HEAD = '''"""A function for each op. Generated from the op table: do not edit."""

from collections.abc import Sequence
from typing import Any, Literal

from lockstep._graph import Graph, Operand, Var, apply
'''


def identifier(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)


def annotation(attribute: Attribute) -> str:
    kinds = [] if attribute.type == "word" else [TYPES.get(attribute.type, "Any")]
    if attribute.words:
        kinds.append(f"Literal{json.dumps(attribute.words)}")
    if attribute.list:
        kinds.append(f"Sequence[{' | '.join(kinds)}]")
    if not attribute.required:
        kinds.append("None")
    return " | ".join(kinds)


def docstring(op: Op) -> str:
    """Defaults stand here and not in the signature, so that the library alone applies them."""
    lines = [*op.doc.splitlines(), ""]
    for attribute in op.attributes:
        default = "" if attribute.default is None else f" ({json.dumps(attribute.default)})"
        lines.append(f"{identifier(attribute.name)}{default}: {attribute.doc}")
    text = "\n".join(textwrap.fill(line, 92) for line in lines).strip()
    return textwrap.indent('"""' + text.replace("\\", "\\\\") + '\n"""', "    ")


def op_function(op: Op) -> str:
    parameters = [f"{name}: Operand" for name in op.inputs] or ["graph: Graph"]
    parameters += ["/", "*more: Operand" if op.takes_more else "*"]
    options = []
    for attribute in op.attributes:
        name = identifier(attribute.name)
        parameters.append(f"{name}: {annotation(attribute)}" + " = None" * (not attribute.required))
        options.append(f'"{attribute.name}": {name}')
    parameters.append("name: str | None = None")
    options.append('"name": name')
    arguments = [f'"{op.name}"', *(op.inputs or ["graph"]), *["*more"] * op.takes_more]
    return (
        f"def {identifier(op.name)}(\n"
        + "".join(f"    {parameter},\n" for parameter in parameters)
        + f") -> Var:\n{docstring(op)}\n"
        + f"    return apply({', '.join(arguments)}, **{{{', '.join(options)}}})\n"
    )


def ops_module(api: Api) -> str:
    return "\n\n".join([OPS_HEAD, *map(op_function, api.ops)])


def c_type(api: Api, kind: str) -> str:
    if kind not in C_TYPES and ("*" in kind or kind == "lk_var"):
        return "ctypes.c_void_p"
    return C_TYPES["int" if kind in api.enums else kind]


def prototype(api: Api, function: Declaration) -> str:
    def passed(parameter: Declaration) -> str:
        is_plain = parameter.length is None and parameter.parameters is None
        return c_type(api, parameter.type if is_plain else "void *")

    parameters = ", ".join(map(passed, function.parameters or []))
    result = f"{function.type == 'lk_status'}, {c_type(api, function.type)}"
    return f'    ("{function.name}", {result}, [{parameters}]),\n'


def prototypes_module(api: Api) -> str:
    rows = "".join(prototype(api, function) for function in api.functions)
    return (
        '"""Generated from the headers: do not edit."""\n\nimport ctypes\n\n'
        "# The name, whether it returns a status, and the types of the result and the parameters.\n"
        f"PROTOTYPES = [\n{rows}]\n"
    )


if __name__ == "__main__":
    generate({"ops.py": ops_module, "_prototypes.py": prototypes_module})
