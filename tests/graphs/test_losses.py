"""Losses and metrics: against PyTorch, or where it has none against their definitions."""

import functools
import itertools
import re

import numpy as np
import pytest
import torch
from torch.nn import functional

import stepwise
from graphs import Case, Graph, Table, Variant, run, sequences_of
from scene import CLASSES, RAGGED, WITH_EMPTY, case
from stepwise import Reference


def reduced(losses, reduction):
    return losses if reduction == "none" else getattr(losses, reduction)()


def along(axis, *tensors):
    return [x.movedim(axis, 0)[None] for x in tensors]


def cross_entropy_with_softmax(z, y, axis=0, reduction="mean", label_smoothing=0):
    """Its first term is not weighted by the label's sum, as PyTorch's is."""
    z, y = along(axis, z, y)
    losses = functional.cross_entropy(z, y, reduction="none", label_smoothing=label_smoothing)
    return reduced((losses + (1 - label_smoothing) * (1 - y.sum(1)) * z.logsumexp(1))[0], reduction)


def classification_error(z, y, top_n=1, axis=0, reduction="mean"):
    z, y = along(axis, z, y)
    guesses = z.sort(dim=1, descending=True, stable=True).indices[:, :top_n]
    return reduced((guesses != y.argmax(1, keepdim=True)).all(1)[0].double(), reduction)


def summed(function):
    return lambda *operands, reduction="sum": function(*operands, reduction=reduction)


stepwise.POINTWISE |= {
    "cross_entropy_with_softmax": cross_entropy_with_softmax,
    "classification_error": classification_error,
    "squared_error": summed(functional.mse_loss),
    "cross_entropy": lambda p, y, epsilon=0: -(y * (p + epsilon + (p + y == 0)).log()).sum(),
    "binary_cross_entropy": summed(functional.binary_cross_entropy),
    "binary_cross_entropy_with_logits": summed(functional.binary_cross_entropy_with_logits),
    "l1_norm": lambda x: x.norm(1),
    "l2_norm": lambda x: x.norm(2),
}


def reference(function):
    setattr(Reference, function.__name__, function)


def whole(self, x, i):
    return torch.stack([*self.group(x, i, None), self.zeros_like(x)])[:-1]


def tokens(self, x, i):
    steps = whole(self, x, i)
    return steps.argmax(1) if steps.dim() > 1 else steps.long()


def with_gradient(value, x, gradient):
    return value + ((x - x.detach()) * gradient).sum()


@reference
def op_external_loss(self, _, i, t, *inputs):
    x, value, gradient = (self.read(x, i, t) for x in inputs)
    return with_gradient(value.detach().sum(), x, gradient.detach())


@reference
def op_logistic_loss(self, _, i, t, *inputs):
    p, y, *weights = (self.read(x, i, t) for x in inputs)
    losses = -(y * p + (1 - y) * (1 - p)).log()
    if weights:
        everyones = torch.cat(self.sequences(inputs[2]))
        losses = losses * weights[0] * len(everyones) / everyones.sum()
    return losses.sum()


@reference
def op_ctc_loss(self, _, i, t, scores, labels, blank=-1, **options):
    logs, wanted = whole(self, scores, i).log_softmax(1), tokens(self, labels, i)
    if not len(logs):
        return logs.sum()
    sizes = [len(logs)], [len(wanted)], blank % logs.shape[1]
    return functional.ctc_loss(logs[:, None], wanted[None], *sizes, "sum", **options)


@reference
def op_edit_distance(self, _, i, t, *pair, normalize=True, squash="none", ignore=()):
    @functools.cache
    def distance(a, b):
        if not a or not b:
            return len(a + b)
        both = distance(a[1:], b[1:]) + (a[0] != b[0])
        return min(both, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)

    def cleaned(x, squashed):
        listed = tokens(self, x, i).tolist()
        listed = [token for token, _ in itertools.groupby(listed)] if squashed else listed
        return tuple(token for token in listed if token not in ignore)

    a, b = cleaned(pair[0], squash != "none"), cleaned(pair[1], squash == "both")
    return torch.tensor(distance(a, b) / (max(1, len(b)) if normalize else 1), dtype=torch.float64)


def ndcg(gains, order, depth=None):
    def dcg(ranked):
        return sum(gain / np.log(2 + rank) for rank, gain in enumerate(ranked[:depth]))

    return dcg(gains[order]) / (dcg(np.sort(gains)[::-1]) or 1)


def ranked(self, i, *inputs):
    scores, gains = (whole(self, x, i).detach().numpy() for x in inputs)
    return scores, gains, np.lexsort((gains, -scores))


