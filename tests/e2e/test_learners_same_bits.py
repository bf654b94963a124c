"""Every learner, with clipping on, writes the same bytes on 1 to 4 ranks, and when resumed.

With LOCKSTEP_LONG_TESTS set, each also runs alone, on several buckets, under every strategy.
"""

import os

import numpy as np
import pytest

import jobs
import learner_jobs
from program import train

STRATEGIES = {
    "all_reduce": {"fan_in": 2},
    "quantized": {"strategy": "quantized", "bits": 1},
    "block_momentum": {"strategy": "block_momentum", "block": 2},
}
CASES = {
    "striped": (learner_jobs.STRIPED, 37, "all_reduce"),
    "whole": (learner_jobs.WHOLE, 37, "all_reduce"),
}
if os.environ.get("LOCKSTEP_LONG_TESTS"):
    CASES |= {
        f"{one['type']}-{strategy}": ([one] * 3, 515, strategy)
        for one in learner_jobs.STRIPED + learner_jobs.WHOLE[:1]
        for strategy in STRATEGIES
    }


@pytest.mark.parametrize("case", CASES)
def test_same_bytes(tmp_path, case):
    """The resumed run goes from one number of ranks to the next."""
    learners, width, strategy = CASES[case]
    job = learner_jobs.write(
        tmp_path, learners, width, distributed={"workers": 4} | STRATEGIES[strategy]
    )
    alone = train(job, tmp_path / "alone")
    for steps, ranks, device in [(2, 4, "cpu"), (4, 2, "cpu"), (7, 3, "strict"), (8, None, "cpu")]:
        settings = {"training.steps": steps, "device": device, "threads": 1 if ranks else 3}
        resumed = train(job, tmp_path / "resumed", ranks=ranks, settings=settings)
    assert resumed.summary["resumed_from_step"] == 7
    assert (resumed.digest, resumed.history) == (alone.digest, alone.history)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_parameters_that_no_gradient_reaches_stay_as_they_are(tmp_path, strategy):
    """All their norms are 0. One layer is cut off from the loss, and one leads nowhere."""
    learners = [*learner_jobs.STRIPED, learner_jobs.WHOLE[0], {"type": "sgd"}]
    quiet = {"weight_decay": 0, "l1": 0, "noise": None}
    job = jobs.load(learner_jobs.write(tmp_path, [one | quiet for one in learners]))
    job["model"]["layers"][-1:-1] = [
        {"op": "stop_gradient", "name": "cut"},
        {"op": "dense", "units": 3, "name": "unused"},
    ]
    job["model"]["layers"][-1] = jobs.SCORES | {"in": "cut"}
    job["learner"][-1]["parameters"].append("unused.*")
    job["distributed"] |= STRATEGIES[strategy]
    job = jobs.save(tmp_path, job)
    start = train(job, tmp_path / "run", settings={"training.steps": 0}).tensors
    for name, values in train(job, tmp_path / "run", ranks=3).tensors.items():
        assert np.array_equal(values, start[name]) != name.startswith("scores"), name
