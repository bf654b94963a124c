"""The strategies in one process and float64, for a perceptron: NumPy alone, from their formulas."""

import copy
import itertools

import numpy as np

SPAN, LEAST_CODED = 512, 4096


def quantize_span(x, bits):
    if bits == 1:
        high = x >= 0
        means = [x[side].mean() if side.any() else 0 for side in (~high, high)]
        return np.where(high, means[1], means[0])
    levels = np.linspace(x.min(), x.max(), 2**bits)
    return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, x)]


class Channel:
    """Quantizes a tensor again and again, and feeds its error back."""

    def __init__(self, bits):
        self.bits, self.residual = bits, 0

    def send(self, x):
        if not self.bits or x.size < LEAST_CODED:
            return x
        x = x + self.residual
        spans = np.split(x.ravel(), range(SPAN, x.size, SPAN))
        sent = np.concatenate([quantize_span(s, self.bits) for s in spans]).reshape(x.shape)
        self.residual = x - sent
        return sent


class TwoStages:
    def __init__(self, bits, workers, names):
        self.channels = {name: [Channel(bits) for _ in range(workers + 1)] for name in names}

    def add_up(self, parts):
        return {
            name: last.send(sum(c.send(part[name]) for c, part in zip(own, parts, strict=True)))
            for name, (*own, last) in self.channels.items()
        }


class Adam:
    def __init__(self, settings):
        self.settings, self.t, self.first, self.second = settings, 0, {}, {}

    def update(self, model, gradient, epoch):
        (b1, b2), rates = self.settings["betas"], self.settings["rate"]
        rate = rates[min(epoch, len(rates) - 1)]
        self.t += 1
        for name, w in model.items():
            g = gradient[name] + self.settings["weight_decay"] * w
            m = self.first[name] = b1 * self.first.get(name, 0) + (1 - b1) * g
            s = self.second[name] = b2 * self.second.get(name, 0) + (1 - b2) * g * g
            spread = np.sqrt(s / (1 - b2**self.t)) + self.settings["eps"]
            model[name] = w - rate * m / (1 - b1**self.t) / spread


def summed_gradient(model, x, labels):
    """Of the cross entropy of `scores`, a dense layer after the dense tanh layer `hidden`."""
    h = np.tanh(x @ model["hidden.weight"].T + model["hidden.bias"])
    scores = np.exp(h @ model["scores.weight"].T + model["scores.bias"])
    dy = scores / scores.sum(axis=1, keepdims=True) - np.eye(scores.shape[1])[labels]
    dh = dy @ model["scores.weight"] * (1 - h * h)
    return {
        "hidden.weight": dh.T @ x,
        "hidden.bias": dh.sum(axis=0),
        "scores.weight": dy.T @ h,
        "scores.bias": dy.sum(axis=0),
    }


def scaled(tensors, factor):
    return {name: x * factor for name, x in tensors.items()}


class Synchronous:
    """all_reduce, and with `bits` quantized."""

    def __init__(self, job, model):
        self.options, self.model = job["distributed"], dict(model)
        self.learner = Adam(job["learner"])
        self.exact = TwoStages(0, self.options["workers"], model)
        self.coded = TwoStages(self.options.get("bits"), self.options["workers"], model)

    def step(self, number, epoch, parts, ends_epoch):
        count = sum(len(x) for x, _ in parts)
        if all(np.isfinite(x).all() for x, _ in parts):
            way = self.exact if number < self.options.get("warm_start", 0) else self.coded
            shares = [scaled(summed_gradient(self.model, *part), 1 / count) for part in parts]
            self.learner.update(self.model, way.add_up(shares), epoch)

    def finish(self):
        return self.model


class Blocks(Synchronous):
    def __init__(self, job, model):
        super().__init__(job, model)
        self.velocity, self.locals, self.learners = scaled(model, 0), None, None

    def step(self, number, epoch, parts, ends_epoch):
        if number < self.options.get("warm_start", 0):
            super().step(number, epoch, parts, ends_epoch)
            return
        if not self.locals:
            self.locals, self.seen, self.steps = [dict(self.model) for _ in parts], 0, 0
        self.learners = self.learners or [copy.deepcopy(self.learner) for _ in parts]
        if all(np.isfinite(x).all() for x, _ in parts):
            self.seen += np.array([len(x) for x, _ in parts])
            for model, learner, (x, labels) in zip(self.locals, self.learners, parts, strict=True):
                if len(x):
                    gradient = scaled(summed_gradient(model, x, labels), 1 / len(x))
                    learner.update(model, gradient, epoch)
        self.steps += 1
        if self.steps == self.options["block"] or ends_epoch:
            self.finish()

    def finish(self):
        if not self.locals:
            return self.model
        options, workers = self.options, self.options["workers"]
        changes = [{k: self.model[k] - x for k, x in own.items()} for own in self.locals]
        if options.get("averaging"):
            shares = self.seen / np.sum(self.seen)
            change = self.coded.add_up(list(map(scaled, changes, shares)))
            self.model = {name: x - change[name] for name, x in self.model.items()}
        else:
            beta = options.get("block_momentum", 1 - 1 / workers)
            for name, g in self.coded.add_up(changes).items():
                s = beta * self.velocity[name] + (1 - beta) * options.get("block_rate", 1) * g
                self.velocity[name] = s
                self.model[name] = self.model[name] - s - options.get("nesterov", True) * beta * s
        if options.get("reset_learner", True):
            self.learners = [Adam(self.learner.settings) for _ in range(workers)]
        self.locals = None
        return self.model


def train(job, tensors, data):
    """The data come in their own order, and a minibatch with a NaN in it is skipped."""
    options, training = job["distributed"], job["training"]
    kind = Blocks if options.get("strategy") == "block_momentum" else Synchronous
    strategy, size, count = kind(job, tensors), training["minibatch"], len(data["label"])
    images = data["image"].reshape(count, -1).astype(np.float64)
    steps = ((epoch, at) for epoch in itertools.count() for at in range(0, count, size))
    for number, (epoch, at) in enumerate(itertools.islice(steps, training["steps"])):
        places = np.array_split(np.arange(at, min(at + size, count)), options["workers"])
        parts = [(images[p], data["label"][p]) for p in places]
        strategy.step(number, epoch, parts, at + size >= count)
    return strategy.finish()
