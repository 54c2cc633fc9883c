"""Where other people's plugins lie: in the running environment, and in the user's plugin folder.

The folder has a subfolder for each install. It holds `package/` and `libraries/` as pip left them, or one .py file,
or a `link` with the path of a .py file that is being edited.
"""

import contextlib
import importlib.machinery
import importlib.metadata
import importlib.util
import re
import site
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from tracestudio.paths import data_folder

GROUP = "tracestudio"
SITES = ("package", "libraries")
LINK = "link"
_added_paths: set[str] = set()  # what loading plugins has put on sys.path


def plugin_folder() -> Path:
    return data_folder() / "plugins"


def disabled_marker(name: str) -> Path:
    return plugin_folder() / ".disabled" / canonical(name)


def canonical(name: str) -> str:
    """Names are compared as pip compares them."""
    return re.sub(r"[\W_]+", "-", name.strip()).lower()


@dataclass(frozen=True)
class Found:
    """A plugin that has not been imported."""

    name: str
    module: str
    package: str = ""  # the name that pip knows it by
    version: str = ""
    summary: str = ""
    folder: Path | None = None  # None if it was installed with plain pip
    file: Path | None = None  # of a plugin that is one file

    def load(self) -> ModuleType:
        if self.folder and not self.file:
            before = set(sys.path)
            for name in SITES:  # at the end of sys.path, where it shadows nothing
                site.addsitedir(str(self.folder / name))
            _added_paths.update(set(sys.path) - before)
        if not self.file:
            return importlib.metadata.EntryPoint(self.name, self.module, GROUP).load()
        loader = importlib.machinery.SourceFileLoader(self.module, str(self.file))
        spec = importlib.util.spec_from_loader(self.module, loader)
        assert spec
        module = sys.modules[self.module] = importlib.util.module_from_spec(spec)
        exec(compile(self.file.read_bytes(), self.file, "exec", dont_inherit=True), vars(module))
        return module

    def unload(self) -> None:
        """Make the next `load` read its files again. Its libraries stay, since compiled ones cannot be reloaded."""
        root = re.split(r"[.:]", self.module)[0]
        for name in [name for name in sys.modules if name.partition(".")[0] == root != GROUP]:
            # Python trusts its bytecode after an edit of the same size within the same second.
            if cached := getattr(sys.modules.pop(name), "__cached__", None):
                with contextlib.suppress(OSError):
                    Path(cached).unlink()
        sys.path[:] = _own_paths()


def _own_paths() -> list[str]:
    """A sweep's worker inherits its parent's additions too."""
    return [
        entry for entry in sys.path if entry not in _added_paths and not Path(entry).is_relative_to(plugin_folder())
    ]


def environment() -> list[importlib.metadata.Distribution]:
    """The packages of the running Python, without those that plugins brought."""
    return list(importlib.metadata.distributions(path=_own_paths()))


def installs() -> list[Path]:
    return [folder for folder in sorted(plugin_folder().glob("[!.]*")) if folder.is_dir()]


def packages_in(*folders: Path) -> list[importlib.metadata.Distribution]:
    return list(importlib.metadata.distributions(path=list(map(str, folders))))


def find_plugins() -> list[Found]:
    """Of two with one name, the one in the user's folder counts."""
    found = [*_entry_points(environment(), None), *(each for folder in installs() for each in plugins_in(folder))]
    return list({canonical(each.name): each for each in found}.values())


def plugins_in(folder: Path) -> list[Found]:
    files = [Path((folder / LINK).read_text("utf-8"))] if (folder / LINK).is_file() else folder.glob("*.py")
    single = [
        Found(file.stem, f"tracestudio_plugin_{canonical(file.stem).replace('-', '_')}", folder=folder, file=file)
        for file in files
    ]
    return single or _entry_points(packages_in(folder / "package"), folder)


def _summary(package: importlib.metadata.Distribution) -> str:
    return "".join(package.metadata.get_all("Summary") or ())


def _entry_points(packages: list[importlib.metadata.Distribution], folder: Path | None) -> list[Found]:
    return [
        Found(entry.name, entry.value, package.name, package.version, _summary(package), folder)
        for package in packages
        if f"[{GROUP}]" in (package.read_text("entry_points.txt") or "")  # much quicker than parsing them all
        for entry in package.entry_points.select(group=GROUP)
    ]
