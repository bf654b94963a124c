"""What Lockstep writes, in the real TensorBoard, Chromium and Graphviz.

`scripts/install viewers` brings them.
"""

import contextlib
import json
import os
import shutil
import subprocess
import time
import urllib.request
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from PIL import Image

import jobs
import watching
from program import ROOT, TIMEOUT, lockstep, train


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is absent; see scripts/install viewers")


@contextlib.contextmanager
def tensorboard(folder, log, is_fast):
    """Gives a function that asks its server for some JSON."""
    program = tool(os.environ.get("LOCKSTEP_TENSORBOARD", ROOT / ".venv/viewers/bin/tensorboard"))
    options = ["--host=127.0.0.1", "--port=0", f"--load_fast={is_fast}", "--reload_interval=1"]
    with log.open("w") as stream:
        command = [program, f"--logdir={folder}", *options]
        server = subprocess.Popen(command, stdout=stream, stderr=stream)
    try:
        address = until(lambda: log.read_text().partition(" at http://")[2].partition("/ ")[0])
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        yield lambda path: json.load(client.open(f"http://{address}/data/{path}", timeout=TIMEOUT))
    finally:
        server.terminate()
        server.wait()


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


@pytest.mark.parametrize("is_fast", ["true", "false"])  # it has two readers
def test_tensorboard_shows_a_resumed_run(tmp_path, is_fast):
    run = watching.resumed_run(watching.validated_job(tmp_path), tmp_path / "runs" / "one")
    with tensorboard(tmp_path / "runs", tmp_path / "log", is_fast) as ask:
        until(lambda: "test/error" in ask("plugin/scalars/tags").get("one/tensorboard", {}))

        def scalars():
            path = "plugin/scalars/scalars?run=one/tensorboard&tag="
            tags = ask("plugin/scalars/tags")["one/tensorboard"]
            return {tag: [point[1:] for point in ask(path + tag)] for tag in tags}

        watching.check_scalars(scalars(), run)


def test_chromium_shows_the_report(tmp_path):
    browser = [tool("chromium"), "--headless", "--no-sandbox", "--disable-gpu"]
    browser += [f"--user-data-dir={tmp_path}/profile", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"]
    plain, marked, live = watching.runs_to_compare(tmp_path)
    folders, path = [plain.folder, marked.folder, live], tmp_path / "report.html"
    lockstep("report", *folders, "--out", path).expect(0)
    shown = subprocess.run(
        [
            *browser,
            "--dump-dom",
            "--window-size=1200,2400",
            f"--screenshot={tmp_path}/page.png",
            path,
        ],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=True,
    )
    assert "CONSOLE" not in shown.stderr  # where it tells of bad SVG, and of refused requests
    page = watching.Page(shown.stdout).root
    watching.check_names_are_text(page, folders)
    assert page.all("title")[0].text == "Lockstep report"

    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"), int)
    second_run, computing = (0xE8, 0x71, 0x0A), (0x3D, 0x6A, 0x8A)
    for colour, least_rows in [(second_run, 200), (computing, 32)]:
        assert (np.abs(pixels - colour).sum(axis=2) < 12).any(axis=1).sum() >= least_rows


def test_graphviz_shows_names_as_they_are(tmp_path):
    name = watching.MARKUP + '\\N\\l"]; evil [label="x'
    layers = [jobs.PERCEPTRON[0] | {"name": name}, jobs.SCORES]
    run = train(jobs.classifier(tmp_path, layers), tmp_path / "run")
    dot = lockstep("inspect", run.model, "--dot").expect(0).stdout
    svg = subprocess.run(
        [tool("dot"), "-Tsvg"], input=dot.encode(), capture_output=True, check=True
    )
    texts = [element.text for element in ET.fromstring(svg.stdout).findall(".//{*}text")]
    assert {name, f"{name}.weight"} <= set(texts)
