import shutil
from pathlib import Path

import pytest

from tracestudio.api.programs import Program, ProgramOptions, run_program
from tracestudio.cuda import executables, toolkit
from tracestudio.cuda.building import build
from tracestudio.errors import Error


@pytest.fixture(scope="session")
def sources():
    """The folder of the test programs, on a machine that can build and run them."""
    try:
        executables.require_support()
    except Error as error:
        pytest.skip(str(error))
    if not toolkit.find_nvcc() or not shutil.which("g++"):
        pytest.skip("building programs needs nvcc and g++")
    return Path(__file__).with_name("sources")


@pytest.fixture(scope="session")
def scenes(sources):
    return build([sources / "scenes.cu"])


@pytest.fixture
def run():
    """Run a program, and return its outcome and all that it printed."""

    def run(*files, arguments=(), flags=(), options=None, folder=None, environment=None, **settings):
        printed = []
        program = Program(files, arguments, flags, folder, environment or {})
        outcome = run_program(program, ProgramOptions(**options or {}), output=printed.append, **settings)
        return outcome, "".join(printed)

    return run
