"""How loops are compiled. A new install compiles each on first use, so compiling must be quick too."""

from typing import Any

from numba import njit

# Sums may be reordered, so that they run on vectors. NaN keeps its meaning.
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}

# A loop that Python calls.
kernel = njit(cache=True, nogil=True, **_ARITHMETIC)
# A part of a kernel. It is compiled again for each Python int constant that it is passed, so pass numpy's.
part = njit(**_NO_WRAPPERS, **_ARITHMETIC)
