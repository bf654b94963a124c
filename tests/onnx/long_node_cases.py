"""The node cases again, each through the program: `ctest -C Long`."""

import node_cases
from predictions import by_the_program, in_one_process


def test_the_program_agrees_with_the_library(tmp_path):
    cases, _ = node_cases.read_cases()
    passed = node_cases.judge(cases, by_the_program(cases, tmp_path / "program"))
    assert passed == node_cases.judge(cases, in_one_process(cases, tmp_path / "library"))
    print(f"{len(passed)} of {len(cases)} pass")
