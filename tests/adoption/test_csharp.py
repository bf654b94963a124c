"""The NuGet package of this build, as programs outside the checkout use it."""

import json
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from cntk_files import SEQUENCE, function, given, model, parameter
from launching import EXAMPLE, bits, run
from program import PROGRAM, ROOT, SHARED

BUILD = PROGRAM.parent
FEED = BUILD / "nuget"
DOTNET = ROOT / "scripts" / "dotnet"
PAGE = (ROOT / "docs" / "csharp.md").read_text()
PUBLISHED = SHARED / "data" / "cntk-models"
FLAT = 24 * 1024  # a round; the least leak, 32 bytes a run, is 75 KiB with the written model

pytestmark = pytest.mark.skipif(
    not subprocess.run([DOTNET, "--list-sdks"], capture_output=True, check=False).stdout,
    reason="there is no .NET SDK; run scripts/install csharp",
)


@pytest.fixture(scope="module")
def nuget(tmp_path_factory):
    """A build's environment. NuGet's own cache would keep an older package of this version."""
    run("cmake", "--build", BUILD, "--target", "lockstep_nuget")
    return {"FEED": FEED, "NUGET_PACKAGES": tmp_path_factory.mktemp("packages")}


@pytest.fixture(scope="module")
def tests(nuget, tmp_path_factory):
    """The command that runs a class of csharp/."""
    project = tmp_path_factory.mktemp("csharp") / "project"
    shutil.copytree(Path(__file__).with_name("csharp"), project)
    code = "".join(re.findall(r"^```csharp\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
    checks = "Expect.That(testError < 0.1); Expect.Same(bySentence.Select(s => s.Length), 12, 4);"
    body = code.removeprefix("using Lockstep;") + checks
    (project / "Manual.cs").write_text(f"class Manual {{ public static void Run() {{ {body} }} }}")
    run(DOTNET, "build", "--source", FEED, "--output", "out", env=nuget, cwd=project)
    return DOTNET, project / "out" / "Tests.dll"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(EXAMPLE / "job.yaml", tmp_path)
    return tmp_path


def test_the_example_gets_the_jobs_bits(nuget, tmp_path, bits_of_the_job):
    project = shutil.copytree(EXAMPLE, tmp_path / "own")
    (command,) = re.findall(r"^dotnet( build .*)", PAGE, re.MULTILINE)
    run("sh", "-ec", f'"$0" {command} -warnaserror', DOTNET, env=nuget, cwd=project)
    run(DOTNET, "out/Train.dll", "run", ranks=2, cwd=project)
    assert bits(project / "run") == bits_of_the_job


@pytest.mark.parametrize("name", ["Values", "Functions", "Lifetimes", "Manual"])
def test_in_one_process(tests, folder, name):
    assert "passed: " in run(*tests, name, cwd=folder).stdout


def test_training_on_three_ranks(tests, folder, bits_of_the_job):
    run(*tests, "Training", ranks=3, cwd=folder)
    for name in ("steps0", "steps1", "steps2", "job"):
        assert bits(folder / name) == bits_of_the_job


def test_an_exception_on_one_rank_ends_all_though_their_deadline_is_far(tests, folder):
    assert "expected a crash" in run(*tests, "Crash", ranks=2, status=134, cwd=folder).stderr


@pytest.mark.skipif(not (BUILD / "lockstep-cuda.so").exists(), reason="it was built without CUDA")
def test_gpus(tests, folder):
    (package,) = FEED.glob("*.nupkg")
    packed = {Path(name).name for name in zipfile.ZipFile(package).namelist()}
    assert {path.name for path in BUILD.glob("lockstep-*.so")} <= packed
    doubles = {"LD_LIBRARY_PATH": BUILD / "tests/gpu/doubles", "LK_DOUBLE_GPUS": "50,90,90"}
    assert "passed: " in run(*tests, "Gpus", env=doubles, cwd=folder).stdout


def on_eight_threads(tests, folder, plan):
    exact = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}  # cached blocks would count as live
    run(*tests, "EightThreads", json.dumps(plan, default=str), env=exact, cwd=folder)
    found = json.loads((folder / "found.json").read_text())
    for asked, each in zip(plan, found, strict=True):
        assert each["same"] == 8 * asked["runs"] * len(each["native"])
        for kind in ("native", "managed"):
            # A leak shows in every round, but the runtime's own caches change in only a few.
            assert (np.median(np.diff(each[kind])) > FLAT) == asked["leak"], (asked, each[kind])
    return [each["first"] for each in found]


def test_a_cntk_model_on_eight_threads(tests, folder):
    """A recurrent net. The second time, results are kept, to show that the measure sees that."""
    w, u = np.float32([[1, -2, 3], [-1, 0.5, 2]]) / 4, np.float32(np.eye(3)[::-1] / 2)
    variables = [given("x", (2,), SEQUENCE), parameter("w", w), parameter("u", u)]
    functions = [
        function("before", "PastValue", "h_Output_0", "start", offset=1),
        function("wx", "Times", "w", "x", outputRank=1),
        function("uh", "Times", "u", "before_Output_0", outputRank=1),
        function("sum", "Plus", "wx_Output_0", "uh_Output_0"),
        function("h", "Tanh", "sum_Output_0"),
    ]
    start = parameter("start", np.zeros((), np.float32)) | {"kind": 3, "needs_gradient": False}
    state = given("h_Output_0", (3,), SEQUENCE, kind=4)
    (folder / "rnn.model").write_bytes(model([*variables, start, state], functions))
    plan = [{"path": "rnn.model", "runs": 300, "leak": leak} for leak in (False, True)]
    got, _ = on_eight_threads(tests, folder, plan)

    x = np.abs(np.sin(np.arange(20) * 0.37)).reshape(2, 5, 2)
    states = [np.zeros((2, 3))]
    for step in range(5):
        states.append(np.tanh(x[:, step] @ w + states[-1] @ u))
    np.testing.assert_allclose(got, np.stack(states[1:], 1).ravel(), atol=1e-6)


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason=f"{PUBLISHED} is absent")
def test_published_cntk_models_on_eight_threads(tests, folder):
    answers = json.loads((ROOT / "tests" / "graphs" / "cntk" / "published.json").read_text())
    plan = [{"path": PUBLISHED / f"{name}.model", "runs": 24, "leak": False} for name in answers]
    for got, answer in zip(on_eight_threads(tests, folder, plan), answers.values(), strict=True):
        want = answer["outputs"][0]
        np.testing.assert_allclose(got[-40:], want, 1e-5, 1e-6 * max(1, *np.abs(want)))
