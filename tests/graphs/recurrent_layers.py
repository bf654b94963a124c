"""The recurrent layers, by torch.nn on packed sequences wherever it has them."""

import torch
from torch import nn
from torch.nn.utils import rnn


def stabilize(x, parameter):
    return x * nn.functional.softplus(4 * parameter) / 4


def by_torch(module, sequences, initial, parameters, reverse=False):
    """`initial` has, for each state, its value for each sequence."""
    module = module.double()
    assert {k: x.shape for k, x in module.named_parameters()} == {
        k: x.shape for k, x in parameters.items()
    }
    cells = module.num_layers * (1 + module.bidirectional)
    sizes = [module.proj_size or module.hidden_size, module.hidden_size]
    states = [torch.zeros(cells, len(sequences), size).double() for size in sizes]
    for k, given in enumerate(initial):
        states[k] = torch.stack([x.expand(cells, sizes[k]) for x in given], 1)
    steps = [x.flatten(1).flip(0) if reverse else x.flatten(1) for x in sequences]
    packed = rnn.pack_sequence(steps, enforce_sorted=False)
    state = tuple(states) if isinstance(module, nn.LSTM) else states[0]
    module._flat_weights = [parameters[name] for name in module._flat_weights_names]
    outputs = rnn.unpack_sequence(module(packed, state)[0])
    return [y.flip(0) if reverse else y for y in outputs]


def sizes_of(sequences, units, layers=1, bidirectional=False):
    inputs = {"input_size": sequences[0][0].numel(), "hidden_size": units}
    return inputs | {"num_layers": layers, "bidirectional": bidirectional}


def lstm_with_extras(x, own, units):
    """One layer, with peepholes, a projection and stabilizers."""
    own = {name.removesuffix("_l0"): value for name, value in own.items()}
    peep, scale = own["peepholes"], own["stabilizers"]
    h, c, outputs = x.new_zeros(len(own["weight_hr"])), x.new_zeros(units), []
    for step in x:
        gates = own["weight_ih"] @ step + own["weight_hh"] @ stabilize(h, scale[0])
        i, f, g, o = (gates + own["bias_ih"] + own["bias_hh"]).chunk(4)
        seen = stabilize(c, scale[1])
        c = (f + peep[1] * seen).sigmoid() * c + (i + peep[0] * seen).sigmoid() * g.tanh()
        output = (o + peep[2] * stabilize(c, scale[2])).sigmoid() * c.tanh()
        outputs.append(h := own["weight_hr"] @ stabilize(output, scale[3]))
    return torch.stack(outputs)


def lstm(sequences, initial, own, *, projection=0, reverse=False, peepholes=False, **stack):
    if peepholes:
        return [lstm_with_extras(x, own, stack["units"]) for x in sequences]
    module = nn.LSTM(**sizes_of(sequences, **stack), proj_size=projection)
    return by_torch(module, sequences, initial, own, reverse)


def gru(sequences, initial, own, reverse=False, **stack):
    return by_torch(nn.GRU(**sizes_of(sequences, **stack)), sequences, initial, own, reverse)


def plain(sequences, initial, own, activation="tanh", **stack):
    module = nn.RNN(**sizes_of(sequences, **stack), nonlinearity=activation)
    return by_torch(module, sequences, initial, own)


def rnn_stack(sequences, initial, own, cell="lstm", **stack):
    """cuDNN's flat layout: all matrices, and then all biases."""
    sizes = sizes_of(sequences, **stack)
    kinds = {"lstm": nn.LSTM, "gru": nn.GRU}
    module = kinds[cell](**sizes) if cell in kinds else nn.RNN(**sizes, nonlinearity=cell)
    named = sorted(module.named_parameters(), key=lambda item: item[0].startswith("bias"))
    parts = own["weight"].flatten().split([x.numel() for _, x in named])
    parameters = {name: part.view_as(x) for (name, x), part in zip(named, parts, strict=True)}
    return by_torch(module, sequences, initial, parameters)


OPS = {"lstm": lstm, "gru": gru, "rnn": plain, "rnn_stack": rnn_stack}
