"""ONNX's own cases, and the manual's table of them. LOCKSTEP_UPDATE_DOCS=1 writes that again."""

import os
import subprocess
from collections import Counter

import node_cases
from predictions import in_one_process
from program import PROGRAM, ROOT

MANUAL = ROOT / "docs" / "onnx.md"
START = "<!-- What follows is written by tests/onnx/test_node_cases.py. -->\n"


def supported_ops():
    listed = subprocess.run(
        [PROGRAM.parent / "onnx_ops"], capture_output=True, text=True, check=True
    )
    return dict(line.split("\t") for line in listed.stdout.splitlines())


def table(cases, models, passed):
    """A case counts for its op if it has no other, but for constants."""
    limits, tried, passes, lacking = supported_ops(), Counter(), Counter(), set()
    for case, model in zip(cases, models, strict=True):
        ops = {node.op_type for node in model.graph.node}
        lacking |= ops - limits.keys()
        ops = ops - {"Constant"} or ops
        row = ops.pop() if len(ops) == 1 else "several"
        row = row if row == "several" or row in limits else "other"
        tried[row] += 1
        passes[row] += case.name in passed
    rows = [(op, op, limits[op]) for op in sorted(limits)]
    rows += [("several", "Graphs of several ops", ""), ("other", "Ops that are not supported", "")]
    lines = [
        f"Of {len(cases)} cases, {len(passed)} pass and {len(cases) - len(passed)} are refused.\n",
        "| Op | Passed | Refused | Limits |\n|---|--:|--:|---|",
        *(f"| {name} | {passes[k]} | {tried[k] - passes[k]} | {text} |" for k, name, text in rows),
        f"\nThe cases' ops that are not supported: {', '.join(sorted(lacking))}.\n",
    ]
    return "\n".join(lines)


def test_each_case_passes_or_is_refused_as_the_manual_says(tmp_path):
    cases, models = node_cases.read_cases()
    passed = node_cases.judge(cases, in_one_process(cases, tmp_path))
    assert len(passed) >= 500
    manual = MANUAL.read_text().partition(START)[0] + START + table(cases, models, passed)
    if os.environ.get("LOCKSTEP_UPDATE_DOCS"):
        MANUAL.write_text(manual)
    assert MANUAL.read_text() == manual
