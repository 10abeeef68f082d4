"""How loops are compiled by numba, and how the machine code is cached between runs.

Python calls a `kernel`, and a kernel calls `part`s. Both are compiled on first use.
"""

import ast
import hashlib
import inspect
import sys
import tokenize
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from typing import Any

import numpy as np
from numba import njit

# One element of a structured array, whose fields compiled code reads as attributes. numba counts the references to
# every array that is passed around, which costs more than the sums on a short one, but none to a record or its fields.
Record = Any

# Sums may be reordered, so that they run on vectors. NaN keeps its meaning, and a division by zero does not raise.
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

# A part is compiled again for each Python int constant that it is passed, so pass numpy's.
part = njit(forceinline=True, **_ARITHMETIC)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a loop that releases the interpreter's lock, and caches it where numba can write.

    numba would notice an edit only in the kernel's own file, although it also freezes the parts and constants of
    others. It files its cache under the function's name, so the name gets a digest of every file that is used.
    """
    function.__qualname__ += f"_{_digest(function.__module__)}"
    try:
        return njit(function, cache=True, nogil=True, **_ARITHMETIC)
    except RuntimeError:
        # Neither the install nor the home is writable. In a shared folder such as /tmp, anyone could plant code.
        return njit(function, nogil=True, **_ARITHMETIC)


def record_type(**fields: Any) -> np.dtype:
    """The dtype of a `Record`. A field is a dtype, or a pair of a dtype and a shape."""
    return np.dtype(list(fields.items()), align=True)


@cache
def _digest(module: str) -> str:
    """A hash of the module's source and of all that it imports, at any depth, from its own package or this one."""
    packages = {name.partition(".")[0] for name in (module, __name__)}
    used = [module]
    for name in used:
        used += [other for other in _imports(name) if other.partition(".")[0] in packages and other not in used]
    return hashlib.sha256("".join(map(_source, used)).encode()).hexdigest()[:12]


@cache
def _imports(module: str) -> list[str]:
    """The modules that a module's top-level statements import."""
    names = set()
    for statement in ast.parse(_source(module)).body:
        if isinstance(statement, ast.Import):
            names |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), sys.modules[module].__package__)
            names |= {origin, *(f"{origin}.{alias.name}" for alias in statement.names)}
    return sorted(names & sys.modules.keys())


def _source(module: str) -> str:
    with tokenize.open(inspect.getfile(sys.modules[module])) as file:
        return file.read()
