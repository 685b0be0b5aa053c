"""The manual's pages, and what a reader takes from them."""

import re
import shlex
from itertools import pairwise
from typing import NamedTuple

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        """A block that begins with a comment such as `# plant.py` is for the reader to save under that name."""
        named = re.match(r"# (\w+\.(?:py|yaml))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        lines = re.split("\n|&&", self.text.replace("\\\n", "")) if self.language in ("bash", "sh") else []
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def outputs_of(command):
    return [path for flag, path in pairwise(command) if flag in ("--out", "--gif", "--trace")]


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/").removesuffix(".md")


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    return [Block(*found) for found in FENCE.findall(text_of(page))]


def prose_of(page):
    return FENCE.sub("", text_of(page))


def links_of(page):
    """The file and the anchor of each relative link."""
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    targets = re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"#]*)#?([^)"]*)', prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    documented = re.findall(r"^::: (\S+)(?:\n +options:\s+\{?members: \[([^\]]+))?", text_of(page), re.MULTILINE)
    return {
        *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
        *(owner for owner, _ in documented),
        *(f"{owner}.{member}" for owner, members in documented for member in re.findall(r"\w+", members)),
    }
