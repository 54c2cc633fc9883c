"""Set TraceStudio up in `.venv` and start it: `python start.py [ARGUMENTS]`, or `python start.py --test`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up(extras):
    """Install again only when the dependencies have changed."""
    stamp, wanted = ENVIRONMENT / f"installed{extras}.toml", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}; this takes a minute or two, once.", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}"]
    if subprocess.run(install, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
        sys.exit("The installation failed; pip's message above says why.")
    # pip leaves an editable package without bytecode, and Python may be told not to write any.
    subprocess.run([PYTHON, "-m", "compileall", "-qq", ROOT / "tracestudio"], check=False)
    stamp.write_bytes(wanted)


def main(arguments):
    if sys.version_info < (3, 14):
        sys.exit("TraceStudio needs Python 3.14 or newer.")
    testing = arguments[:1] == ["--test"]
    set_up("[dev]" if testing else "")
    if testing:
        os.chdir(ROOT)
    command = [
        str(PYTHON),
        "-m",
        *(["pytest", "-n", "auto", *arguments[1:]] if testing else ["tracestudio", *arguments]),
    ]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main(sys.argv[1:])
