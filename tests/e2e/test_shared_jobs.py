"""The jobs that define the format, in a folder `shared` beside the repository, run unchanged."""

import pytest

import jobs
from program import ROOT, SHARED, train

FOLDER = SHARED / "jobs"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"there is no {FOLDER}")


@pytest.mark.parametrize(
    ("name", "steps", "parameters"),
    [
        ("bench-mlp", 200, 1_863_690),
        ("bench-convnet", 60, 857_738),
        ("bench-resnet20", 30, 272_474),
        ("bench-lstm", 200, 722_679),
        ("bench-lstmp", 200, 477_327),
        ("fashion-mlp", 6 * 235, 235_146),
        ("fashion-convnet", 2 * 469, 857_738),
    ],
)
def test_runs(tmp_path, name, steps, parameters):
    job, settings = FOLDER / f"{name}.yaml", {}
    example = ROOT / "examples" / job.name
    if example.exists() and jobs.load(example) == jobs.load(job):
        steps = settings["training.steps"] = 3  # test_examples.py trains its twin to the end
    run = train(job, tmp_path, ranks=2, settings=settings, timeout=800)
    assert (run.summary["status"], run.summary["steps"]) == ("finished", steps)
    assert sum(x.size for key, x in run.tensors.items() if ".running_" not in key) == parameters


@pytest.mark.parametrize("name", [path.stem for path in ROOT.glob("bench/jobs/bench-*.yaml")])
def test_the_benchmark_times_the_same_job(name):
    own = ROOT / "bench" / "jobs" / f"{name}.yaml"
    assert jobs.load(own) == jobs.load(FOLDER / own.name)
