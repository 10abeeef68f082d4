"""JSON and JSON Lines files as tables."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from airmend.inputs import objects
from airmend.inputs.faults import Fault
from airmend.inputs.tables.table import Reject, Table, listed_table, read_line

CHUNK_OBJECTS = 20_000
MAX_DOCUMENT = 256 << 20  # characters: a document is read whole


def _parsed(text: str) -> Any:
    try:
        return objects.parse(text)
    except Fault as fault:
        return fault


def _documents(text: IO[str], by_line: bool) -> Iterator[tuple[int, Any]]:
    """Each line of JSON Lines with its number, or else the one document. A Fault stands for what is not JSON."""
    first = 1
    if not by_line:
        opening = text.readline(MAX_DOCUMENT)
        if type(document := _parsed(opening)) is Fault:
            document = _parsed(opening + text.read(MAX_DOCUMENT - len(opening)))
            if text.read(1):
                raise Fault("too_large", f"a JSON document may have {MAX_DOCUMENT:,} characters: use JSON Lines")
        yield first, document
        first += 1
    for number, line in enumerate(iter(partial(read_line, text), ""), first):
        if not line.isspace():
            yield number, _parsed(line)


def _objects(text: IO[str], by_line: bool) -> Iterator[tuple[int, Any]]:
    for number, document in _documents(text, by_line):
        if type(document) is dict and type(document.get("results")) is list:  # OpenAQ's envelope
            document = document["results"]
        if type(document) is list:
            yield from enumerate(document, number)
        else:
            yield number, document


def json_tables(text: IO[str], by_line: bool, value_key: str, reject: Reject) -> Iterator[Table]:
    """A table for each set of keys, a chunk at a time."""
    numbered = _objects(text, by_line)
    for first in numbered:
        groups: dict[tuple[str, ...], tuple[list[Any], list[int]]] = defaultdict(lambda: ([()], [0]))
        for number, record in chain([first], islice(numbered, CHUNK_OBJECTS - 1)):
            try:
                if type(record) is Fault:
                    raise record
                fields = objects.fields_of(record, value_key)
            except Fault as fault:
                reject(fault, number)
                continue
            rows, lines = groups[tuple(fields)]
            rows.append(tuple(fields.values()))
            lines.append(number)
        for keys, (rows, lines) in groups.items():
            yield listed_table(rows, lines, keys=keys or ("",))
