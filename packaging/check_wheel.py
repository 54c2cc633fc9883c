"""Install a wheel, or what the command line names, into a clean environment, and use it outside the checkout."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OPEN_THE_WINDOW = """
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from tracestudio.cli.main import main

application = QApplication([])
shown = []
QTimer.singleShot(1500, lambda: shown.extend(each for each in application.topLevelWidgets() if each.isVisible()))
QTimer.singleShot(1600, application.exit)
main(["transpose.tstrace"])
assert shown, "no window opened"
"""


def use(tracestudio, python, folder):
    """Do what a newcomer would. Raise if any of it fails."""
    environment = {**os.environ, "TRACESTUDIO_HOME": str(folder / "home"), "QT_QPA_PLATFORM": "offscreen"}

    def run(*command):
        return subprocess.run(
            command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run(tracestudio, "run", "transpose", "-q", "-o", "transpose.tstrace")
    run(tracestudio, "export", "transpose.tstrace", "--to", "macsim", "-o", "macsim")
    assert (folder / "macsim" / "kernel_config.txt").read_text().startswith("newptx")
    run(python, "-c", OPEN_THE_WINDOW)
    run(tracestudio, "plugins", "new", "mine")
    run(tracestudio, "plugins", "install", "./mine")
    run(tracestudio, "run", "transpose", "-g", "mine", "-o", "mine.tstrace")
    assert '"mine"' in run(tracestudio, "report", "mine.tstrace", "--json")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        venv.create(folder / "environment", with_pip=True)
        python = folder / "environment" / "bin" / "python"
        pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        if not sys.argv[1:]:
            subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
        subprocess.run([*pip, "install", *(sys.argv[1:] or folder.glob("*.whl"))], check=True)
        use(python.with_name("tracestudio"), python, folder)
    print("The installed package runs, exports, opens its window and takes a plugin.")


if __name__ == "__main__":
    main()
