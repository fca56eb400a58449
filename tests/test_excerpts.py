"""A ```py block in the docs is an excerpt. Its first line names the file, and "..." stands for lines left out."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXCERPTS = [
    excerpt
    for page in sorted((ROOT / "docs").glob("*.md"))
    for excerpt in re.findall(r"^```py\n# (\S+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
]


def unindented(text):
    return "\n" + "\n".join(line.strip() for line in text.strip().splitlines()) + "\n"


def test_every_excerpt_of_the_walk_through_names_its_file():
    page = (ROOT / "docs" / "how-it-works.md").read_text("utf-8")
    assert page.count("```py\n") == page.count("```py\n# ") > 0


@pytest.mark.parametrize(("path", "excerpt"), EXCERPTS, ids=[path for path, _ in EXCERPTS])
def test_the_excerpt_is_in_the_source(path, excerpt):
    source = unindented((ROOT / "src" / "downslope" / path).read_text("utf-8"))
    for piece in unindented(excerpt).split("\n...\n"):
        assert unindented(piece) in source
