"""The manual: its examples run, and its links lead somewhere."""

import re
import subprocess
from dataclasses import fields
from pathlib import Path

import pytest
from launching import DEADLINE_SECONDS, environment, succeeded

from mpieof.options import Options, flag_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """One Python program that runs a page's `python` blocks, and its `sh` blocks in between."""
    steps = []
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            steps.append(code)
        elif language == "sh":
            shell = ["bash", "-euxo", "pipefail", "-c", re.sub(r"(?m)^pip install.*", "", code)]
            steps.append(f"__import__('subprocess').run({shell!r}, check=True)")
    assert steps
    return "\n".join(steps)


@pytest.mark.parametrize(
    "name", ["README", "docs/tutorial", "docs/python", "docs/command-line", "docs/gallery"]
)
def test_the_examples_run(tmp_path, name):
    run = subprocess.run(
        ["python", "-c", script_of(ROOT / f"{name}.md")],
        cwd=tmp_path,
        env=environment(ranks=2, PLATFORM=""),  # the examples may call mpirun
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    succeeded(run)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_resolve():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*\]\((docs/.*\.md)\)", prose(PAGES[0]))
    assert sorted(ROOT / name for name in listed) == PAGES[1:]


def test_every_option_of_pca_is_listed():
    listed = re.findall(r"(?m)^\| `(-[\w-]+)", prose(ROOT / "docs/command-line.md"))
    assert set(listed) >= {flag_of(option.name) for option in fields(Options)}
