"""The decorator that compiles hot loops with numba."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that blocks run side by side on threads."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
