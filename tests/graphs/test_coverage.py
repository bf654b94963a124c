"""Every op of the table has its cases, and `lockstep ops` prints the table."""

import importlib
import re
import subprocess
from pathlib import Path

from program import PROGRAM, ROOT, TIMEOUT

# Their results are whole numbers, or do not follow smoothly from their inputs.
WITHOUT_GRADIENT = re.compile(r"as bool|as int64|passes no gradient|It takes no input")


def reference(*name):
    command = [PROGRAM, "ops", *name]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)


def op_texts():
    done = reference()
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"^## (\w+)\n\n(.*)", done.stdout, re.MULTILINE))


def python_cases():
    for file in Path(__file__).parent.glob("test_*.py"):
        yield from getattr(importlib.import_module(file.stem), "CASES", {}).values()


def differentiated_ops(case):
    """Those that lie between a leaf whose gradient is compared and an output."""
    active = set(case.differentiated)
    for node in case.nodes:
        makes_parameters = node.inputs and "units" in node.options
        if node.op == "parameter" or makes_parameters or active.intersection(node.inputs):
            active.add(node)
    return {node.op for node in active} if case.differentiate else set()


def ops_with_cases_in_c():
    """The harness checks each row's gradients too, by finite differences."""
    table = (ROOT / "tests" / "unit" / "ops" / "cases.c").read_text()
    names = dict(re.findall(r'^#define (\w+) "(\w+)"', table, re.MULTILINE))
    return {names.get(op, op) for op in re.findall(r'^    \{"?(\w+)"?, "', table, re.MULTILINE)}


def test_every_op_has_a_value_case_and_a_gradient_case():
    texts, cases, in_c = op_texts(), list(python_cases()), ops_with_cases_in_c()
    assert {"dense", "sequence_nest", "random_normal"} <= set(texts)
    with_values = in_c | {node.op for case in cases for node in case.nodes}
    assert sorted(set(texts) - with_values) == []
    with_gradients = in_c.union(*map(differentiated_ops, cases))
    smooth = {op for op, text in texts.items() if not WITHOUT_GRADIENT.search(text)}
    assert sorted(smooth - with_gradients) == []


def test_the_program_prints_the_manual_and_refuses_mistakes():
    assert reference().stdout == (ROOT / "docs" / "ops.md").read_text()
    assert reference("Times").stdout == reference("matmul").stdout
    assert "left out" in reference("SequenceWithSoftmax").stdout
    for words, says in [(["matmull"], "did you mean 'matmul'"), (["a", "b"], "takes one name")]:
        done = reference(*words)
        assert (done.returncode, done.stdout) == (2, "")
        assert says in done.stderr
