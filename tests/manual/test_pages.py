"""The pages fit together."""

import re
from itertools import permutations
from pathlib import PurePosixPath

from tests.helpers import ROOT
from tests.manual.pages import PAGES, anchors_of, blocks_of, links_of, name_of, outputs_of, text_of


def test_every_relative_link_and_anchor_resolves():
    broken = [
        f"{name_of(page)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_contents_list_every_page():
    listed = re.findall(r"([\w/-]+)\.md", text_of(ROOT / "mkdocs.yml"))
    assert sorted(["README", *listed]) == sorted(map(name_of, PAGES))


def written_by(page):
    """The files that a reader saves, and what each command writes, whether our tests run it or not."""
    for block in blocks_of(page):
        yield from [block.file] if block.file else []
        for words in block.commands:
            yield from outputs_of(words) if "lightning-rl" in words else []


def test_all_guides_can_be_followed_in_one_folder():
    """A folder that holds a run is refused, and a file would be written over."""
    places = {(name_of(page), PurePosixPath(path)) for page in PAGES for path in written_by(page)}
    clashes = [
        f"{path} of {page} is in {other_path} of {other}"
        for (page, path), (other, other_path) in permutations(places, 2)
        if page != other and path.is_relative_to(other_path)
    ]
    assert not clashes, "\n".join(sorted(clashes))
