import re
from pathlib import Path
from shutil import copytree

import pytest
from compilers import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_in(page, language="python"):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", list(filter(code_in, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, run_python, tmp_path):
    copytree(ROOT / "examples", tmp_path / "examples")
    assert run_python(code_in(page) + "\nprint('the end')", MPLBACKEND="agg").endswith("the end")
    if program := code_in(page, "c"):  # The page's console then builds and runs it.
        (tmp_path / "main.c").write_text(program, "utf-8")
        commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code_in(page, "console"), re.MULTILINE)
        assert commands
        for command, printed in commands:
            first, *words = command.split()
            assert run(tmp_path / first if "/" in first else first, *words, folder=tmp_path) == printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    )
    assert [link for link in links if not (page.parent / link).exists()] == []
