"""Regenerate docs/images/. It needs no display: `python docs/screenshots.py`."""

import os
import sys
import tempfile
import time
from pathlib import Path

from tracestudio.paths import cache_folder

DOCS = Path(__file__).parent
# The examples, the tabs and the themes to show. Each picture selects the instruction that has the worst advice.
PICTURES = {
    "studio": ("transpose_tiled", "source", True),
    "overview": ("reduce_interleaved", "overview", False),
}


def main() -> None:
    from windows import open_file, settle

    from tracestudio.gui.application import create_application
    from tracestudio.gui.window import MainWindow

    application = create_application()
    window = MainWindow()
    window.resize(1500, 800)
    window.show()
    for name, (example, tab, dark) in PICTURES.items():
        window.set_dark(dark)
        open_file(window, example)
        window.studio.select(instruction=window.studio.launch.results["advice"].findings[0].instruction)
        window.view(tab)
        window.status.clearMessage()
        for _ in range(20):  # charts are built one after another
            application.processEvents()
            time.sleep(0.02)
            settle(window)
        window.grab().save(str(DOCS / "images" / f"{name}.png"))


if __name__ == "__main__":
    sys.path.insert(0, str(DOCS.parent / "tests"))
    with tempfile.TemporaryDirectory() as home:  # none of the user's settings or plugins
        os.environ.update(TRACESTUDIO_CACHE=str(cache_folder()), TRACESTUDIO_HOME=home, QT_QPA_PLATFORM="offscreen")
        main()
