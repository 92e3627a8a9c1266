"""How every kernel is compiled. All use of numba's private parts is here, and tests/geometry checks each.

Without the private options, aligning clouds takes 15 to 25% longer, and compiling half as long again.
"""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])
Index = Any
"""An integer of a fixed width. An unsigned one spares an array access the check for a negative index."""

# Reordering sums lets loops vectorise; infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
_helper_checksums: dict[int, int] = {}


class _Cache(FunctionCache):
    """Compiled code on disk. A file that is damaged or cannot be written only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, and keep the result on disk where some folder is writable."""
    # numba notices changes to a kernel's own file only, so the helpers it may call go into its cache name.
    function.__qualname__ += f"_{_imported_checksum(function):08x}"
    compiled = njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder can be written
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing. Without reference counting it compiles and runs faster."""
    return kernel(function, _nrt=False)


def helper(function: Function) -> Function:
    """A function that only kernels call, and that allocates nothing."""
    compiled = njit(**_HELPER_OPTIONS)(function)
    source = Path(inspect.getfile(function)).read_bytes()
    _helper_checksums[id(compiled)] = zlib.crc32(source, _imported_checksum(function))
    return cast(Function, compiled)


def _imported_checksum(function: Callable[..., Any]) -> int:
    return sum({_helper_checksums.get(id(value), 0) for value in function.__globals__.values()}) % 2**32
