"""Fetch a plugin and the libraries that it lacks, with pip.

`pip install --target` alone ignores what the running Python has, and would fetch a second NumPy. So pip first only
plans, with every package that is here held at its version, and then installs just that plan.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from tracestudio.errors import Error
from tracestudio.plugins import discovery
from tracestudio.plugins.discovery import canonical
from tracestudio.progress import Progress

_PROTECTED = re.compile(r"tracestudio|numpy|numba|llvmlite|shiboken6|pyside6(-.*)?|pyqt\d.*")
_REQUIREMENT = re.compile(r"([\w.-]+)\s*(?:\[.*\])?\s*(?:[<>=!~].*)?")
_SHOWN_LINES = 25


def fetch(source: str, folder: Path, editable: bool, progress: Progress) -> str:
    """Fill the empty `folder`, and return the name under which to keep it."""
    path = Path(source).expanduser()
    if path.suffix.lower() == ".py" and "://" not in source:
        if not path.is_file():
            raise Error(f"there is no file {path}")
        if editable:
            (folder / discovery.LINK).write_text(str(path.resolve()), "utf-8")
        else:
            shutil.copyfile(path, folder / f"{path.stem}.py")
        return canonical(path.stem)
    requirement = str(path.resolve()) if path.exists() else _as_requirement(source)
    if editable and not path.is_dir():
        raise Error(f"only a folder or a .py file can be installed for editing, and {source} is neither")
    _pip(
        ["--no-deps", "--target", folder / "package", *["-e"] * editable, requirement], f"Installing {source}", progress
    )
    if not discovery.plugins_in(folder):
        raise Error(f"{source} is no TraceStudio plugin: it has no entry point in the group {discovery.GROUP!r}")
    package = discovery.packages_in(folder / "package")[0]
    _refuse_if_present(package.name)
    extras = re.search(r"\[(.*?)\]", "" if path.exists() else source)
    if missing := _plan(package, extras[1].split(",") if extras else [], progress):
        _pip(["--no-deps", "--target", folder / "libraries", *missing], "Installing its libraries", progress)
    return canonical(package.name)


def _as_requirement(source: str) -> str:
    if named := _REQUIREMENT.fullmatch(source):
        _refuse_if_present(named[1])
    if source.startswith("-") or (not named and ":" not in source and "[" not in source):
        raise Error(f"{source} is no folder, wheel, .py file, git URL or package name")
    if scp := re.fullmatch(r"(\w+@[\w.-]+):(?!//)(.*)", source):
        return f"git+ssh://{scp[1]}/{scp[2]}"
    is_bare_url = re.match(r"(https?|ssh|file)://", source) and not re.search(r"\.(whl|zip|tar\.gz)(#.*)?$", source)
    return f"git+{source}" if is_bare_url else source


def _refuse_if_present(name: str) -> None:
    if _PROTECTED.fullmatch(canonical(name)) or canonical(name) in _versions(discovery.environment()):
        raise Error(
            f"{name} belongs to this Python's own packages, which a plugin never replaces; use pip to change it"
        )


def _versions(packages: list[Distribution]) -> dict[str, str]:
    """The first of each name, as imports would find it."""
    return {canonical(each.name): each.version for each in reversed(packages) if each.name and each.version}


def _plan(package: Distribution, extras: list[str], progress: Progress) -> list[str]:
    """What must be fetched besides `package`."""
    wanted = package.requires or []
    for extra in extras:
        wanted = [re.sub(rf"extra *== *.{re.escape(extra.strip())}.", "os_name != ''", each) for each in wanted]
    if not set(wanted) - {"tracestudio"}:
        return []
    others = [each for each in discovery.installs() if each.name != canonical(package.name)]
    held = _versions(discovery.environment() + discovery.packages_in(*(each / "libraries" for each in others)))
    with tempfile.TemporaryDirectory(prefix="tracestudio-") as scratch:
        pins, report = Path(scratch, "pins.txt"), Path(scratch, "report.json")
        pins.write_text("".join(f"{name}==={version}\n" for name, version in held.items() if " " not in version))
        _pip(["--dry-run", "--report", report, "-c", pins, *wanted], f"Finding what {package.name} needs", progress)
        planned = json.loads(report.read_bytes())["install"]
    for item in planned:
        _refuse_if_present(item["metadata"]["name"])
    return [_exactly(item) for item in planned if canonical(item["metadata"]["name"]) != canonical(package.name)]


def _exactly(item: dict[str, Any]) -> str:
    """A requirement for one entry of pip's installation report."""
    name, origin = item["metadata"]["name"], item["download_info"]
    if not item["is_direct"]:
        return f"{name}=={item['metadata']['version']}"
    url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if (vcs := origin.get("vcs_info")) else origin["url"]
    return f"{name} @ {url}" + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _pip(words: list[Any], activity: str, progress: Progress) -> None:
    command = [sys.executable, "-P", "-m", "pip", "install", "--no-input", "--disable-pip-version-check", *words]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as pip,
    ):
        try:
            while pip.poll() is None:
                progress(activity, None)
                time.sleep(0.05)
        finally:
            pip.terminate()
        if pip.returncode:
            log.seek(0)
            lines = [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
            first = next((index for index, line in enumerate(lines) if "error" in line.lower()), 0)
            raise Error("\n  ".join([f"{activity} failed. pip says:", *lines[first:][-_SHOWN_LINES:]]))
