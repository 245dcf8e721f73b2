"""Run each page's examples in order, in one folder, and follow its links.

A `python` block is run. So is each `mlesim` or `pytest` line of an `sh` block. A block after
`<!-- file: NAME -->` is saved under that name instead.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("reports/**/*.md")])
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def named(page):
    return str(page.relative_to(ROOT))


def steps(page):
    for file, language, text in BLOCK.findall(page.read_text("utf-8")):
        if file or language == "python":
            yield file or "python", text
        elif language == "sh":
            yield from (("sh", line) for line in re.findall(r"^(?:mlesim|pytest) .*", text, re.M))


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=named)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    for kind, text in steps(page):
        if kind == "python":
            exec(compile(text, named(page), "exec"), names)
        elif kind == "sh":
            command = [sys.executable, "-m", *shlex.split(text, comments=True)]
            result = subprocess.run(command, capture_output=True, text=True, env=inherited)
            assert result.returncode == 0, f"{text}\n{result.stdout}{result.stderr}"
        else:
            Path(kind).write_text(text, "utf-8")


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
