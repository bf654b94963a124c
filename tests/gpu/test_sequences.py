"""Sequences on the test doubles, which CTest puts in LD_LIBRARY_PATH."""

from pathlib import Path

import numpy as np
from test_program import HOST

from program import train

JOB = Path(__file__).with_name("small-tagger.yaml")


def test_a_tagger_follows_the_cpu_with_the_same_bytes_on_two_ranks(tmp_path):
    settings = {"precision": "float64"}
    alone = train(JOB, tmp_path / "alone", settings=settings, env=HOST)
    assert alone.summary["device"] == "gpu"
    by_rows = settings | {"distributed.sparse": "rows"}
    assert train(JOB, tmp_path / "two", ranks=2, settings=by_rows, env=HOST).digest == alone.digest
    cpu = train(JOB, tmp_path / "cpu", settings=settings | {"device": "cpu"})
    for name, values in cpu.tensors.items():
        np.testing.assert_allclose(alone.tensors[name], values, rtol=0, atol=1e-12, err_msg=name)
