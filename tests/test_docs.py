"""The manual: its links, its commands and the README's example."""

import os
import re
import sys
from pathlib import Path

import click
import pytest
from examples import ROOT, follow

from airmend.cli import main

PAGES = {path: path.read_text("utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
SERVICE = ROOT / "service" / "airmend"
# A word of code that has a slash or a file's suffix.
PATH = re.compile(r"(?<![^\s`])[\w.-]*(?:\w/[\w./-]*|\.(?:py|md|json|toml))(?![^\s`])")


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_every_path_that_a_page_names_exists(page):
    paths = PATH.findall(PAGES[ROOT / page])
    assert len(paths) > 10
    assert [path for path in paths if not (ROOT / path).exists() and not (SERVICE / path).exists()] == []


def test_the_architecture_names_every_package():
    text = PAGES[ROOT / "docs" / "architecture.md"]
    assert [path.parent.name for path in SERVICE.glob("*/__init__.py") if f"| `{path.parent.name}/`" not in text] == []


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", PAGES.get(page, ""), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_every_command_in_the_manual_has_the_options_that_it_is_shown_with():
    calls = re.findall(r"(?:^|`)airmend ([a-z][^`#\n]*)", "\n".join(PAGES.values()).replace("\\\n", ""), re.M)
    context, unknown = click.Context(main), []
    calls = [call.split() for call in calls if " --" in call]
    for words in calls:
        command = main
        for word in words:
            if isinstance(command, click.Group):
                command = command.get_command(context, word)
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        unknown += [f"{words[0]} {word}" for word in words if word.startswith("--") and word not in known]
    assert len(calls) > 20 and unknown == []


def test_the_readme_shows_the_fill_that_its_example_gives(tmp_path):
    example, _ = PAGES[ROOT / "README.md"].split("```sh\nscripts/demo")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    [(shown, printed)] = follow(example, tmp_path, env)
    assert printed == shown