@reference
def op_ndcg_at_1(self, _, i, t, *inputs):
    return torch.tensor(ndcg(*ranked(self, i, *inputs)[1:], 1), dtype=torch.float64)


@reference
def op_lambda_rank(self, _, i, t, *inputs):
    scores, gains, order = ranked(self, i, *inputs)
    slopes = torch.zeros(len(scores), dtype=torch.float64)
    for a, b in itertools.permutations(order, 2):
        swapped = [{a: b, b: a}.get(item, item) for item in order]
        pull = abs(ndcg(gains, swapped) - ndcg(gains, order)) / (1 + np.exp(scores[a] - scores[b]))
        slopes[a] -= pull * (gains[a] > gains[b])
        slopes[b] += pull * (gains[a] > gains[b])
    return with_gradient(1 - ndcg(gains, order), whole(self, inputs[0], i), slopes)


stepwise.DROP_STEPS |= {"ctc_loss", "edit_distance", "lambda_rank", "ndcg_at_1"}


def output_layer(self, node, i, t, x, *others):
    own = self.own(node)
    scores = functional.linear(self.read(x, i, t).flatten(), *own.values())
    return scores, *(self.read(other, i, t) for other in others)


@reference
def op_nce_loss(self, node, i, t, *inputs, samples, duplicates=True):
    """The draws are those of a random_sample of the same name."""
    z, label, noise = output_layer(self, node, i, t, *inputs)
    drawn, expected = DRAWS[duplicates]
    prior = (samples * noise / noise.sum()).detach()
    right, own = label @ z, label @ prior
    fooled = (prior / expected * torch.logaddexp(z, prior.log()))[drawn].sum()
    return torch.logaddexp(right, own.log()) - right + fooled - torch.xlogy(prior, prior).sum()


@reference
def op_nce_loss_given_samples(self, node, i, t, *inputs, classes, mode="sampled"):
    z, indices, log_noise = output_layer(self, node, i, t, *inputs)
    if mode != "sampled":
        return -(z.log_softmax(0) if mode == "softmax" else z)[indices.long()[0]]
    model, noise = z[indices.long()].exp(), (len(indices) - 1) * log_noise.exp()
    return -(torch.cat([model[:1], noise[1:]]) / (model + noise)).log().sum()


@reference
def op_class_cross_entropy(self, node, i, t, *inputs, classes):
    z, label, group_scores = output_layer(self, node, i, t, *inputs)
    word, group, first, end = label.long().tolist()
    return -group_scores.log_softmax(0)[group] - z[first:end].log_softmax(0)[word - first]


def shares(g, x):
    return g.sigmoid(g.dense(x, units=3))


def scores(g, x, units=CLASSES):
    return g.dense(x, units=units)


def whole_numbers(g, below):
    """Some from 0 up, for each step of x."""
    return g.cast(g.multiply(shares(g, g.x), below), type="int64")


def grouped(g, shift=0):
    """The classes 0 and 1 are group 0, and 2 to 5 group 1."""
    second = g.reshape(g.less(0.7, g.repeats), shape=[1])
    word = g.where(second, g.add(g.multiply(g.repeats, 3), -1), g.multiply(g.repeats, 2))
    parts = g.add(word, shift), *(g.where(second, a, b) for a, b in [(1, 0), (2, 0), (6, 2)])
    return g.stop_gradient(g.concat(*parts))


def noise(g):
    return g.exp(g.multiply(g.parameter(name="noise", shape=[CLASSES]), 2))


def nce(g, **options):
    return g.nce_loss(g.x, g.word, noise(g), name="nce", samples=4, **options)


def spoken(g, classes=3):
    return g.hardmax(scores(g, g.memory, classes))


def in_a_loop(g, loss):
    return g.loop(g.x, [3], lambda h: g.tanh(g.multiply(g.x, loss(g.add(h, g.x)))))


def gains(g):
    return g.stop_gradient(g.repeats)


