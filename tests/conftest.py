import os
import tempfile

from tracestudio.paths import cache_folder

# Tests share the user's code cache, which is slow to fill, but none of the user's settings or plugins.
_home = tempfile.TemporaryDirectory(prefix="tracestudio-tests-")
os.environ["TRACESTUDIO_CACHE"] = str(cache_folder())
os.environ["TRACESTUDIO_HOME"] = _home.name
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
