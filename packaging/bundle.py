"""Build a Linux folder that holds Python, TraceStudio and their libraries: `python packaging/bundle.py [FOLDER]`.

It runs on systems whose C library is at least as new as this one's. Graphics libraries and fonts stay the system's.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from check_wheel import ROOT, use

SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+)\.so")
LAUNCHER = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
exec "$here/python/bin/python3" -I -m tracestudio "$@"
"""
DESKTOP_INSTALLER = """#!/bin/sh
# Adds TraceStudio to this user's application menu, and opens .tstrace and .ptx files with it.
set -e
here=$(dirname "$(readlink -f "$0")")
data=${XDG_DATA_HOME:-$HOME/.local/share}
mkdir -p "$data/applications" "$HOME/.local/bin"
ln -sf "$here/tracestudio" "$HOME/.local/bin/tracestudio"
install -Dm644 "$here/share/tracestudio.svg" "$data/icons/hicolor/scalable/apps/tracestudio.svg"
sed "s|^Exec=tracestudio|Exec=\\"$HOME/.local/bin/tracestudio\\"|" \\
    "$here/share/tracestudio.desktop" > "$data/applications/tracestudio.desktop"
xdg-mime install --novendor "$here/share/tracestudio.xml"
"""


def copy_python(prefix):
    """Copy this interpreter, and make it find the libraries that it needs beside itself."""
    library = prefix / "lib" / f"python{sysconfig.get_python_version()}"
    unwanted = shutil.ignore_patterns(
        "site-packages", "test", "idlelib", "config-*", "_tkinter*", "__pycache__", "EXTERNALLY-MANAGED"
    )
    original = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(original, library, ignore=unwanted)
    (prefix / "bin").mkdir()
    python = Path(shutil.copy(Path(sys.executable).resolve(), prefix / "bin" / "python3"))
    extensions = list(library.glob("lib-dynload/*.so"))
    # The originals may find their libraries by relative paths, where the copies would find the system's.
    originals = [Path(sys.executable).resolve(), *(original / each.relative_to(library) for each in extensions)]
    needed = subprocess.run(["ldd", *originals], capture_output=True, text=True, check=True).stdout
    paths = {path for name, path in re.findall(r"(\S+) => (/\S+)", needed) if not SYSTEM_LIBRARIES.match(name)}
    copies = [Path(shutil.copy(path, prefix / "lib")) for path in paths]
    for files, relative in (([python], "../lib"), (extensions, "../.."), (copies, ".")):
        subprocess.run(["patchelf", "--set-rpath", f"$ORIGIN/{relative}", *files], check=True)
    return python


def main():
    bundle = Path(sys.argv[1] if sys.argv[1:] else ROOT / "dist" / "tracestudio").resolve()
    if not shutil.which("patchelf"):
        sys.exit("patchelf is needed: install the package of that name.")
    if bundle.exists():
        sys.exit(f"{bundle} is there already; remove it or name another folder.")
    python = copy_python(bundle / "python")
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "pip", ROOT], check=True)
        (bundle / "share").mkdir()
        for name in ("tracestudio.desktop", "tracestudio.xml"):
            shutil.copy(ROOT / "packaging" / name, bundle / "share")
        shutil.copy(
            ROOT / "tracestudio" / "resources" / "icons" / "tracestudio.svg", bundle / "share" / "tracestudio.svg"
        )
        for name, text in (("tracestudio", LAUNCHER), ("install-desktop-entry", DESKTOP_INSTALLER)):
            (bundle / name).write_text(text)
            (bundle / name).chmod(0o755)
        use(bundle / "tracestudio", python, Path(scratch))
    subprocess.run(["tar", "-czf", f"{bundle}.tar.gz", "-C", bundle.parent, bundle.name], check=True)
    print(f"Built and tried {bundle}.tar.gz")


if __name__ == "__main__":
    main()
