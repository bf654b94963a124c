"""job.yaml, in Python. Its argument is the run's folder."""

import sys

import lockstep as lk

graph = lk.Graph(seed=1)
x, label = graph.input("x", [16]), graph.input("label", classes=4)
hidden = lk.ops.dense(x, units=32, activation="relu", name="hidden")
thinned = lk.ops.dropout(hidden, rate=0.1, name="thinned")
scores = lk.ops.dense(thinned, units=4, name="scores")
loss = lk.ops.cross_entropy_with_softmax(scores, label)

session = lk.Session(
    scores,
    loss,
    learner={"type": "adam", "rate": 0.01},
    training={"minibatch": 64, "epochs": 2},
    distributed={"workers": 4},
)
session.set_data("train", lk.Data([x, label]).add_source(format="synthetic", count=512).open())
session.run(sys.argv[1] if sys.argv[1:] else None)
