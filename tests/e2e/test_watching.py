"""Seeing a run as it goes: the bar, the lines of a log, and TensorBoard's events."""

import contextlib
import fcntl
import os
import re
import signal
import struct
import subprocess
import termios
import threading

import numpy as np
import pytest

import watching
from program import (
    ENVIRONMENT,
    MPI_ENVIRONMENT,
    PROGRAM,
    ROOT,
    TIMEOUT,
    Launch,
    Run,
    lockstep,
    train,
)

BAR = re.compile(r"\r( *(\d+)% \[(#*)(\.*)\] +(\d+)/(\d+)([^\r\n\x1b]*))\x1b\[K")
ENDLESS = {"training.epochs": 10**8}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return watching.validated_job(tmp_path_factory.mktemp("job"))


def on_a_terminal(*arguments, columns=100, ranks=None, term="xterm"):
    """What the program writes to a terminal that is its stderr."""
    screen, line = os.openpty()
    fcntl.ioctl(line, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    shown = bytearray()

    def watch():
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while piece := os.read(screen, 4096):
                shown.extend(piece)

    watcher = threading.Thread(target=watch)
    watcher.start()
    launcher = [ROOT / "scripts" / "mpirun-local", ranks] if ranks else []
    try:
        subprocess.run(
            list(map(str, [*launcher, PROGRAM, *arguments])),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=line,
            env=os.environ | ENVIRONMENT | (MPI_ENVIRONMENT if ranks else {}) | {"TERM": term},
            timeout=TIMEOUT,
            check=False,
        )
    finally:
        os.close(line)
        watcher.join()
        os.close(screen)
    return shown.decode()


def left_on_screen(shown):
    """The lines that stay. A carriage return is always followed by a whole new line."""
    rows = [row.rpartition("\r")[2].replace("\x1b[K", "") for row in shown.split("\r\n")]
    return [row for row in rows if row]


@pytest.mark.parametrize(("ranks", "columns"), [(None, 100), (None, 40), (2, 100)])
def test_a_terminal_gets_a_bar_that_fits_and_leaves_no_trace(job, tmp_path, ranks, columns):
    shown = on_a_terminal("train", job, "--out", tmp_path, ranks=ranks, columns=columns)
    run, bars = Run(tmp_path), BAR.findall(shown)
    assert (bars[0][4], bars[-1][4]) == ("1", "9")
    for whole, percent, done, rest, step, steps, _ in bars:
        assert len(whole) < columns
        assert int(percent) == 100 * int(step) // int(steps)
        assert len(done) == pytest.approx(len(done + rest) * int(step) / 9, abs=1)
    figures = bars[-1][6].split()
    assert float(figures[1]) == pytest.approx(run.summary["train"]["loss"], rel=1e-3)
    if columns == 100:
        assert figures[2:4] + figures[5:] == ["0s", "left", "rate", "0.001", "epoch", "3"]
    lines = left_on_screen(shown)
    assert all(line.startswith("lockstep: ") for line in lines), lines
    assert any("step 9 of 9" in line and "validation" in line for line in lines)


def test_an_error_takes_the_place_of_the_bar(job, tmp_path):
    rate = "learner={type: sgd, rate: [0.1, 1e38]}"
    shown = on_a_terminal("train", job, "--out", tmp_path, "--set", rate)
    assert BAR.search(shown)
    assert left_on_screen(shown)[-1].startswith("lockstep: error:")


@pytest.mark.parametrize(("term", "options"), [("dumb", []), ("xterm", ["--progress", "lines"])])
def test_a_terminal_can_have_plain_lines(job, tmp_path, term, options):
    shown = on_a_terminal("train", job, "--out", tmp_path, *options, term=term)
    assert "step 9 of 9" in shown
    assert "\x1b" not in shown


def test_the_bar_can_be_asked_for(job, tmp_path):
    """Its carriage returns are read back as newlines."""
    assert BAR.search(train(job, tmp_path, "--progress=bar").result.stderr.replace("\n", "\r"))
    assert "auto, bar or lines" in lockstep("train", job, "--progress", "yes").error()


def test_a_log_gets_plain_lines_with_the_speed_and_the_time_left(job, tmp_path):
    line = re.compile(
        r"step \d+ of 300000000: loss .*; [\d.]+[kM]? samples/s, \d+[dhm]\d\d[hms] left"
    )
    options = {"ranks": 2, "settings": ENDLESS, "env": {"TERM": "xterm"}}
    with Launch("train", job, "--out", tmp_path, **options) as launch:
        launch.wait_until(lambda: line.search(launch.output()[1]))
        launch.rank(0).send_signal(signal.SIGUSR1)
        assert "\x1b" not in launch.finish().expect(75).stderr
    (events,) = (tmp_path / "tensorboard").iterdir()
    assert b"speed/samples_per_second" in events.read_bytes()


def test_events_follow_the_metrics_through_a_resume(job, tmp_path):
    run = watching.resumed_run(job, tmp_path)
    watching.check_scalars(watching.read_scalars(tmp_path), run)


def test_a_run_goes_on_without_its_events(job, tmp_path):
    (tmp_path / "tensorboard").write_text("mine")
    run = train(job, tmp_path)
    assert run.result.stderr.count("warning: going on without TensorBoard") == 1
    assert (tmp_path / "tensorboard").read_text() == "mine"
    assert np.isfinite(run.summary["test"]["loss"])
