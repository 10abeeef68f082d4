"""How loops are compiled. A new install compiles each on first use, so compiling must be quick too."""

from typing import Any

from numba import njit

# Sums may be reordered, so that they run on vectors. NaN keeps its meaning.
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# Counting the references to each slice takes longer than the sums on it. Code that doesn't count can't make an array.
_NO_COUNTING: dict[str, Any] = {"_nrt": False}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}

# A loop that Python calls, with arrays for its results.
kernel = njit(cache=True, nogil=True, **_NO_COUNTING, **_ARITHMETIC)
# A part of a kernel. It is compiled again for each Python int constant that it is passed, so pass numpy's.
part = njit(**_NO_WRAPPERS, **_NO_COUNTING, **_ARITHMETIC)
