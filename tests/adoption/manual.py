"""The pages of the manual, and their fenced examples."""

import re
import textwrap
from dataclasses import dataclass

from program import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)


@dataclass
class Example:
    place: str
    heading: str
    language: str
    text: str

    @property
    def is_marked(self):
        """Whether its first line tells the reader why it is not run."""
        return bool(re.match(r"(#|//) (Needs|Takes) \S", self.text))

    @property
    def file_name(self):
        """If its first line names one, the page's later examples find it in that file."""
        named = re.match(r"# ([\w-]+\.\w+)\n", self.text)
        return named and named[1]


def prose(text):
    return FENCE.sub("", text)


def headings(text):
    return re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)


def anchors(page):
    """As GitHub makes them."""
    return {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings(page.read_text())}


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", prose(page.read_text()))


def examples(page):
    text = page.read_text()
    assert "```" not in prose(text), f"{page.name} has a fence that is not closed"
    for fence in FENCE.finditer(text):
        before = text[: fence.start()]
        line = before.count("\n") + 1
        yield Example(
            f"{page.name}:{line}", headings(before)[-1], fence[2], textwrap.dedent(fence[3])
        )
