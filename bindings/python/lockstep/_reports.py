"""What training gives to Python: scores, and the updates of a custom learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lockstep._library import decoded, relay
from lockstep._structs import RuleFn, lk_report
from lockstep._value import TYPE_NAMES, Array, array_at

KINDS = {0: "step", 1: "epoch", 2: "validation", 3: "test"}


@dataclass(slots=True)
class Report:
    """Scores, which are the same on every rank. A mean over no samples is NaN."""

    kind: str  # step, epoch, validation or test
    step: int
    epoch: int
    rate: float
    samples: int
    loss: float
    metrics: tuple[float, ...]
    skipped: bool  # a step that changed nothing, as it was not finite
    improved: bool  # a validation that is the best so far


def as_report(own: lk_report) -> Report:
    metrics = tuple(own.metrics[: own.metric_count])
    scores = own.step, own.epoch, own.rate, own.samples, own.loss, metrics
    return Report(KINDS[own.kind], *scores, own.skipped, own.improved)


@dataclass
class Update:
    """One parameter, for the rule of a custom learner, which changes `weights` and `states`."""

    name: str
    weights: Array
    gradient: Array
    states: list[Array]
    rate: float
    momentum: float
    updates: int


def rule_callback(rule: Callable[[Update], object]) -> Any:
    def call(_: object, given: Any) -> None:
        own = given.contents
        addresses = [own.gradient, own.weights, *own.states[: own.state_count]]
        gradient, *views = (
            array_at(at, TYPE_NAMES[own.dtype], own.shape.sizes) for at in addresses
        )
        weights, *states = (view.copy() for view in views)  # the rule may keep them
        settings = own.rate, own.momentum, own.updates
        update = Update(decoded(own.name), weights, gradient.copy(), states, *settings)
        rule(update)
        for view, changed in zip(views, [update.weights, *update.states], strict=True):
            view[...] = changed

    return RuleFn(relay.guard(call))
