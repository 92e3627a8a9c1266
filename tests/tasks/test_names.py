import subprocess
import sys

import pytest


@pytest.mark.parametrize("first", ["sgalign", "sgalign.tasks.mosaic.links", "sgalign.tasks.changes.result"])
def test_no_folder_takes_the_place_of_its_function(first):
    program = f"""
import inspect, pkgutil, {first}, sgalign.tasks
for module in pkgutil.walk_packages(sgalign.tasks.__path__, "sgalign.tasks."):
    __import__(module.name)
for home in (sgalign, sgalign.tasks):
    assert all(inspect.isfunction(getattr(home, name)) for name in ("mosaic", "locate", "changes"))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
