"""The IDX format of the MNIST files: a type code, big-endian sizes, and big-endian values."""

import gzip
import struct

import numpy as np

TYPE_CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}


def encode(array, kind):
    header = struct.pack(f">HBB{array.ndim}I", 0, TYPE_CODES[kind], array.ndim, *array.shape)
    return header + array.astype(f">{kind}").tobytes()


def first_samples(path, count):
    """Of a gzipped file of unsigned bytes."""
    with gzip.open(path) as file:
        rank = file.read(4)[3]
        shape = (count, *struct.unpack(f">{rank}I", file.read(4 * rank))[1:])
        return np.frombuffer(file.read(int(np.prod(shape))), np.uint8).reshape(shape)
