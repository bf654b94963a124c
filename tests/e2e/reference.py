"""What a job should compute, according to PyTorch."""

import itertools

import numpy as np
import torch

import torch_job


def load_model(job, tensors):
    model = torch_job.Model(job).to(getattr(torch, job.get("precision", "float32")))
    own = model.tensors()
    assert {k: tuple(v.shape) for k, v in own.items()} == {k: v.shape for k, v in tensors.items()}
    for name, tensor in own.items():
        tensor.copy_(torch.tensor(tensors[name]))
    return model


def as_inputs(job, arrays):
    dtype = getattr(torch, job.get("precision", "float32"))
    return {
        name: torch.tensor(arrays[name], dtype=torch.int64)
        if "classes" in form
        else torch.tensor(arrays[name], dtype=dtype).reshape(-1, *form["shape"])
        for name, form in job["inputs"].items()
    }


def minibatches(job, arrays):
    """The epoch, from 0, and the inputs of each step, in the data's own order."""
    inputs, training = as_inputs(job, arrays), job["training"]
    size, count = training["minibatch"], len(next(iter(arrays.values())))
    steps = (
        (epoch, {name: x[start : start + size] for name, x in inputs.items()})
        for epoch in (range(training["epochs"]) if "epochs" in training else itertools.count())
        for start in range(0, count, size)
    )
    return itertools.islice(steps, training.get("steps"))


def worker_bounds(count, workers):
    """The first parts are the larger ones."""
    return [0, *itertools.accumulate(map(len, np.array_split(range(count), workers)))]


def backward_by_workers(model, minibatch, workers):
    """Each worker normalises its own part, and moves the running statistics from the same start."""
    count = len(next(iter(minibatch.values())))
    statistics = {name: x for name, x in model.named_buffers() if ".running_" in name}
    before = {name: x.clone() for name, x in statistics.items()}
    merged, mean_loss = dict.fromkeys(statistics, 0), 0
    for start, end in itertools.pairwise(worker_bounds(count, workers)):
        if start == end:
            continue
        share = (end - start) / count
        loss = share * model({name: x[start:end] for name, x in minibatch.items()})
        loss.backward()
        mean_loss += loss.item()
        for name, x in statistics.items():
            merged[name] = merged[name] + share * x
            x.copy_(before[name])
    for name, x in statistics.items():
        x.copy_(merged[name])
    return mean_loss


def train(job, tensors, arrays, workers=1):
    """The trained model, and each step's loss."""
    model, losses = load_model(job, tensors), []
    optimizer = torch_job.build_optimizer(job, model.parameters())
    for epoch, minibatch in minibatches(job, arrays):
        optimizer.param_groups[0]["lr"] = torch_job.rate_in_epoch(job, epoch)
        optimizer.zero_grad()
        losses.append(backward_by_workers(model, minibatch, workers))
        optimizer.step()
    return model, losses


def first_gradients(job, tensors, arrays):
    model = load_model(job, tensors)
    model(next(minibatches(job, arrays))[1]).backward()
    return {name: parameter.grad.numpy() for name, parameter in model.named_parameters()}


def evaluate(job, tensors, arrays):
    model, inputs = load_model(job, tensors).eval(), as_inputs(job, arrays)
    return {criterion: model(inputs, criterion).item() for criterion in ("loss", "metric")}


def assert_same_tensors(tensors, model, tolerance):
    for name, expected in model.tensors().items():
        np.testing.assert_allclose(
            tensors[name], expected.numpy(), rtol=0, atol=tolerance, equal_nan=False, err_msg=name
        )
