"""Small jobs on generated sequences, in CNTK's text format."""

import numpy as np

import jobs

WORDS, TAGS = 11, 5
SCORES = {"op": "dense", "units": TAGS, "name": "scores"}
EMBEDDING = {"op": "embedding", "in": "word", "units": 6, "name": "embedded"}

# Loops in both directions, attention on a cycle, random numbers, statistics and computed lengths.
EVERYTHING = [
    EMBEDDING,
    {"op": "concat", "in": ["embedded", "x"]},
    {"op": "dropout", "rate": 0.2},
    {"op": "lstm", "units": 7, "bidirectional": True},
    {"op": "batch_norm", "name": "encoded"},
    {"op": "slice", "in": "x", "end": 1, "name": "sign"},
    {"op": "less", "in": [0, "sign"], "name": "chosen"},
    {"op": "sequence_gather", "in": ["encoded", "chosen"], "name": "memory"},
    {"op": "past_value", "in": "state", "shape": [14], "like": "word", "name": "before"},
    {"op": "sequence_attention", "in": ["before", "memory"], "name": "context"},
    {"op": "gru_cell", "in": ["encoded", "context"], "units": 14, "name": "state"},
    SCORES,
]


def sentences(lengths, seed=0):
    """A tag follows from its word and the one before."""
    random = np.random.default_rng(seed)
    words = [random.integers(WORDS, size=length) for length in lengths]
    return [
        {
            "word": w,
            "x": random.normal(size=(len(w), 2)).round(3),
            "tag": (w + np.roll(w, 1)) % TAGS,
        }
        for w in words
    ]


def ragged(count, seed=0):
    return sentences(np.random.default_rng(seed).integers(1, 12, size=count), seed)


def ctf(data):
    return "".join(
        f"{key} |word {word}:1 |x {x[0]} {x[1]} |tag {tag}:1\n"
        for key, sentence in enumerate(data)
        for word, x, tag in zip(*sentence.values(), strict=True)
    )


def tagger(folder, layers, train=None, data=None, **changes):
    """Writes a job and its data. By default an epoch has 4 steps, the last of them short."""
    folder.mkdir(exist_ok=True)
    (folder / "train.ctf").write_text(ctf(train or ragged(38)))
    (folder / "test.ctf").write_text(ctf(ragged(9, seed=1)))
    splits = {split: [{"format": "ctf", "path": f"{split}.ctf"}] for split in ("train", "test")}
    job = {
        "seed": 3,
        "device": "cpu",
        "inputs": {
            "word": {"classes": WORDS, "sequence": True},
            "x": {"shape": [2], "sequence": True},
            "tag": {"classes": TAGS, "sequence": True},
        },
        "data": splits | (data or {}),
        "model": {"layers": layers},
        "loss": {"op": "cross_entropy_with_softmax", "in": ["scores", "tag"]},
        "metric": {"op": "classification_error", "in": ["scores", "tag"]},
        "learner": {"type": "adam", "rate": 0.01},
        "training": {"minibatch": 12, "epochs": 2},
        "distributed": {"workers": 3},
    }
    return jobs.save(folder, job | changes)