BUILDS = {
    "smoothed labels": lambda g: [
        g.cross_entropy_with_softmax(scores(g, x), y, label_smoothing=0.2)
        for x, y in [(g.x, g.word), (g.each, g.label)]
    ],
    "classes along an axis": lambda g: [
        g.cross_entropy_with_softmax(g.image, g.softmax(g.image, axis=1), axis=1, **options)
        for options in ({"label_smoothing": 0.1}, {"reduction": "sum"}, {"reduction": "none"})
    ],
    "errors": lambda g: [
        g.classification_error(z, g.word, top_n=n) for n in (1, 3) for z in (scores(g, g.x), g.bag)
    ],
    "errors along an axis": lambda g: [
        g.classification_error(g.image, g.multiply(g.image, g.x), axis=-1, top_n=n) for n in (1, 2)
    ],
    "squared error": lambda g: [
        g.squared_error(g.x, g.parameter(shape=[3]), reduction=r) for r in ("sum", "mean", "none")
    ],
    "cross entropy": lambda g: g.cross_entropy(g.softmax(scores(g, g.x)), g.word, epsilon=0.01),
    "0 log 0": lambda g: g.cross_entropy(g.relu(g.x), g.multiply(g.relu(g.x), 2)),
    "binary": lambda g: g.binary_cross_entropy(shares(g, g.x), shares(g, g.x), reduction="mean"),
    "with logits": lambda g: [
        g.binary_cross_entropy_with_logits(g.multiply(g.x, k), shares(g, g.x)) for k in (0, 1, 200)
    ],
    "logistic": lambda g: [
        g.logistic_loss(shares(g, g.x), shares(g, g.x), *weights)
        for weights in ([], [g.exp(g.repeats)], [shares(g, g.x)])
    ],
    "external": lambda g: g.external_loss(g.x, g.image, g.tanh(g.x)),
    "norms": lambda g: [
        norm(x) for norm in (g.l1_norm, g.l2_norm) for x in (g.bag, g.parameter(shape=[2, 3]))
    ],
    "a loss in a loop": lambda g: in_a_loop(g, g.l2_norm),
    "ctc": lambda g: g.ctc_loss(scores(g, g.x, 4), spoken(g), zero_infinity=True),
    "ctc, of indices": lambda g: g.ctc_loss(
        scores(g, g.x), g.add(g.steps_of_x, 1), blank=0, zero_infinity=True
    ),
    "edit distance": lambda g: [
        g.edit_distance(g.x, spoken(g)),
        g.edit_distance(g.x, g.steps_of_x, normalize=False, squash="both"),
        g.edit_distance(g.word, g.memory, squash="prediction", ignore=[1, 4]),
    ],
    "ranking": lambda g: [
        rank(x, gains(g))
        for rank in (g.lambda_rank, g.ndcg_at_1)
        for x in (g.reduce_sum(g.x), g.multiply(g.repeats, 0))
    ],
    "given samples": lambda g: [
        g.nce_loss_given_samples(g.image, whole_numbers(g, 5), g.x, classes=5, mode=mode)
        for mode in ("sampled", "softmax", "unnormalized")
    ],
    "groups": lambda g: g.class_cross_entropy(g.image, grouped(g), scores(g, g.x, 2), classes=6),
    "groups in a loop": lambda g: in_a_loop(
        g, lambda h: g.class_cross_entropy(h, grouped(g), h, classes=6)
    ),
}
LONG = [([9, 12, 7], [4, 6, 1])]
CASES = {name: case(build, RAGGED[:2] + WITH_EMPTY[:1]) for name, build in BUILDS.items()}
CASES |= {f"{name}, long": case(BUILDS[name], LONG) for name in ("ctc", "edit distance", "ranking")}
CASES["nce"] = case(nce, RAGGED[:1])
CASES["nce, no duplicates"] = case(lambda g: nce(g, duplicates=False), RAGGED[:1])
TABLE = Table(CASES)
DRAWS = {}


@pytest.fixture(scope="module", autouse=True)
def _draws(tmp_path_factory):
    def draws(op, duplicates):
        def build(g):
            drawn = getattr(g, op)(noise(g), name="nce", count=4, duplicates=duplicates)
            return [drawn, g.x]

        return case(build, RAGGED[:1], variants=[Variant()], differentiate=False)

    ops = ["random_sample", "random_sample_inclusion_frequency"]
    cases = [draws(op, duplicates) for duplicates in (False, True) for op in ops]
    results = run(cases, tmp_path_factory.mktemp("draws"))
    values = iter(torch.tensor(sequences_of(one["runs"][0][0])[0][0]) for (one,) in results)
    for duplicates in (False, True):
        DRAWS[duplicates] = next(values).argmax(1), next(values)


@pytest.mark.parametrize("name", CASES)
def test_matches_its_definition(name, tmp_path):
    TABLE.check(name, tmp_path)


