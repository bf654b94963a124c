"""Learners as others define them: PyTorch's own where it has one, and else the published formulas.

Each takes a job's learner and its parameters, and gives a function that makes one update from the
gradients of the mean loss, the step's settings and its number of samples.
"""

import numpy as np
import torch

IN_PYTORCH = {
    "sgd": (torch.optim.SGD, {"lr": 0.001}),
    "momentum": (torch.optim.SGD, {"lr": 0.001, "momentum": 0.9}),
    "nesterov": (torch.optim.SGD, {"lr": 0.001, "momentum": 0.9, "nesterov": True}),
    "adagrad": (torch.optim.Adagrad, {}),
    "adam": (torch.optim.Adam, {}),
    "adamw": (torch.optim.AdamW, {}),
    "adamax": (torch.optim.Adamax, {}),
    "rmsprop": (torch.optim.RMSprop, {}),
    "adadelta": (torch.optim.Adadelta, {}),
}
RENAMED = {
    "rate": "lr",
    "rate_decay": "lr_decay",
    "initial_accumulator": "initial_accumulator_value",
}
CLIPPING = ("clip_global_norm", "clip_norm", "clip_value")


def clip(learner, own, norm):
    """`norm` is that of all trained parameters, before any is clipped."""
    if "clip_global_norm" in learner:
        for parameter in own:
            parameter.grad *= min(1, learner["clip_global_norm"] / (norm + 1e-6))
    for parameter in own if "clip_norm" in learner else []:
        torch.nn.utils.clip_grad_norm_(parameter, learner["clip_norm"])
    if "clip_value" in learner:
        torch.nn.utils.clip_grad_value_(own, learner["clip_value"])


def by_pytorch(learner, parameters):
    kind, defaults = IN_PYTORCH[learner["type"]]
    skipped = ("type", "parameters", "except", *CLIPPING)
    options = {RENAMED.get(key, key): value for key, value in learner.items() if key not in skipped}
    optimizer = kind(parameters, **defaults | options)

    def update(now, _):
        optimizer.param_groups[0].update({RENAMED.get(key, key): now[key] for key in now})
        optimizer.step()

    return update


class Formulas:
    """One tensor under CNTK's learners, LAMB or Muon. A method returns what the weight loses."""

    def __init__(self, weight):
        self.w = weight
        self.m, self.s, self.p, self.k = (np.zeros_like(weight) for _ in range(4))
        self.t = self.c = 0
        self.decayed = [1, 1]  # beta ** t, for betas that may change

    def update(self, options, g, samples):
        def beta(name, key, index):
            if f"{name}_time_constant" in options:
                return np.exp(-samples / options[f"{name}_time_constant"])
            return options.get(key, options.get("betas", [0.9, 0.999])[index])

        self.o, self.n, self.rate = options, samples, options["rate"]
        self.b, self.b2 = beta("momentum", "momentum", 0), beta("variance", "variance_momentum", 1)
        self.u = 1 - self.b if options.get("unit_gain") else 1
        self.t += 1
        self.decayed = [self.decayed[0] * self.b, self.decayed[1] * self.b2]
        f = samples if options.get("rate_per_sample") else 1
        if options["type"] not in ("lamb", "muon"):
            g = g + options.get("weight_decay", 0) * self.w
        self.w -= getattr(self, options["type"])(g * f)
        pull = self.rate * options.get("l1", 0) * f
        self.w[...] = np.sign(self.w) * np.maximum(0, np.abs(self.w) - pull)

    def sgd(self, g):
        return self.rate * g

    def momentum(self, g):
        self.m = self.b * self.m + self.u * self.rate * g
        return self.m

    def nesterov(self, g):
        return self.b * self.momentum(g) + self.u * self.rate * g

    def averaged(self, d):
        """Over the values that ever had a gradient."""
        return d / d[self.s > 0].mean() if self.o["average_multiplier"] else d

    def adagrad(self, g):
        self.s += g**2
        return self.rate * g * self.averaged(1 / np.sqrt(self.s + self.o["eps"]))

    def fsadagrad(self, g):
        self.c = self.b2 * self.c + (1 - self.b2) * self.n
        self.s = self.b2 * self.s + (1 - self.b2) * g**2
        h = g * np.where(self.s > 0, np.minimum(10, np.sqrt(self.c / (self.s + 1e-300))), 1)
        self.m = self.b * self.m + self.u * h
        return self.rate * self.m

    def adam(self, g):
        self.m = self.b * self.m + self.u * g
        self.s = self.b2 * self.s + (1 - self.b2) * g**2
        correction = np.sqrt(1 - self.decayed[1]) / (1 - self.decayed[0])
        return self.rate * correction * self.m / (np.sqrt(self.s) + 1e-8)

    def adamax(self, g):
        self.m = self.b * self.m + self.u * g
        self.s = np.maximum(self.b2 * self.s, np.abs(g))
        return self.rate * self.m / ((1 - self.decayed[0]) * (self.s + 1e-8))

    def rmsprop_cntk(self, g):
        if self.t == 1:
            self.s, self.k = g**2, np.full_like(g, 0.02)
        self.s = 0.99 * self.s + 0.01 * g**2
        agrees = self.p * np.sign(g) > 0
        self.k = np.where(agrees, np.minimum(self.k * 1.2, 10), np.maximum(self.k * 0.75, 0.1))
        self.p = np.sign(g)
        return self.rate * g * self.averaged(self.k / np.sqrt(self.s + 1e-6))

    def adam_direction(self, g, eps):
        self.m = 0.9 * self.m + 0.1 * g
        self.s = 0.999 * self.s + 0.001 * g**2
        return self.m / (1 - 0.9**self.t) / (np.sqrt(self.s / (1 - 0.999**self.t)) + eps)

    def lamb(self, g):
        direction = self.adam_direction(g, 1e-6) + 0.01 * self.w
        norms = np.linalg.norm(self.w), np.linalg.norm(direction)
        return self.rate * (norms[0] / norms[1] if min(norms) > 0 else 1) * direction

    def muon(self, g):
        decay = self.rate * 0.1 * self.w
        if g.ndim < 2:
            return decay + self.rate * self.adam_direction(g, 1e-8)
        self.m = 0.95 * self.m + 0.05 * g
        x = 0.05 * g + 0.95 * self.m if self.o.get("nesterov", True) else self.m
        x = x.reshape(len(x), -1)
        rows, columns = x.shape
        x = (x.T if rows > columns else x) / np.linalg.norm(x)
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
        x = (x.T if rows > columns else x).reshape(g.shape)
        if self.o.get("adjust_rate") == "match_rms_adamw":
            return decay + self.rate * 0.2 * max(rows, columns) ** 0.5 * x
        return decay + self.rate * max(1, rows / columns) ** 0.5 * x


def by_formulas(learner, parameters):
    tensors = [Formulas(parameter.numpy()) for parameter in parameters]

    def update(now, samples):
        for tensor, parameter in zip(tensors, parameters, strict=True):
            tensor.update(learner | now, parameter.grad.numpy(), samples)

    return update
