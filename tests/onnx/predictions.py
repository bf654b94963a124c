"""Runs ONNX models through `predict`, and compares what they give."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from program import ENVIRONMENT, ERROR_PREFIX, PROGRAM, TIMEOUT, lockstep


@dataclass
class Case:
    name: str
    model: Path
    inputs: dict  # arrays, by name or position
    expected: list
    rtol: float = 1e-3  # ONNX's own tolerances
    atol: float = 1e-7
    outputs: list = field(default_factory=list)


@dataclass
class Outcome:
    status: int
    message: str
    results: list


def write_inputs(case, folder):
    folder.mkdir(parents=True)
    files = {name: str(folder / f"input_{i}.npy") for i, name in enumerate(case.inputs)}
    for name, array in case.inputs.items():
        np.save(files[name], array)
    return files


def outcome_in(folder, status, message):
    count = len(list(folder.glob("output_*.npy")))
    return Outcome(status, message, [np.load(folder / f"output_{i}.npy") for i in range(count)])


def in_one_process(cases, root):
    """By the library's lk_predict(), which is all that the program calls."""
    lines = []
    for case in cases:
        options = {"inputs": write_inputs(case, root / case.name), "outputs": case.outputs}
        lines.append(f"{case.model}\t{root / case.name}\t{json.dumps({**options, 'threads': 1})}\n")
    done = subprocess.run(
        [PROGRAM.parent / "predict_many"],
        input="".join(lines),
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | ENVIRONMENT,
        timeout=5 * TIMEOUT,
        check=False,
    )
    answers = [line.split("\t", 1) for line in done.stdout.splitlines()]
    assert done.returncode == 0, (cases[min(len(answers), len(cases) - 1)].name, done.stderr)
    return [
        outcome_in(root / case.name, int(status), message)
        for case, (status, message) in zip(cases, answers, strict=True)
    ]


def by_the_program(cases, root):
    outcomes = []
    for case in cases:
        folder = root / case.name
        inputs = [f"--input={name}={file}" for name, file in write_inputs(case, folder).items()]
        done = lockstep("predict", case.model, *inputs, "--out", folder)
        message = done.stderr.partition(ERROR_PREFIX)[2].strip()
        outcomes.append(outcome_in(folder, done.status, message))
    return outcomes


def fault_of(case, outcome):
    """What is wrong with a case that ran, or None. Integers and booleans must be exact."""
    if outcome.status != 0:
        return f"status {outcome.status}: {outcome.message}"
    if len(outcome.results) != len(case.expected):
        return f"{len(outcome.results)} outputs, not {len(case.expected)}"
    for index, (got, want) in enumerate(zip(outcome.results, case.expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output {index} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
        is_real = np.issubdtype(want.dtype, np.floating)
        close = np.isclose(got, want, case.rtol, case.atol, True) if is_real else got == want
        if not np.all(close):
            return f"output {index} has {got[~close][:4]}, not {want[~close][:4]}"
    return None


def faults_of(cases, outcomes):
    faults = {case.name: fault_of(case, got) for case, got in zip(cases, outcomes, strict=True)}
    return {name: fault for name, fault in faults.items() if fault}
