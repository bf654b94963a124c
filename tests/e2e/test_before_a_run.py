"""What helps before a run: the dry run, the job's schema, and the commands' help."""

import copy
import re
import shlex

import jsonschema
import pytest
import yaml

import jobs
import watching
from program import FIND_LEAKS, ROOT, SHARED, lockstep, parse_json, train


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return watching.validated_job(tmp_path_factory.mktemp("job"), layers=jobs.CONVNET)


@pytest.fixture(scope="module")
def run(job):
    return train(job, job.parent / "run", settings={"training.steps": 4})


def dry_run(job, folder, *arguments, **options):
    return lockstep("train", job, "--dry-run", "--out", folder, *arguments, **options)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_a_dry_run_prints_shapes_and_memory_and_writes_nothing(job, run, tmp_path):
    text = (
        lockstep("train", job, "--dry-run", ranks=2, cwd=tmp_path, env=FIND_LEAKS).expect(0).stdout
    )
    assert not list(tmp_path.iterdir())
    rows = {name: cells for name, *cells in (re.split("  +", line) for line in text.splitlines())}
    assert rows["max_pool_3"] == ["max_pool", "float32", "[7, 5, 5] over batch"]
    for name, tensor in run.tensors.items():
        trained = "no" if ".running_" in name else "yes"
        assert rows[name] == [str(list(tensor.shape)), trained, f"{tensor.size:,}"]
    assert [rows[split] for split in ("train", "validation", "test")] == [["72"], ["31"], ["31"]]
    size, unit = rows["parameters"][0].split()
    stored = sum(tensor.nbytes for tensor in run.tensors.values())
    padding = 512 * 4 * len(run.tensors)  # each may start a span of its own
    assert unit == "KiB"
    assert stored <= float(size) * 1024 <= stored + padding
    assert text.count("start afresh, and take 9 steps, into runs/job.") == 1


def test_a_dry_run_judges_a_resume_and_leaves_it_alone(job, run):
    before = snapshot(run.folder)
    assert "resume from step 4, and take 5 steps" in dry_run(job, run.folder).expect(0).stdout
    changed = {"settings": {"learner.rate": 1}}
    assert "learner.rate" in dry_run(job, run.folder, **changed).error()
    dry_run(job, run.folder, "--allow-changes", "--profile", **changed).expect(0)
    assert snapshot(run.folder) == before


@pytest.mark.parametrize(
    "settings",
    [
        {"data.test.0.path": "absent.npy"},
        {"inputs.label.classes": 3},
        {"model.layers.4.kernel": 9},
        {"learner.parameters": "nothing.*"},
        {"validation.watch": "nothing"},
        {"model.layers.6.units": 10**12},
    ],
    ids=str,
)
def test_a_dry_run_fails_as_the_run_would(job, tmp_path, settings):
    said = dry_run(job, tmp_path / "run", settings=settings).error()
    assert not list(tmp_path.iterdir())
    real = lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()
    free_memory = r"[\d.]+ [MG]iB"
    assert re.sub(free_memory, "", said) == re.sub(free_memory, "", real)


def test_a_dry_run_checks_the_folder(job):
    assert "is not a run's folder" in dry_run(job, job.parent).error()
    assert "Not a directory" in dry_run(job, job / "run").error(1)


class Loader(yaml.SafeLoader):
    """YAML 1.2, which editors follow, has 1e-3 for a number."""


Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[\d.]+e[-+]?\d+$"), None)


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft7Validator(parse_json(lockstep("schema").expect(0).stdout))


def check_jobs(schema, paths):
    assert paths
    for path in paths:
        errors = schema.iter_errors(yaml.load(path.read_text(), Loader))
        assert not [f"{path}: {list(error.path)}: {error.message}" for error in errors]


def test_the_schema_takes_the_examples_and_a_job_with_every_default(schema, run):
    schema.check_schema(schema.schema)
    paths = [*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("bench/**/*.yaml")]
    check_jobs(schema, [*paths, run.folder / "job.yaml"])


@pytest.mark.skipif(not (SHARED / "jobs").is_dir(), reason="the shared jobs are absent")
def test_the_schema_takes_the_shared_jobs(schema):
    check_jobs(schema, list(SHARED.glob("jobs/*.yaml")))


IMAGES = {"format": "images", "path": "x", "input": "image"}
CELL = {"op": "recurrence", "states": {"h": 2}}

# A good value and a bad one.
CHANGES = [
    ("seed", None, -1),
    ("threads", "auto", "all"),
    ("inputs.image", {"shape": 200}, {"shaep": 200}),
    ("data.shuffle", "off", 0),
    ("data.train.0.format", "idx", "ctf"),
    (
        "data.test",
        [IMAGES | {"transforms": [{"op": "flip"}]}],
        [IMAGES | {"transforms": [{"op": "flop"}]}],
    ),
    ("model.layers.0.op", "relu", "rleu"),
    ("model.layers.0", {"op": "dense", "units": 1}, {"op": "dense"}),
    ("model.layers.0", {"op": "ReLU"}, {"op": "ReLU", "units": 1}),
    (
        "model.layers.0",
        CELL | {"cell": [{"op": "tanh", "name": "h"}]},
        CELL | {"cell": [{"op": "tahn"}]},
    ),
    ("model.weights", "x", {"path": "x"}),
    ("learner", [{"type": "muon", "iterations": 3}], [{"type": "sgd", "iterations": 3}]),
    ("learner.rate", {"type": "cosine", "value": 1}, {"type": "cosine", "values": [1]}),
    ("learner.betas", [0, 0.5], [0.5, 1]),
    ("training.minibatch", [1, 2], [1, 2.5]),
    ("validation", {"reduce_rate": {"after": 1}}, {"reduce_rate": {}}),
    ("distributed", {"strategy": "quantized", "bits": 2}, {"bits": 2}),
    ("checkpoint", {"every": "1.5 min"}, {"every": "soon"}),
]


@pytest.mark.parametrize(("key", "good", "bad"), CHANGES, ids=[change[0] for change in CHANGES])
def test_the_schema_agrees_with_the_program(schema, job, tmp_path, key, good, bad):
    usual = jobs.load(job) | {"model": {"layers": [{"op": "tanh"}]}}
    for value in (good, bad):
        changed = holder = copy.deepcopy(usual)
        *above, last = [int(part) if part.isdigit() else part for part in key.split(".")]
        for part in above:
            holder = holder[part]
        holder[last] = value
        path = tmp_path / "job.yaml"
        path.write_text(yaml.safe_dump(changed))
        checked = lockstep("sbatch", path)  # which opens no data
        assert schema.is_valid(changed) == (checked.status == 0) == (value is good), checked.stderr


def test_every_command_has_help_with_an_example_that_it_takes(tmp_path):
    commands = lockstep("nothing").error().partition("choose from ")[2].split(", ")
    overview = lockstep("--help").expect(0).stdout
    assert "\nexample: " in overview
    for command in commands:
        assert f"lockstep {command}" in overview
        text = lockstep(command, "--help").expect(0).stdout
        assert text.startswith(f"usage: lockstep {command}")
        assert max(map(len, text.splitlines())) <= 100
        example = re.search(r"^example: .*?lockstep ([^|>\n]*)", text, re.MULTILINE)[1]
        words = shlex.split(example.partition(" -- ")[0])
        assert words[0] == command
        assert lockstep(*words, "--help", cwd=tmp_path).expect(0).stdout == text
