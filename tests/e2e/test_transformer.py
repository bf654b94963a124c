"""A transformer in training: it follows PyTorch, keeps its bits on any ranks, and learns a text."""

import re
import subprocess

import numpy as np
import pytest
import torch
from torch import nn

from program import ENVIRONMENT, PROGRAM, TIMEOUT, train
from sequence_jobs import EMBEDDING, SCORES, TAGS, WORDS, ragged, tagger

STEPS, MINIBATCH = 20, 5
BLOCK = {"op": "transformer_block", "name": "blocks", "heads": 3, "causal": True, "repeat": 2}
LOSS = {"op": "cross_entropy_with_softmax", "in": ["scores", "tag"], "label_smoothing": 0.1}


def transformer(folder, block, data, **changes):
    positions = {"op": "learned_positions", "steps": 11, "name": "positions"}
    layers = [EMBEDDING, positions, block, {"op": "layer_norm", "name": "norm"}, SCORES]
    training = {"minibatch": MINIBATCH, "steps": STEPS}
    return tagger(folder, layers, data, {"shuffle": False}, training=training, loss=LOSS, **changes)


class Peer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedded, self.positions = nn.Embedding(WORDS, 6), nn.Embedding(11, 6)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(6, 3, 24, 0, "gelu", norm_first=True) for _ in range(2)
        )
        self.norm, self.scores = nn.LayerNorm(6), nn.Linear(6, TAGS)

    def forward(self, words):
        x = self.embedded(words) + self.positions.weight[: len(words)]
        for block in self.blocks:
            x = block(x, torch.ones(len(words), len(words), dtype=torch.bool).triu(1))
        return self.scores(self.norm(x))


def test_follows_pytorch(tmp_path):
    data = ragged(STEPS * MINIBATCH)
    learner = {"type": "momentum", "rate": 0.1, "momentum": 0.9}
    job = transformer(tmp_path, BLOCK, data, precision="float64", learner=learner)
    start = train(job, tmp_path / "start", settings={"training.steps": 0}).tensors
    peer = Peer().double()
    peer.load_state_dict({name: torch.tensor(x) for name, x in start.items()})
    optimizer, losses = torch.optim.SGD(peer.parameters(), 0.1, 0.9), []
    for first in range(0, len(data), MINIBATCH):
        minibatch = data[first : first + MINIBATCH]
        scores = torch.cat([peer(torch.tensor(sentence["word"])) for sentence in minibatch])
        tags = torch.cat([torch.tensor(sentence["tag"]) for sentence in minibatch])
        loss = nn.functional.cross_entropy(scores, tags, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    run = train(job, tmp_path / "run")
    assert [line["loss"] for line in run.metrics] == pytest.approx(losses, rel=1e-11)
    for name, tensor in peer.state_dict().items():
        np.testing.assert_allclose(run.tensors[name], tensor, rtol=0, atol=1e-11, err_msg=name)


def test_same_bytes_on_1_2_and_3_ranks(tmp_path):
    """The run on two is stopped on one, and resumed."""
    job = transformer(tmp_path, BLOCK | {"rotary": True, "dropout": 0.1}, ragged(38))
    alone = train(job, tmp_path / "1")
    train(job, tmp_path / "2", settings={"training.steps": 3, "threads": 2})
    two = train(job, tmp_path / "2", ranks=2)
    three = train(job, tmp_path / "3", ranks=3, settings={"device": "strict"})
    assert (len(alone.history), two.summary["resumed_from_step"]) == (STEPS, 3)
    for run in (two, three):
        assert (run.digest, run.history) == (alone.digest, alone.history)


def test_the_example_learns_a_text(tmp_path):
    """The bytes' frequencies alone would leave 3.2 bits."""
    text = tmp_path / "text.txt"
    text.write_text("lockstep " * 50)
    command = [PROGRAM.with_name("char_transformer"), text, "15"]
    printed = subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT, check=True, env=ENVIRONMENT
    ).stdout
    assert float(re.match(r"step 15: ([\d.]+) bits", printed)[1]) < 1
    assert "lockstep " * 2 in printed
