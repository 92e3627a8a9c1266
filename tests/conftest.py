import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from sgalign.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans. A test that asks for it is skipped where there is none."""
    if "SGALIGN_TEST_DATA" not in os.environ:
        pytest.skip("SGALIGN_TEST_DATA is not set")
    return Path(os.environ["SGALIGN_TEST_DATA"]).resolve()


@pytest.fixture
def cli(capsys):
    """Run `sgalign` in this process; gives `.code`, `.out` and `.err`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run