MISTAKES = {
    "no axis": (lambda g: g.classification_error(g.table, g.table), "'axis' must say"),
    "all classes": (lambda g: g.classification_error(g.x, g.x, top_n=3), "less than the 3"),
    "weights": (lambda g: g.logistic_loss(g.x, g.x, g.image), "as there are weights"),
    "no room for a blank": (lambda g: g.ctc_loss(g.x, g.word), "and for the blank"),
    "no such blank": (lambda g: g.ctc_loss(g.x, g.memory, blank=3), "'blank' is 3"),
    "a blank label": (lambda g: g.ctc_loss(g.x, g.memory), "has the label 2.*2 is the blank"),
    "no such label": (lambda g: g.ctc_loss(g.x, g.add(g.steps_of_x, 9)), "there are 3 classes"),
    "a delay": (lambda g: g.ctc_loss(g.x, g.memory, delay=1), "'aligned'"),
    "not aligned": (lambda g: g.ctc_loss(g.x, g.memory, aligned=True), "'time'.*'other'"),
    "one label": (lambda g: g.edit_distance(g.x, g.label), "'label' .7. is not a sequence"),
    "many scores": (lambda g: g.lambda_rank(g.x, g.repeats), "one number for each item"),
    "no groups": (lambda g: g.ndcg_at_1(g.reduce_sum(g.each), g.lengths), "not a sequence"),
    "noise": (lambda g: g.nce_loss(g.x, g.word, g.parameter(shape=[3])), r"noise must be.*\[7\]"),
    "no samples": (
        lambda g: g.nce_loss_given_samples(g.x, g.repeats, g.repeats, classes=3),
        "one or more others",
    ),
    "outside its group": (
        lambda g: g.class_cross_entropy(g.x, grouped(g, 4), g.x, classes=6),
        "that group's range among the 6",
    ),
}
WRONG = Table(
    {name: case(build, RAGGED[:1], variants=[Variant()]) for name, (build, _) in MISTAKES.items()}
)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(name, tmp_path):
    (result,) = WRONG.results(name, tmp_path)
    assert re.search(MISTAKES[name][1], result.get("error", ""))


def test_labels_that_cannot_fit_cost_infinity(tmp_path):
    def build(g):
        return g.less(1e30, g.ctc_loss(scores(g, g.x), spoken(g)))

    for result in run([case(build, [([2, 0, 9], [3, 1, 2])], differentiate=False)], tmp_path)[0]:
        assert result["runs"][0][0]["values"] == [1, 1, 0]


def test_a_delay_leaves_only_the_paths_that_are_in_time(tmp_path):
    """By listing all. The tokens are 0, 0 and 1, from the frames 0, 1 and 3; 2 is the blank."""
    z = np.random.default_rng(0).normal(size=(7, 3))
    labels = np.eye(3)[[0, 0, 0, 1, 1, 1, 1]] * np.array([2, 2, 1, 2, 1, 1, 1])[:, None]
    chances, delays = np.exp(z) / np.exp(z).sum(1, keepdims=True), [0, 1, 2]

    def counts(path, delay):
        starts = [
            t for t, symbol in enumerate(path) if symbol != 2 and path[t - 1 : t] != (symbol,)
        ]
        if [path[t] for t in starts] != [0, 0, 1]:
            return False
        own = [sum(start <= t for start in starts) - (path[t] != 2) for t in range(7)]
        return all(t <= [1, 3, 7, 99][own[t]] + delay - (path[t] == 2) for t in range(7))

    paths = list(itertools.product(range(3), repeat=7))
    wanted = [sum(chances[range(7), p].prod() for p in paths if counts(p, d)) for d in delays]
    g = Graph()
    inputs = [g.input(name=name, shape=[3], sequence=True) for name in ("z", "labels")]
    losses = [g.ctc_loss(*inputs, aligned=True, delay=delay) for delay in delays]
    ((result,),) = run([Case(g, losses, [{"z": [z], "labels": [labels]}], [Variant()])], tmp_path)
    assert len(set(wanted)) == 3
    assert [x["values"][0] for x in result["runs"][0][:3]] == pytest.approx(-np.log(wanted), 1e-12)


def test_a_minibatch_may_have_no_labels_or_no_steps(tmp_path):
    def build(g):
        return [
            g.ctc_loss(g.x, g.steps_of_x, zero_infinity=True),
            g.edit_distance(g.x, g.steps_of_x),
            g.lambda_rank(g.reduce_sum(g.x), g.repeats),
        ]

    one = case(build, [([2, 3], [0, 0]), ([0, 0], [1, 0])])
    blanks = [-torch.tensor(x).log_softmax(1)[:, -1].sum().item() for x in one.minibatches[0]["x"]]
    for result in run([one], tmp_path)[0]:
        no_labels, no_steps = ([x["values"] for x in values] for values in result["runs"])
        assert no_labels[:2] == [pytest.approx(blanks), [2, 3]]
        assert no_steps[:3] == [[0, 0], [1, 0], [1, 1]]
