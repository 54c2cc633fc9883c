import shlex

import pytest

from tracestudio.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Run a command line in an empty folder, check its exit status, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACESTUDIO_HOME", str(tmp_path / "home"))

    def run(line, status=0):
        ended, printed = main(shlex.split(line)), capfd.readouterr()
        assert ended == status, printed.err
        return printed

    return run
