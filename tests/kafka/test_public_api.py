"""The worker stands on aiokafka's public clients. batch_limit.py is the one exception, and says why."""

import ast
from pathlib import Path

import pytest
from aiokafka.consumer import fetcher

import airmend
from airmend.kafka import batch_limit

PUBLIC = {"aiokafka", "aiokafka.admin", "aiokafka.admin.config_resource", "aiokafka.coordinator.assignors.roundrobin"}
SOURCES = {path: ast.parse(path.read_text()) for path in Path(airmend.__file__).parent.rglob("*.py")}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module == "aiokafka":
            yield from (f"aiokafka.{one.name}" for one in node.names if one.name.islower() and one.name != "errors")
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""


def test_only_the_batch_limit_imports_the_internals_of_aiokafka():
    internal = {
        path.name
        for path, tree in SOURCES.items()
        if any(name.startswith("aiokafka") and name not in PUBLIC for name in imported(tree))
    }
    assert internal == {"batch_limit.py"}


@pytest.mark.parametrize(
    "path", sorted(path for path in SOURCES if path.parent.name == "kafka"), ids=lambda one: one.name
)
def test_no_private_attribute_of_another_object_is_used(path):
    attributes = [node for node in ast.walk(SOURCES[path]) if isinstance(node, ast.Attribute)]
    private = [node for node in attributes if node.attr.startswith("_") and not node.attr.endswith("__")]
    assert not [ast.unparse(node) for node in private if ast.unparse(node.value) != "self" and node.attr != "_replace"]


def test_aiokafka_still_unpacks_a_fetch_where_the_limit_is_put():
    assert fetcher.MemoryRecords is batch_limit.bounded
    assert "MemoryRecords(part_data[-1])" in Path(fetcher.__file__).read_text()
