import sys

import pytest

from tracestudio.plugins import manager


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACESTUDIO_HOME", str(tmp_path / "my home"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    manager.reload()
    yield
    manager.reload()
