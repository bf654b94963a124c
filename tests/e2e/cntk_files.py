"""Writes CNTK v2 files by hand, for the forms that CNTK itself would not write."""

import struct

import numpy as np

BATCH_ONLY, SEQUENCE = ["batch"], ["sequence", "batch"]
OPS = {"Tanh": 2, "Plus": 19, "Times": 31, "PastValue": 37, "Combine": 44, "Block": 57}


class Raw(bytes):
    """An encoded value."""


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    return varint(number << 3 | 2) + varint(len(content)) + content


def sizes(shape):
    return field(1, b"".join(map(varint, reversed(shape))))


def array(shape, packed):
    return Raw(field(13, field(1, 1) + field(3, sizes(shape)) + field(4, field(1, packed))))


def axis(name):
    ordered = field(3, int(name == "sequence"))
    return Raw(field(10, field(1, 2**31 - 1) + field(2, name.encode()) + ordered))


def value(x):
    """A tuple is a shape, in NumPy's order."""
    encoders = {
        Raw: bytes,
        bool: lambda x: field(3, int(x)),
        int: lambda x: field(5, x),
        str: lambda x: field(8, x.encode()),
        tuple: lambda x: field(9, sizes(x)),
        list: lambda x: field(11, b"".join(field(1, value(item)) for item in x)),
        dict: lambda x: field(12, dictionary(x)),
        np.ndarray: lambda x: array(x.shape, x.astype("<f4").tobytes()),
    }
    return encoders[type(x)](x)


def dictionary(entries):
    pairs = (field(1, key.encode()) + field(2, value(x)) for key, x in entries.items())
    return field(1, 1) + b"".join(field(2, pair) for pair in pairs)


def given(uid, shape, axes=BATCH_ONLY, kind=0):
    return {"uid": uid, "kind": kind, "shape": shape, "dynamic_axis": list(map(axis, axes))}


def parameter(uid, values):
    return {"uid": uid, "kind": 2, "needs_gradient": True, "value": values}


def function(uid, op, *operands, **attributes):
    return {"uid": uid, "op": OPS.get(op, op), "inputs": list(operands), "attributes": attributes}


def block(uid, root, arguments):
    return function(uid, "Block") | {
        "block_function_composite": {"root": root},
        "block_function_composite_arguments_map_keys": list(arguments),
        "block_function_composite_arguments_map_values": list(arguments.values()),
    }


def model(variables, functions):
    """The last function is the root."""
    root = functions[-1]["uid"]
    return dictionary({"root": root, "inputs": variables, "primitive_functions": functions})


def large(message, *arrays):
    """The form for 2 GB or more."""
    rest = b"".join(x.astype("<f4").tobytes() for x in arrays)
    return b"ktnc" + struct.pack("<I", len(message)) + message + rest
