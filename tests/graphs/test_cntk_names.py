"""General ops, under CNTK's names, against what CNTK itself computed."""

import json
from pathlib import Path

import numpy as np
import pytest

from graphs import TOLERANCES, Case, Graph, Table

STORED = json.loads((Path(__file__).parent / "cntk" / "general.json").read_text())
ANSWERS = {answer["op"]: answer for answer in STORED}


def case_of(answer):
    graph = Graph()
    data = {f"x{i}": np.array(x) for i, x in enumerate(answer["inputs"])}
    inputs = [graph.input(name=name, shape=x.shape[1:]) for name, x in data.items()]
    return Case(graph, [getattr(graph, answer["op"])(*inputs, **answer["options"])], [data])


TABLE = Table({name: case_of(answer) for name, answer in ANSWERS.items()})


@pytest.mark.parametrize("name", ANSWERS)
def test_matches_cntk(name, tmp_path):
    answer = ANSWERS[name]
    for variant, result in zip(
        TABLE.cases[name].variants, TABLE.results(name, tmp_path), strict=True
    ):
        assert "error" not in result, result["error"]
        value, gradient, *_ = result["runs"][0]
        tolerance = TOLERANCES[variant.precision]
        np.testing.assert_allclose(value["values"], answer["value"], 0, tolerance)
        np.testing.assert_allclose(gradient["values"], answer.get("gradient", 0), 0, tolerance)
