"""Training on sequences: the same bits, resuming, truncation, and cells written in the job."""

import itertools
import re

import numpy as np
import pytest
import torch

import jobs
import reference
from program import FIND_LEAKS, ROOT, evaluate, lockstep, train
from sequence_jobs import EMBEDDING, EVERYTHING, SCORES, TAGS, WORDS, ragged, sentences, tagger

FORWARD = [EMBEDDING, {"op": "lstm", "units": 5, "name": "cell"}, SCORES]
EXACT = {"precision": "float64", "learner": {"type": "sgd", "rate": 0.5}}


@pytest.mark.parametrize("data", [{}, {"truncate": 4}], ids=["whole", "truncated"])
def test_same_bytes_on_any_ranks_and_resumed(tmp_path, data):
    job = tagger(tmp_path, EVERYTHING, data=data)
    alone = train(job, tmp_path / "alone")
    assert alone.summary["test"]["samples"] == sum(len(s["word"]) for s in ragged(9, seed=1))
    assert evaluate(job, alone.folder) == alone.summary["test"]
    three = train(job, tmp_path / "three", ranks=3, settings={"device": "strict"}, env=FIND_LEAKS)
    train(job, tmp_path / "resumed", ranks=2, settings={"training.steps": 3})
    resumed = train(job, tmp_path / "resumed", settings={"threads": 2})
    assert resumed.summary["resumed_from_step"] == 3
    for run in (three, resumed):
        assert (run.digest, run.history) == (alone.digest, alone.history)


def torch_tagger(tensors):
    model = torch.nn.ModuleDict(
        {
            "embedded": torch.nn.Embedding(WORDS, 6),
            "cell": torch.nn.LSTM(6, 5),
            "scores": torch.nn.Linear(5, TAGS),
        }
    ).double()
    model.load_state_dict({name: torch.tensor(x) for name, x in tensors.items()})
    return model


def minibatches_of_pieces(data, steps, slots):
    """A piece is (sentence, first step). Each slot takes a run of the epoch's pieces."""
    pieces = [(s, first) for s in data for first in range(0, len(s["word"]), steps)]
    runs = np.array_split(range(len(pieces)), slots)
    for turn in itertools.zip_longest(*runs):
        yield [pieces[index] for index in turn if index is not None]


def follow(model, minibatches, steps):
    """Each step's loss. A slot's state goes on to its next piece, and no gradient comes back."""
    optimizer, states, losses = torch.optim.SGD(model.parameters(), 0.5), {}, []
    for minibatch in minibatches:
        scores, tags = [], []
        for slot, (sentence, first) in enumerate(minibatch):
            words, own = (
                torch.tensor(sentence[key][first : first + steps]) for key in ("word", "tag")
            )
            output, state = model.cell(model.embedded(words), states.get(slot) if first else None)
            states[slot] = tuple(x.detach() for x in state)
            scores.append(model.scores(output))
            tags.append(own)
        optimizer.zero_grad()
        losses.append(torch.nn.functional.cross_entropy(torch.cat(scores), torch.cat(tags)))
        losses[-1].backward()
        optimizer.step()
    return [loss.item() for loss in losses]


