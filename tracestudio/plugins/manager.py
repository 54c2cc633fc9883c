"""Install, list, remove, enable and create plugins: what `tracestudio plugins` and the studio's dialog do."""

import re
import shutil
import string
import tempfile
from pathlib import Path

from tracestudio.errors import Error
from tracestudio.paths import RESOURCES
from tracestudio.plugins import discovery, installing, registry
from tracestudio.plugins.hooks import API_VERSION
from tracestudio.plugins.registry import Plugin, reload
from tracestudio.progress import Progress, silent

__all__ = ["Plugin", "create", "install", "list_plugins", "reload", "remove", "set_enabled"]


def list_plugins() -> list[Plugin]:
    return registry.plugins()


def install(source: str, editable: bool = False, progress: Progress = silent) -> list[Plugin]:
    """From a folder, a wheel, a git URL, a package name or a .py file. A failure keeps the earlier install."""
    root = discovery.plugin_folder()
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".installing-", dir=root) as scratch:
        (staged := Path(scratch, "new")).mkdir()
        folder = root / installing.fetch(str(source).strip(), staged, editable, progress)
        names = {discovery.canonical(each.name) for each in discovery.plugins_in(staged)}
        for other in discovery.find_plugins():
            if discovery.canonical(other.name) in names and other.folder != folder:
                raise Error(f"another plugin is called {other.name} already; remove it first")
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        staged.rename(folder)
    for name in names:
        discovery.disabled_marker(name).unlink(missing_ok=True)
    reload()
    return [plugin for plugin in list_plugins() if plugin.found.folder == folder]


def remove(name: str) -> None:
    """The libraries that it brought go too. The files of one that was installed for editing stay."""
    for found in _named(name):
        if not found.folder:
            raise Error(f"{found.name} was installed with pip; disable it, or run: pip uninstall {found.package}")
        if found.folder.exists():
            shutil.rmtree(found.folder)
        discovery.disabled_marker(found.name).unlink(missing_ok=True)
    reload()


def set_enabled(name: str, enabled: bool) -> None:
    """A disabled plugin is not even imported."""
    for found in _named(name):
        marker = discovery.disabled_marker(found.name)
        marker.parent.mkdir(parents=True, exist_ok=True)
        if enabled:
            marker.unlink(missing_ok=True)
        else:
            marker.touch()
    reload()


def create(folder: Path) -> None:
    """Write a package with a generator that is named after its folder, and a test."""
    name = folder.absolute().name
    if not re.fullmatch(r"[A-Za-z]([\w-]*[A-Za-z\d])?", name, re.ASCII):
        raise Error(f"a plugin's name begins with a letter and has letters, digits, _ and - only, unlike {name!r}")
    if name.lower() in registry.generators():
        raise Error(f"there is a generator called {name} already; choose another name")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Error(f"{folder} exists already")
    words = re.split(r"[_-]+", name.lower())
    fields = {
        "name": name,
        "module": "_".join(["tracestudio", *words]),
        "class_name": "".join(word.title() for word in words) + "Generator",
        "api": API_VERSION,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for template in (RESOURCES / "plugin_template").glob("*.template"):
        text = string.Template(template.read_text("utf-8")).substitute(fields)
        (folder / template.stem.replace("MODULE", str(fields["module"]))).write_text(text, "utf-8")


def _named(name: str) -> list[discovery.Found]:
    """By its own name or its package's. Nothing is imported, so that even a plugin that hangs can be removed."""
    known, wanted = discovery.find_plugins(), discovery.canonical(name)
    found = [each for each in known if wanted and wanted in map(discovery.canonical, (each.name, each.package))]
    if not found:
        raise Error(f"there is no plugin {name!r}; the plugins are {', '.join(each.name for each in known) or 'none'}")
    return found
