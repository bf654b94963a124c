"""A job in which every learner has a layer of its own, with clipping on."""

import jobs

CLIPPED = {"clip_global_norm": 0.5, "clip_norm": 0.1, "clip_value": 0.01, "rate": 0.003}
STRIPED = [
    {"type": "sgd", "noise": 1e-3, "l1": 0.01},
    {"type": "momentum", "momentum": [0.5, 0.9]},
    {"type": "nesterov", "momentum_time_constant": 100, "unit_gain": True},
    {"type": "adagrad", "average_multiplier": True},
    {"type": "fsadagrad", "rate_per_sample": True},
    {"type": "adam", "weight_decay": 0.01},
    {"type": "adamw"},
    {"type": "adamax"},
    {"type": "rmsprop", "momentum": 0.5, "centered": True},
    {"type": "rmsprop_cntk", "weight_decay": 0.01, "rate_per_sample": True},
    {"type": "adadelta"},
    {"type": "lamb", "noise": 1e-3},
]
WHOLE = [{"type": "muon", "noise": 1e-3}, {"type": "lamb"}]


def write(folder, learners, width=37, **changes):
    """The first learner also takes the scores. An epoch has 3 steps, and the last is short."""
    names = [f"layer{i}" for i in range(len(learners))]
    layers = [{"op": "dense", "units": width, "activation": "tanh", "name": n} for n in names]
    layers[0]["in"] = "image"
    learner = [
        CLIPPED | one | {"parameters": [f"{name}.*"]}
        for one, name in zip(learners, names, strict=True)
    ]
    learner[0]["parameters"].append("scores.*")
    usual = {"training": {"minibatch": 24, "steps": 8}, "distributed": {"workers": 4}}
    arrays = jobs.samples(51, shape=(1, 7, 7))
    return jobs.classifier(
        folder, [*layers, jobs.SCORES], arrays, arrays, learner=learner, **usual | changes
    )