@pytest.mark.parametrize("steps", [None, 3])
def test_training_follows_pytorch(tmp_path, steps):
    data = ragged(17)
    options = {"shuffle": False, "truncate": steps}
    job = tagger(tmp_path, FORWARD, data, options, training={"minibatch": 5, "epochs": 1}, **EXACT)
    model = torch_tagger(train(job, tmp_path / "start", settings={"training.steps": 0}).tensors)
    run = train(job, tmp_path / "run")
    whole = ([(s, 0) for s in data[first : first + 5]] for first in range(0, 17, 5))
    losses = follow(model, minibatches_of_pieces(data, steps, 5) if steps else whole, steps or 99)
    assert [line["loss"] for line in run.metrics] == pytest.approx(losses, rel=1e-10)
    for name, tensor in model.state_dict().items():
        np.testing.assert_allclose(run.tensors[name], tensor, rtol=0, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("name", ["bench-lstm", "bench-lstmp"])
def test_the_benchmarks_peer_computes_the_same(tmp_path, name):
    data = sentences([4] * 6)
    arrays = {
        key: np.stack([s[own] for s in data]) for key, own in (("word", "word"), ("label", "tag"))
    }
    job = jobs.load(ROOT / "bench" / "jobs" / f"{name}.yaml") | EXACT
    job["data"] = {"shuffle": False, "train": jobs.npy_sources(tmp_path, "train", arrays)}
    job["training"] = {"minibatch": 3, "epochs": 1}
    path = jobs.save(tmp_path, job)
    start = train(path, tmp_path / "start", settings={"training.steps": 0}).tensors
    model, _ = reference.train(job, start, arrays)
    reference.assert_same_tensors(train(path, tmp_path / "run").tensors, model, 1e-10)


def test_a_recurrence_is_its_cell_on_a_cycle(tmp_path):
    """Equal names give equal initial weights."""

    def written_out(prefix, delay):
        return [
            {"op": delay, "in": f"{prefix}.h", "shape": [4], "name": f"{prefix}.before"},
            {"op": "concat", "in": ["embedded", f"{prefix}.before"]},
            {"op": "dense", "units": 4, "activation": "tanh", "name": f"{prefix}.h"},
        ]

    cell = [
        {"op": "concat", "in": ["input", "past.h"]},
        {"op": "dense", "units": 4, "activation": "tanh", "name": "h"},
    ]
    short = [
        {"op": "recurrence", "cell": cell, "states": {"h": 4}, "bidirectional": True, "name": "r"}
    ]
    long = [
        *written_out("r", "past_value"),
        *written_out("r.reverse", "future_value"),
        {"op": "concat", "in": ["r.h", "r.reverse.h"]},
    ]
    runs = [
        train(
            tagger(tmp_path / name, [EMBEDDING, *layers, SCORES], **EXACT), tmp_path / name / "run"
        )
        for name, layers in (("short", short), ("long", long))
    ]
    assert runs[0].tensors.keys() == runs[1].tensors.keys()
    for name, tensor in runs[1].tensors.items():
        np.testing.assert_allclose(runs[0].tensors[name], tensor, rtol=0, atol=1e-12)
    again = train(runs[0].folder / "job.yaml", tmp_path / "again")
    assert again.digest == runs[0].digest


def later(**options):
    return [
        EMBEDDING,
        {"op": "past_value", "in": "h"} | options,
        {"op": "tanh", "name": "h"},
        SCORES,
    ]


def cell_of(*layers, **options):
    return [
        EMBEDDING,
        {"op": "recurrence", "cell": list(layers), "states": {"h": 6}} | options,
        SCORES,
    ]


STEP = {"op": "add", "in": ["input", "past.h"], "name": "h"}
MISTAKES = {
    "no shape": (later(), {}, "later layer 'h'; give its 'shape'"),
    "a wrong shape": (
        [*later(shape=[3])[:2], {"op": "dense", "units": 2, "name": "h"}, SCORES],
        {},
        "correct its 'shape'",
    ),
    "another axis": (later(shape=[3], like="nothing"), {}, "unknown name 'nothing'"),
    "a placeholder": ([EMBEDDING, {"op": "placeholder"}, SCORES], {}, "needs no placeholder"),
    "an unknown state": (cell_of(STEP, states={"c": 6}), {}, "'c' is no layer of the cell"),
    "a state's size": (
        cell_of(STEP, states={"h": 1}),
        {},
        "state 0 of the cell.*correct its 'shape'",
    ),
    "an empty cell": (cell_of(), {}, "'cell' is empty"),
    "both directions": (cell_of(STEP, reverse=True, bidirectional=True), {}, "not both"),
    "not a sequence": (FORWARD, {"inputs.word.sequence": False}, "not a sequence.*sequence: true"),
    "an axis's name": (FORWARD, {"inputs.word.sequence": 3}, "true, false, or a name"),
    "two axes": (FORWARD, {"inputs.tag.sequence": "tags"}, "'time'.*'tags'"),
    "truncating two axes": (
        FORWARD,
        {"inputs.x.sequence": "other", "data.truncate": 2},
        "truncation cuts one sequence axis",
    ),
    "truncating with a schedule": (
        FORWARD,
        {"training.minibatch": [4, 8], "data.truncate": 2},
        "must be one number",
    ),
    "no length": (FORWARD, {"data.train": [{"format": "synthetic", "count": 5}]}, "a 'length'"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(tmp_path, name):
    layers, settings, says = MISTAKES[name]
    result = lockstep(
        "train", tagger(tmp_path, layers), "--out", tmp_path / "run", settings=settings
    )
    assert re.search(says, result.error())
