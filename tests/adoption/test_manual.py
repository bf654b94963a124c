"""The examples of docs/python.md, each of which may use those before it."""

import re
import shutil

from launching import EXAMPLE
from program import ROOT


def test_the_examples_run(tmp_path, monkeypatch):
    page = ROOT / "docs" / "python.md"
    examples = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert len(examples) > 4
    shutil.copy(EXAMPLE / "job.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, example in enumerate(examples, 1):
        exec(compile(example, f"example {number} of {page.name}", "exec"), names)
    assert names["summary"]["status"] == "finished"
    assert names["report"].metrics[0] < 0.1
