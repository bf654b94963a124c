"""On three ranks, it trains three_ways a step at a time on two of them, and on the third alone."""

import sys
from pathlib import Path

from mpi4py import MPI

import lockstep as lk
from lockstep import ops

rank = MPI.COMM_WORLD.rank
everyone, part = lk.world(), lk.Comm(MPI.COMM_WORLD.Split(rank // 2))
assert everyone.all_reduce([rank, 1]).tolist() == [3, 3]
assert everyone.all_reduce(rank / 2, "max") == 1
assert everyone.all_gather(part.size).tolist() == [2, 2, 1]
assert everyone.broadcast([rank], root=2) == [2]

graph = lk.Graph(seed=1)
x, label = graph.input("x", [16]), graph.input("label", classes=4)
hidden = ops.dense(x, units=32, activation="relu", name="hidden")
scores = ops.dense(ops.dropout(hidden, rate=0.1, name="thinned"), units=4, name="scores")
trainer = lk.Trainer(
    ops.cross_entropy_with_softmax(scores, label),
    comm=part,
    learner={"type": "adam", "rate": 0.01},
    distributed={"workers": 4},
)
data = lk.Data([x, label]).add_source(format="synthetic", count=512).open()
for epoch in range(2):
    for first in range(0, 512, 64):
        minibatch = data.read(first, 64, epoch)
        trainer.step({x: minibatch[x].numpy(), label: minibatch[label].numpy().argmax(1)})
        assert MPI.COMM_WORLD.allreduce(1) == 3
    trainer.end_epoch()
trainer.store()
folder = Path(sys.argv[1], str(rank))
folder.mkdir()
lk.save(scores, folder / "model.safetensors")
