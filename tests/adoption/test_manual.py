"""The manual: its examples run, its links lead somewhere, and what it names exists.

A page's examples run in order, in a folder of their own. docs/architecture.md has the rules."""

import functools
import os
import re

import jsonschema
import pytest
import yaml

import manual
from launching import EXAMPLE, run
from program import PROGRAM, ROOT, lockstep, parse_json
from stand_ins import JOB, STAND_INS

ROOMS = {path.parent.name for path in ROOT.glob("[!.]*/*.h")} - {"build"} | {"include"}
EACH_PAGE = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)

# Other tests take these from the page: by its name and a heading, or None for all of them.
RUN_ELSEWHERE = {
    ("install.md", "find_package", "sh"): "test_installation.py",
    ("install.md", "pkg-config", "sh"): "test_installation.py",
    ("csharp.md", None, "csharp"): "test_csharp.py",
}
SHORTENED = {
    r"lockstep bench \S+": r"\g<0> --seconds 0.001 --repeats 1",
    r"char_transformer \S+$": r"\g<0> 1",
}
INSTALLS = re.compile(r"\b(pip|apt|sudo|dotnet|bench/run|scripts/(build|demo|install|test))\b")
ON_THIS_HOST = 'mpirun() { [[ $1 == -np ]] && scripts/mpirun-local "${@:2}"; }\n'


@functools.cache
def printed(*words):
    return lockstep(*words).expect(0).stdout


@functools.cache
def schema():
    return jsonschema.Draft7Validator(parse_json(printed("schema")))


def completed(job):
    """A part of a job, with the rest from a small one."""
    if isinstance(job, list):
        inputs = {name: each | {"sequence": True} for name, each in JOB["inputs"].items()}
        job = {"inputs": inputs, "model": {"layers": [*job, JOB["model"]["layers"][-1]]}}
    source = [{"format": "synthetic", "count": 8192, "length": 3}]
    whole = JOB | {"data": {"train": source, "validation": source}}
    if "loss" not in job:
        whole["metric"] = JOB["loss"] | {"op": "classification_error"}
    return whole | job


class Workshop:
    """A reader's folder. It has the checkout's parts, and whichever stand-ins an example names."""

    def __init__(self, folder):
        self.folder, self.python_names = folder, {}
        for name in ("examples", "include", "scripts"):
            (folder / name).symlink_to(ROOT / name)
        (folder / "build").symlink_to(PROGRAM.parent)

    def provide(self, example):
        for name, make in STAND_INS.items():
            path = self.folder / name
            is_made_by_it = name == "runs/job" and re.search(r"\btrain\b", example.text)
            if name in example.text and not path.exists() and not is_made_by_it:
                path.parent.mkdir(exist_ok=True)
                make(path)

    def run_yaml(self, example):
        part = yaml.safe_load(example.text) or {}
        is_only_data = isinstance(part, dict) and set(part) == {"inputs", "data"}
        job = part if is_only_data or example.file_name else completed(part)
        if not is_only_data:
            schema().validate(job)
        if example.is_marked:
            return
        path = self.folder / (example.file_name or "example.yaml")
        path.write_text(example.text if job is part else yaml.safe_dump(job))
        if not is_only_data:
            lockstep("train", path, "--dry-run", cwd=self.folder).expect(0)
        for split in {"train", "validation", "test"}.intersection(
            job["data"] if is_only_data else []
        ):
            assert lockstep("read", path, "--split", split).expect(0).stdout

    def run_sh(self, example):
        if example.is_marked:
            run("bash", "-nc", example.text)
            for command, rest in re.findall(r"\blockstep (\w+)([^|#\n]*)", example.text):
                known = re.findall(r"--[\w-]+", printed(command, "--help"))
                assert set(re.findall(r"--[\w-]+", rest.partition(" -- ")[0])) <= set(known)
            return
        assert not INSTALLS.search(example.text), "say in its first line what it needs"
        script = example.text
        for slow, quick in SHORTENED.items():
            script = re.sub(slow, quick, script, flags=re.MULTILINE)
        path = {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
        run("bash", "-euo", "pipefail", "-c", ON_THIS_HOST + script, env=path, cwd=self.folder)

    def run_python(self, example):
        code = compile(example.text, example.place, "exec")
        if not example.is_marked:
            exec(code, self.python_names)

    def run_c(self, example):
        source = self.folder / "example.c"
        source.write_text(example.text)
        flags = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-Wno-unused", "-fsyntax-only"]
        run(
            "cc",
            *flags,
            f"-I{ROOT}",
            f"-I{ROOT}/include",
            "-include",
            "lockstep/lockstep.h",
            source,
        )

    def run_cmake(self, example):
        """test_installation.py builds this project."""
        project = (EXAMPLE / "CMakeLists.txt").read_text().splitlines()
        assert set(example.text.splitlines()) <= set(map(str.strip, project))

    def run_text(self, example):
        """It is output, data or a formula."""
        assert not re.match(r"(\$ |build/|scripts/|mpirun )", example.text), "fence it as sh"


def other_test_of(page, example):
    keys = [(page.name, heading, example.language) for heading in (example.heading, None)]
    return next((RUN_ELSEWHERE[key] for key in keys if key in RUN_ELSEWHERE), None)


@EACH_PAGE
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workshop = Workshop(tmp_path)
    for example in manual.examples(page):
        print(example.place)  # pytest shows it after a failure
        if other := other_test_of(page, example):
            assert page.name in (ROOT / "tests" / "adoption" / other).read_text()
            continue
        runner = getattr(workshop, f"run_{example.language}", None)
        assert runner, f"{example.place}: no test runs the language '{example.language}'"
        if not example.is_marked:
            workshop.provide(example)
        runner(example)
    if page.name == "README.md":
        summary = parse_json((tmp_path / "runs/first/summary.json").read_text())
        assert summary["validation"]["metric"] < 0.1
    if page.name == "python.md":
        assert workshop.python_names["summary"]["status"] == "finished"
        assert workshop.python_names["report"].metrics[0] < 0.1


@EACH_PAGE
def test_the_links_lead_somewhere(page):
    broken = []
    for link in manual.links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (
            target.exists() and (not anchor or anchor in manual.anchors(target))
        ):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme, *pages = manual.PAGES
    index = readme.read_text().partition("## Manual")[2]
    assert [page.name for page in pages if f"(docs/{page.name})" not in index] == []


@functools.cache
def names_in_headers():
    headers = [path for room in ROOMS for path in (ROOT / room).rglob("*.h")]
    return set(re.findall(r"\blk_\w+", "".join(path.read_text() for path in headers)))


@EACH_PAGE
def test_the_files_and_functions_that_it_names_exist(page):
    text = page.read_text()
    folders = "|".join([*ROOMS, "bench", "bindings", "cmake", "examples", "scripts", "tests"])
    paths = re.findall(rf"`((?:{folders})/[a-z\d_./*-]+)[` ]", text)
    missing = {path for path in paths if not any(ROOT.glob(path.rstrip("/")))}
    assert missing <= {"train/loss"}  # a tag of TensorBoard's
    assert set(re.findall(r"`(lk_\w+)", text)) <= names_in_headers()
