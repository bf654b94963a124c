"""The inputs that the cases share, and ragged data for them."""

import numpy as np

from graphs import Case, Graph

CLASSES = 7

# For each minibatch, the lengths on the axes `time` and `other`. One executor runs them in turn.
RAGGED = [([3, 1, 5, 3], [2, 4, 2, 3]), ([1], [2]), ([2, 6, 4], [5, 2, 3])]
WITH_EMPTY = [([0, 3, 0, 2], [2, 0, 1, 3]), ([4, 1], [1, 2])]


class Scene(Graph):
    def __init__(self):
        super().__init__()
        self.x = self.input(name="x", shape=[3], sequence=True)
        self.image = self.input(name="image", shape=[2, 3, 3], sequence=True)
        self.word = self.input(name="word", classes=CLASSES, sequence=True)
        self.bag = self.input(name="bag", shape=[CLASSES], sparse=True, sequence=True)
        self.repeats = self.input(name="repeats", shape=[], sequence=True)
        self.memory = self.input(name="memory", shape=[3], sequence="other")
        self.steps_of_x = self.input(name="steps", shape=[], sequence="other", type="int64")
        self.twin = self.input(name="twin", shape=[3], sequence="twin")
        self.single = self.input(name="single", shape=[3], sequence="single")
        self.each = self.input(name="each", shape=[3])
        self.label = self.input(name="label", classes=CLASSES)
        self.table = self.input(name="table", shape=[6, 2])
        self.lengths = self.input(name="lengths", shape=[], type="int32")


def draw(random, lengths, others):
    def normal(counts, *shape):
        return [random.normal(size=(count, *shape)) for count in counts]

    def one_hot(*shape):
        return np.eye(CLASSES)[random.integers(CLASSES, size=shape)]

    return {
        "x": normal(lengths, 3),
        "image": normal(lengths, 2, 3, 3),
        "word": [one_hot(count) for count in lengths],
        "bag": [x * (random.random(x.shape) < 0.3) for x in normal(lengths, CLASSES)],
        "repeats": [random.choice([0, 0, 0.5, 1, 1, 2], count) for count in lengths],
        "memory": normal(others, 3),
        "steps": [random.integers(max(1, a), size=b) for a, b in zip(lengths, others, strict=True)],
        "twin": normal(lengths, 3),
        "single": normal([1] * len(lengths), 3),
        "each": random.normal(size=(len(lengths), 3)),
        "label": one_hot(len(lengths)),
        "table": random.normal(size=(len(lengths), 6, 2)),
        "lengths": lengths,
    }


def case(build, lengths=RAGGED, seed=0, **options):
    """`build` makes an output, or a list of them, of a Scene."""
    graph, random = Scene(), np.random.default_rng(seed)
    outputs = build(graph)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return Case(graph, outputs, [draw(random, *pair) for pair in lengths], **options)
