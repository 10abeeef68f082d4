"""The pages that guide a newcomer through the code."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SERVICE = ROOT / "service" / "airmend"
# A word of code that has a slash or a file's suffix.
PATH = re.compile(r"(?<![^\s`])[\w.-]*(?:\w/[\w./-]*|\.(?:py|md|json|toml))(?![^\s`])")


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_every_path_that_a_page_names_exists(page):
    text = (ROOT / page).read_text("utf-8")
    paths, links = PATH.findall(text), re.findall(r"\]\(([^)#]+)", text)
    assert len(paths) > 10 and links
    assert [path for path in paths if not (ROOT / path).exists() and not (SERVICE / path).exists()] == []
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []


def test_the_architecture_names_every_package():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    assert [path.parent.name for path in SERVICE.glob("*/__init__.py") if f"| `{path.parent.name}/`" not in text] == []
