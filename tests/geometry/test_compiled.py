"""The private parts of numba that `geometry.compiled` leans on. A release that changes one fails here."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import NumbaError

from sgalign.geometry.compiled import kernel, lean_kernel

PROGRAM = """
from sgalign.geometry.compiled import lean_kernel

@lean_kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def test_a_lean_kernel_has_no_reference_counting():
    def allocate(count):
        return np.zeros(count).sum()

    assert kernel(allocate)(3) == 0
    with pytest.raises((NumbaError, RuntimeError), match=r"NRT|zeros"):
        lean_kernel(allocate)(3)


@pytest.mark.parametrize("damage", ["empty index", "empty code", "cut short", "unwritable"])
def test_a_damaged_cache_only_costs_a_compilation(tmp_path, damage):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment, text=True).split()

    assert run() == ["42", "0"]
    (path,) = (tmp_path / "cache").rglob("*.nbc" if damage == "empty code" else "*.nbi")
    path.write_bytes(path.read_bytes()[: 40 * (damage == "cut short")])
    if damage == "unwritable":  # even root cannot replace a folder by a file
        path.unlink()
        path.mkdir()
    assert run() == ["42", "0"]
    assert damage == "unwritable" or run() == ["42", "1"]
