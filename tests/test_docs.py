"""The manual's code runs, its commands parse, and its links and results are current."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import hyperstrip as hs
from hyperstrip import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


RELEASED = json.loads((ROOT / "tests" / "stored" / "manual-1.json").read_text("utf-8"))
PROGRAMS = {code: f"released {name}" for name, code in RELEASED["programs"].items()}
PROGRAMS |= {"\n".join(found): page.name for page in PAGES if (found := blocks(page, "python"))}


@pytest.mark.slow
@pytest.mark.parametrize("code", PROGRAMS, ids=PROGRAMS.get)
def test_the_code_of_this_manual_and_of_the_released_one_runs(code, tmp_path):
    (tmp_path / "page.py").write_text(code, "utf-8")
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_every_command_parses():
    commands = typer.main.get_command(cli.app).commands
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"^hyperstrip (.*)", text, re.M)
    assert len(lines) > 10
    for line in {*lines, *RELEASED["commands"]}:
        name, *arguments = shlex.split(line, comments=True)
        commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_scripts_exist(page):
    text = page.read_text("utf-8")
    paths = [page.parent / link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text)]
    paths += [ROOT / script for script in re.findall(r"(?:benchmarks|examples)/\w+\.py", text)]
    assert [path for path in paths if not path.exists()] == []
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (link or page)).read_text("utf-8"), re.M)
        assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in dir(hs) if f"hs.{name}" not in page] == []


def test_the_results_page_follows_from_the_stored_trials():
    script = runpy.run_path(ROOT / "benchmarks" / "results_page.py")
    assert script["rebuilt"]() == script["PAGE"].read_text("utf-8")
