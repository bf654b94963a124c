"""PyTorch's modules, through ONNX and back (docs/python.md)."""

import inspect
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import onnx  # type: ignore[import-untyped,unused-ignore]
import torch

from lockstep._graph import Graph
from lockstep._surgery import clone
from lockstep.errors import MismatchError


@contextmanager
def _in_training(module: torch.nn.Module) -> Iterator[None]:
    """Tracing runs the module, which moves its running statistics and draws random numbers."""
    modes = {part: part.training for part in module.modules()}
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        with torch.random.fork_rng(devices=[]):
            if not module.training:
                module.train()
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode
        with torch.no_grad():
            for buffer, before in buffers:
                buffer.copy_(before)


def _export(module: torch.nn.Module, examples: tuple[Any, ...], names: list[str]) -> bytes:
    """Nothing may be folded or merged, or names would be lost. It traces, since the newer
    exporter writes batch normalisation only as it is in evaluation."""
    file = io.BytesIO()
    export: Any = torch.onnx.export
    tracing = {"dynamo": False} if "dynamo" in inspect.signature(export).parameters else {}
    with _in_training(module), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", ".*num_batches_tracked|The shape inference of prim::")
        warnings.filterwarnings("ignore", module=r"torch\.nn\.")  # of tracing their own checks
        export(
            module,
            examples,
            file,
            input_names=names,
            dynamic_axes={name: {0: "batch"} for name in names},
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
            opset_version=17,
            **tracing,
        )
    return _with_all_dropout_on(file.getvalue())


def _with_all_dropout_on(exported: bytes) -> bytes:
    """scaled_dot_product_attention exports its dropout without ONNX's switch, which means off."""
    model, switch = onnx.load_from_string(exported), "lockstep.training"
    model.graph.initializer.append(onnx.helper.make_tensor(switch, onnx.TensorProto.BOOL, [], [1]))
    for node in model.graph.node:
        if node.op_type == "Dropout" and len(node.input) == 2:
            node.input.append(switch)
    return bytes(model.SerializeToString())


def from_module(
    module: torch.nn.Module,
    *examples: torch.Tensor,
    input_names: Sequence[str] | None = None,
    **options: Any,
) -> Graph:
    """A graph of the module as it is in training, with its `inputs` and `outputs`.

    The examples are arguments of the module, with the batch first. The parameters have the names
    of its state_dict. The module is left as it was. Options: those of `Graph`.
    """
    names = list(input_names or (f"input_{index}" for index in range(len(examples))))
    loaded, graph = Graph.load(_export(module, examples, names)), Graph(**options)
    state = dict(module.named_buffers()) | module.state_dict(keep_vars=True)
    # ONNX does not say which tensors learn.
    swaps = {}
    for name, var in loaded.parameters.items():
        learns = name in state and state[name].requires_grad
        swaps[var] = graph.parameter(name, var.shape, type=var.dtype, trainable=learns, init=0)
        swaps[var].write(state[name].detach().cpu().numpy() if name in state else var.read())
    graph.outputs = clone(loaded.outputs, swaps, graph)
    taken = {id(state.get(name)) for name in graph.parameters}
    left = [n for n, own in module.named_parameters() if own.requires_grad and id(own) not in taken]
    if left:
        warnings.warn(
            f"unused or constant in ONNX, so not trained: {', '.join(left)}", stacklevel=2
        )
    return graph


def to_module(graph: Graph, module: torch.nn.Module) -> None:
    """Gives the module's parameters and buffers the values that have their names in the graph.

    Those that the module's outputs do not depend on stay as they are, as does a count of batches.
    """
    state, parameters = module.state_dict(), graph.parameters
    pairs = {name: (state[name], parameters[name]) for name in state if name in parameters}
    if not pairs:
        raise MismatchError("the graph has none of the names of the module's state_dict")
    for name, (tensor, var) in pairs.items():
        if tuple(tensor.shape) != var.shape:
            raise MismatchError(f"'{name}' is {list(var.shape)}, not {list(tensor.shape)}")
    for tensor, var in pairs.values():
        tensor.copy_(torch.from_numpy(var.read()))
