"""The example jobs, trained to the end on the real data."""

import pytest

from program import ROOT, evaluate, train


@pytest.mark.parametrize(
    ("name", "steps", "most_error"),
    [("fashion-mlp", 6 * 235, 0.14), ("fashion-convnet", 2 * 469, 0.105)],
)
def test_reaches_its_error(tmp_path, name, steps, most_error):
    """PyTorch reaches 13.1% and 9.8% with the same models and schedules."""
    job = ROOT / "examples" / f"{name}.yaml"
    run = train(job, tmp_path, ranks=2, timeout=800)
    assert run.summary["steps"] == steps
    assert run.summary["test"]["samples"] == 10_000
    assert run.summary["test"]["metric"] <= most_error
    assert evaluate(job, run.folder) == run.summary["test"]
