"""Small ONNX models, written by hand."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

node = helper.make_node


def declare(name, like, shape=None):
    like = np.asarray(like)
    kind = numpy_helper.from_array(like).data_type
    return helper.make_tensor_value_info(name, kind, like.shape if shape is None else shape)


def graph(nodes, inputs=(), outputs=("y",), constants=None):
    """`constants` are arrays, or finished tensors, by name."""
    tensors = [
        value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(value, name)
        for name, value in (constants or {}).items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "graph", inputs, results, tensors)


def model(*arguments, opset=17, **options):
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph(*arguments, **options), opset_imports=opsets)


def save(proto, path):
    path.write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
    return path
