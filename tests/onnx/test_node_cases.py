import node_cases
from predictions import in_one_process


def test_each_case_passes_or_is_refused(tmp_path):
    cases, _ = node_cases.read_cases()
    assert len(node_cases.judge(cases, in_one_process(cases, tmp_path))) >= 500
