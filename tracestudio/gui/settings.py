"""What the window remembers between starts."""

from pathlib import Path

from PySide6.QtCore import QSettings

from tracestudio.paths import data_folder

_RECENT_FILES = 10


def store() -> QSettings:
    return QSettings(str(data_folder() / "studio.ini"), QSettings.Format.IniFormat)


def recent_files() -> list[Path]:
    names = store().value("recent", [], list)
    assert isinstance(names, list)
    return [Path(name) for name in names]


def remember_file(path: Path) -> None:
    paths = dict.fromkeys([path.absolute(), *recent_files()])
    store().setValue("recent", [str(each) for each in paths][:_RECENT_FILES])
