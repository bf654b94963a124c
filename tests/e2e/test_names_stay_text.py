"""Names from a user's files, in what other programs will read. test_report.py has the report."""

import html
import os
import re
import shlex
import subprocess

import pytest

import jobs
from program import PROGRAM, TIMEOUT, lockstep, train

NAME = 'a"]; b [label="&lt;\\N\' $(touch ran) `touch ran` é\\'
LINES = "\n#SBATCH --mail-user=x\r\n#PBS -o x\n\x1b[2J"


def test_in_dot(tmp_path):
    layers = [jobs.PERCEPTRON[0] | {"name": NAME + "\n}"}, jobs.SCORES]
    run = train(jobs.classifier(tmp_path, layers), tmp_path / "run")
    first, *lines, last = lockstep("inspect", run.model, "--dot").expect(0).stdout.splitlines()
    assert (first, last) == ("digraph lockstep {", "}")
    node = re.compile(r'  n\d+ \[shape=\w+, label="((?:[^"\\]|\\["\\n])*)"\];')
    labels = [node.fullmatch(line)[1] for line in lines if not re.fullmatch(r"[n\d >-]+;", line)]
    shown = [re.sub(r"\\(.)", lambda m: m[1].replace("n", "\n"), label) for label in labels]
    assert NAME + " }" in [html.unescape(label).splitlines()[0] for label in shown]


@pytest.mark.parametrize("name", [NAME, NAME + LINES])
def test_in_a_batch_script(tmp_path, name):
    folder = tmp_path / name
    job = jobs.classifier(folder).rename(folder / f"{name}.yaml")
    words = [job.name, "--out", name, "--set", "data.root=$(touch ran) '\\"]
    script = lockstep("sbatch", *words, cwd=folder).expect(0).stdout
    directives = [line for line in script.splitlines() if re.match(r"#[A-Z]", line)]
    assert len(directives) == 6
    assert shlex.split(directives[0][1:]) == [
        "SBATCH",
        "--job-name=" + re.sub("[\0-\37]", " ", name),
    ]

    srun = tmp_path / "srun"
    srun.write_text('#!/bin/bash\nprintf "%s\\0" "$PWD" "$@"\n')
    srun.chmod(0o755)
    shown = subprocess.run(
        ["bash", "-c", script],
        env={"PATH": f"{tmp_path}:{os.defpath}"},
        cwd=tmp_path,
        capture_output=True,
        timeout=TIMEOUT,
        check=True,
    )
    where, *given = shown.stdout.decode().split("\0")[:-1]
    assert where == str(folder)
    assert given[given.index(str(PROGRAM)) + 1 :] == ["train", *words]
    assert not list(tmp_path.rglob("ran"))
