"""A job of CNTK's names, constants, random ops and tied weights."""

import numpy as np

from program import train

JOB = """
precision: float64
inputs:
  word: {classes: 600, sequence: true}
  next: {classes: 600, sequence: true}
data:
  train: [{format: synthetic, count: 12, length: 3}]
model:
  layers:
    - {op: embedding, in: word, units: 8, init: normal, init_scale: 0.3, name: words}
    - {op: NormalRandomLike, deviation: 0.1, name: noise}
    - {op: random_uniform, shape: 8, name: shift}
    - {op: constant, value: [1, 2, 1, 2, 1, 2, 1, 2], name: scale}
    - {op: PastValue, in: h, shape: [8], like: word, name: before}
    - {op: Plus, in: [words, noise, shift, before], name: sum}
    - {op: Clip, in: [sum, -.inf, 1.5], name: clipped}
    - {op: ElementTimes, in: [clipped, scale]}
    - {op: gelu, name: h}
    - {op: dense, in: [h, words.weight], units: 600, name: scores}
loss: {op: CrossEntropyWithSoftmax, in: [scores, next]}
learner: {type: sgd, rate: 0.1}
training: {minibatch: 4, steps: 4}
distributed: {workers: 2}
"""


def test_it_has_the_same_bytes_on_two_ranks_and_after_a_resume(tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text(JOB)
    alone = train(job, tmp_path / "alone")
    assert set(alone.tensors) == {"words.weight", "scores.bias", "scale"}
    assert alone.tensors["scale"].tolist() == [1, 2] * 4

    train(job, tmp_path / "two", settings={"training.steps": 2})
    filled_in = tmp_path / "two" / "job.yaml"
    resumed = train(filled_in, tmp_path / "two", ranks=2, settings={"training.steps": 4})
    assert (resumed.summary["resumed_from_step"], resumed.digest) == (2, alone.digest)

    # The tied weight's gradient has a part that is only some rows, unless the input is dense.
    dense = train(job, tmp_path / "dense", settings={"inputs.word.sparse": False})
    np.testing.assert_allclose(
        alone.tensors["words.weight"], dense.tensors["words.weight"], 0, 1e-13
    )
