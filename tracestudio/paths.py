"""Where the package's resources and the user's own files live."""

import os
from pathlib import Path

import platformdirs

RESOURCES = Path(__file__).parent / "resources"


def data_folder() -> Path:
    """Installed plugins, saved devices and settings. `TRACESTUDIO_HOME` moves it."""
    home = os.environ.get("TRACESTUDIO_HOME")
    return Path(home) if home else platformdirs.user_data_path("tracestudio", appauthor=False)


def cache_folder() -> Path:
    """Compiled code, all of which can be rebuilt. `TRACESTUDIO_CACHE` moves it alone."""
    if cache := os.environ.get("TRACESTUDIO_CACHE"):
        return Path(cache)
    home = os.environ.get("TRACESTUDIO_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path("tracestudio", appauthor=False)
